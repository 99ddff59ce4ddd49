"""A client of Bedrock's Converse. Its streams are read by botocore, which checks every frame."""

import json
from urllib.parse import quote

from botocore.eventstream import EventStreamBuffer


def frames(content):
    """The name and the data of each event or exception in a stream."""
    buffer = EventStreamBuffer()
    buffer.add_data(content)
    return [(each.headers[f":{each.headers[':message-type']}-type"], json.loads(each.payload)) for each in buffer]


def _with_blocks(message):
    """Tests write a message of plain text alike for every API."""
    content = message["content"]
    return message | {"content": [{"text": content}]} if isinstance(content, str) else message


class Converse:
    model = "us.anthropic.claude-sonnet-4-6"
    events = staticmethod(frames)

    def address(self, model, stream):
        return f"/model/{quote(model, safe='')}/converse{'-stream' if stream else ''}"

    def credential(self, key):
        return {"authorization": f"Bearer {key}"}

    def tool(self, name):
        schema = {"json": {"type": "object", "properties": {}}}
        return {"toolSpec": {"name": name, "description": f"The app's {name} tool.", "inputSchema": schema}}

    def request(self, system, history):
        blocks = [{"text": system}] if isinstance(system, str) else system
        return ({"system": blocks} if system else {}) | {"messages": list(map(_with_blocks, history))}

    def enveloped(self, body):
        fields = {name: value for name, value in body.items() if name not in ("model", "stream", "tools")}
        if "tools" in body:
            fields["toolConfig"] = {"tools": body["tools"]} | fields.get("toolConfig", {})
        return fields

    def whole(self, body):
        return [body["output"]["message"]]

    def streamed(self, events):
        blocks = {}
        for name, data in events:
            if name == "contentBlockStart":
                blocks[data["contentBlockIndex"]] = {"toolUse": data["start"]["toolUse"] | {"input": ""}}
            elif name == "contentBlockDelta":
                _grow(blocks.setdefault(data["contentBlockIndex"], {}), data["delta"])
        assert list(blocks) == list(range(len(blocks)))
        for block in blocks.values():
            if "toolUse" in block:
                block["toolUse"]["input"] = json.loads(block["toolUse"]["input"] or "{}")
        return [{"role": "assistant", "content": list(blocks.values())}]

    def call_ids(self, answer):
        return [block["toolUse"]["toolUseId"] for block in answer[0]["content"] if "toolUse" in block]

    def results(self, pairs):
        blocks = []
        for call_id, result in pairs:
            content = [{"text": result or "(nothing)"}] if isinstance(result, str) else result
            blocks.append({"toolResult": {"toolUseId": call_id, "content": content}})
        return [{"role": "user", "content": blocks}]


def _grow(block, delta):
    if "reasoningContent" in delta:
        block = block.setdefault("reasoningContent", {"reasoningText": {}})["reasoningText"]
        delta = delta["reasoningContent"]
    elif "toolUse" in delta:
        block, delta = block["toolUse"], delta["toolUse"]
    for key in delta.keys() - {"citation"}:
        block[key] = block.get(key, "") + delta[key]
