"""How a client of each API writes a request and reads an answer back into its history."""

import base64
import json
from urllib.parse import quote

from tests.support.converse import Converse, frames
from tests.support.gemini import GEMINI_WIRES


def events(content):
    lines = (line[5:].strip() for line in content.decode().split("\n") if line.startswith("data:"))
    return [json.loads(line) for line in lines if line != "[DONE]"]


def _schema(name):
    return {"name": name, "description": f"The app's {name} tool."}, {"type": "object", "properties": {}}


class _AtVendor:
    """The body names the model and asks for a stream, which is one of server-sent events."""

    events = staticmethod(events)

    def address(self, model, stream):
        return self.path

    def enveloped(self, body):
        return body


class Chat(_AtVendor):
    path = "/v1/chat/completions"
    model = "gpt-5.4"

    def credential(self, key):
        return {"authorization": f"Bearer {key}"}

    def tool(self, name):
        head, schema = _schema(name)
        return {"type": "function", "function": head | {"parameters": schema}}

    def request(self, system, history):
        return {"messages": ([{"role": "system", "content": system}] if system else []) + history}

    def whole(self, body):
        return [body["choices"][0]["message"]]

    def streamed(self, chunks):
        message = {"role": "assistant", "content": ""}
        for delta in (choice["delta"] for chunk in chunks for choice in chunk["choices"]):
            for key in ("content", "reasoning_content"):
                if delta.get(key):
                    message[key] = message.get(key, "") + delta[key]
            for fragment in delta.get("tool_calls", []):
                calls, index = message.setdefault("tool_calls", []), fragment.pop("index")
                if index == len(calls):
                    calls.append(fragment)
                else:
                    calls[index]["function"]["arguments"] += fragment["function"]["arguments"]
        return [message]

    def call_ids(self, answer):
        return [call["id"] for call in answer[0].get("tool_calls", [])]

    def results(self, pairs):
        return [{"role": "tool", "tool_call_id": call_id, "content": result} for call_id, result in pairs]


class Anthropic(_AtVendor):
    path = "/v1/messages"
    model = "claude-sonnet-5"

    def credential(self, key):
        return {"x-api-key": key, "anthropic-version": "2023-06-01"}

    def tool(self, name):
        head, schema = _schema(name)
        return head | {"input_schema": schema}

    def request(self, system, history):
        return {"max_tokens": 1024} | ({"system": system} if system else {}) | {"messages": history}

    def whole(self, body):
        return [{"role": "assistant", "content": body["content"]}]

    def streamed(self, events):
        blocks = []
        for event in events:
            if event["type"] == "content_block_start":
                blocks.append(event["content_block"])
            elif event["type"] == "content_block_delta":
                block = blocks[event["index"]]
                for key in event["delta"].keys() - {"type"}:
                    block[key] = block.get(key, "") + event["delta"][key]
        for block in blocks:
            if "partial_json" in block:
                block["input"] = json.loads(block.pop("partial_json"))
        return [{"role": "assistant", "content": blocks}]

    def call_ids(self, answer):
        return [block["id"] for block in answer[0]["content"] if block["type"] == "tool_use"]

    def results(self, pairs):
        blocks = [{"type": "tool_result", "tool_use_id": call_id, "content": result} for call_id, result in pairs]
        return [{"role": "user", "content": blocks}]


class OnVertex(Anthropic):
    model = "claude-opus-5-5@default"
    place = "/v1/projects/ledger/locations/global"

    def address(self, model, stream):
        return f"{self.place}/publishers/anthropic/models/{model}:{'streamRawPredict' if stream else 'rawPredict'}"

    def credential(self, key):
        return {"authorization": f"Bearer {key}"}

    def enveloped(self, body):
        return {"anthropic_version": "vertex-2023-10-16"} | {name: body[name] for name in body if name != "model"}


class Invoke(OnVertex):
    model = "us.anthropic.claude-opus-5-5"

    def address(self, model, stream):
        return f"/model/{quote(model, safe='')}/invoke{'-with-response-stream' if stream else ''}"

    def enveloped(self, body):
        fields = {name: body[name] for name in body if name not in ("model", "stream")}
        return {"anthropic_version": "bedrock-2023-05-31"} | fields

    def events(self, content):
        return [json.loads(base64.b64decode(data["bytes"])) for name, data in frames(content) if name == "chunk"]


class Responses(Chat):
    path = "/v1/responses"

    def tool(self, name):
        head, schema = _schema(name)
        return {"type": "function", **head, "parameters": schema}

    def request(self, system, history):
        return {"store": False} | ({"instructions": system} if system else {}) | {"input": history}

    def whole(self, body):
        return body["output"]

    def streamed(self, events):
        return [event["item"] for event in events if event["type"] == "response.output_item.done"]

    def call_ids(self, answer):
        return [item["call_id"] for item in answer if item["type"] == "function_call"]

    def results(self, pairs):
        return [{"type": "function_call_output", "call_id": call_id, "output": result} for call_id, result in pairs]


WIRES = {"chat": Chat(), "anthropic": Anthropic(), "responses": Responses()}
"""The tests that go through every API run on these."""

ALL_WIRES = WIRES | GEMINI_WIRES | {"converse": Converse(), "vertex": OnVertex(), "invoke": Invoke()}
"""The others have a selection of tests of their own, which keeps the suite short."""
