"""Converse's blocks in the terms of Messages, so that one cache and one set of rules judge Claude in both."""

import json
from typing import Any

from tierwise.simulator.prompt import Json


def as_messages(body: Json) -> Json:
    """Returns the Messages request that Bedrock would make. Raises ValueError if a block has no valid shape."""
    messages = [{"role": message["role"], "content": _blocks(message["content"])} for message in body["messages"]]
    return {
        "model": body.get("model"),
        "tools": _blocks(body.get("toolConfig", {}).get("tools", [])),
        "system": _blocks(body.get("system", [])),
        "messages": messages,
    }


def from_messages(block: Json) -> Json:
    """Returns a block of an answer as Converse spells it."""
    if block["type"] == "thinking":
        return {"reasoningContent": {"reasoningText": {"text": block["thinking"], "signature": block["signature"]}}}
    if block["type"] == "tool_use":
        return {"toolUse": {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}}
    return {"text": block["text"]}


def _blocks(blocks: list[Json]) -> list[Json]:
    turned: list[Json] = []
    for block in blocks:
        if len(block) != 1:
            raise ValueError(f"a block must set exactly one key, not {sorted(block)}")
        if "cachePoint" not in block:
            turned.append(_block(block))
        elif turned:
            turned[-1]["cache_control"] = _marker(block["cachePoint"])
    return turned


def _marker(point: Json) -> Json:
    if point["type"] != "default" or not point.keys() <= {"type", "ttl"}:
        raise ValueError(f"not a cache point: {point}")
    return point | {"type": "ephemeral"}


def _block(block: Json) -> Json:
    match block:
        case {"text": str(text)} | {"guardContent": {"text": {"text": str(text)}}}:
            return {"type": "text", "text": text}
        case {"json": value}:
            return {"type": "text", "text": json.dumps(value)}
        case {"citationsContent": {"content": passages}}:
            return {"type": "text", "text": "".join(passage["text"] for passage in passages)}
        case {"reasoningContent": {"reasoningText": thought}}:
            return {"type": "thinking", "thinking": thought["text"], "signature": thought.get("signature", "")}
        case {"reasoningContent": {"redactedContent": data}}:
            return {"type": "redacted_thinking", "data": data}
        case {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments} as call}:
            return {"type": call.get("type", "tool_use"), "id": call_id, "name": name, "input": arguments}
        case {"toolResult": {"toolUseId": call_id, "content": list(content)} as result}:
            kind = "system_tool_result" if "type" in result else "tool_result"
            failed = result.get("status") == "error"
            return {"type": kind, "tool_use_id": call_id, "content": _blocks(content), "is_error": failed}
        case {"toolSpec": {"name": name, "inputSchema": {"json": schema}} as tool}:
            return {"name": name, "description": tool.get("description"), "input_schema": schema}
        case {"document": {"name": name, "source": source}}:
            return {"type": "document", "title": name, "source": _document_source(source)}
        case {"image": medium} | {"guardContent": {"image": medium}} | {"video": medium} | {"audio": medium}:
            return {"type": "image", "source": medium["source"]}
    [(kind, value)] = block.items()
    if kind not in ("searchResult", "systemTool", "toolAddition", "toolRemoval"):
        raise ValueError(f"not a valid block: {kind}")
    return {"type": kind, "value": value}


def _document_source(source: Json) -> Any:
    return {"type": "text", "data": source} if "text" in source or "content" in source else source
