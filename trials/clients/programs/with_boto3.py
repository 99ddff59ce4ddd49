"""An ordinary agent on Bedrock's Converse, which knows nothing of the proxy."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import boto3

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = {"tools": [{"toolSpec": {"name": "read", "description": "Read a file.", "inputSchema": {"json": SCHEMA}}}]}


def content_of(events) -> list[dict]:
    blocks = defaultdict(lambda: defaultdict(str))
    for event in events:
        if start := event.get("contentBlockStart"):
            blocks[start["contentBlockIndex"]] |= start["start"]["toolUse"]
        if change := event.get("contentBlockDelta"):
            ((kind, delta),) = change["delta"].items()
            for name, piece in ({"said": delta} if kind == "text" else delta).items():
                blocks[change["contentBlockIndex"]][name] += piece
    return [block_of(dict(fields)) for fields in blocks.values()]


def block_of(fields: dict) -> dict:
    if "toolUseId" in fields:
        return {"toolUse": fields | {"input": json.loads(fields["input"])}}
    if "said" in fields:
        return {"text": fields["said"]}
    return {"reasoningContent": {"reasoningText": fields}}


def result_of(call: dict) -> dict:
    text = Path(call["input"]["path"]).read_text()
    return {"toolResult": {"toolUseId": call["toolUseId"], "content": [{"text": text}]}}


model, prompt = sys.argv[1:]
client = boto3.client("bedrock-runtime")
system = [{"text": "You are a careful engineer."}]
messages, content = [], [{"text": prompt}]
while content:
    messages.append({"role": "user", "content": content})
    response = client.converse_stream(modelId=model, system=system, messages=messages, toolConfig=TOOLS)
    answer = content_of(response["stream"])
    messages.append({"role": "assistant", "content": answer})
    content = [result_of(block["toolUse"]) for block in answer if "toolUse" in block]
print(*messages, sep="\n")
