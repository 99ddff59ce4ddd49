"""The blocks of Converse. They have no `type`: each is an object with one key, which names its kind."""

from typing import Any

from tierwise_core.apis.replies import object_at, objects
from tierwise_core.common.exact_json import Json


def member(block: Any) -> tuple[str, Any]:
    """Returns a block's kind and what it holds. The kind is empty unless exactly one key is set."""
    if not isinstance(block, dict):
        return "", block
    members = [(kind, value) for kind, value in block.items() if value is not None]
    return members[0] if len(members) == 1 else ("", block)


def blocks_of(holder: Any) -> list[Json]:
    """Returns the blocks of a message or of a result."""
    return objects(holder.get("content")) if isinstance(holder, dict) else []


def answer_blocks(reply: Json) -> list[Json]:
    return blocks_of(object_at(reply, "output").get("message"))


def output(blocks: list[Json]) -> Json:
    """Returns the field in which a response holds these blocks."""
    return {"output": {"message": {"role": "assistant", "content": blocks}}}


def apps_call(block: Any) -> Json | None:
    """Returns the call in a block, unless Bedrock runs that tool itself."""
    kind, call = member(block)
    if kind != "toolUse" or not isinstance(call, dict) or call.get("type") == "server_tool_use":
        return None
    return call


def is_blank(block: Any) -> bool:
    """Tells whether a block is text without words. Models write such blocks, and Bedrock won't take them back."""
    kind, text = member(block)
    return kind == "text" and isinstance(text, str) and not text.strip()
