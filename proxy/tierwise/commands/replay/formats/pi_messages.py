"""pi's own form of a message, and what it is in Anthropic's blocks and in Chat's entries."""

from msgspec import Struct

from tierwise.commands.replay.formats.branches import Node, text_block
from tierwise.commands.replay.traces import Reported, Tokens
from tierwise_core.apis.blocks import kind_of
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.usage import Usage


class _Usage(Struct, rename="camel"):
    input: Tokens = 0  # neither read from the cache nor written to it
    output: Tokens = 0
    cache_read: Tokens = 0
    cache_write: Tokens = 0


class Message(Struct, rename="camel"):
    role: str
    content: str | list[Json] = ""
    # Of an answer.
    provider: str = ""
    model: str = ""
    usage: _Usage | None = None
    stop_reason: str = ""
    # Of a result.
    tool_call_id: str = ""
    is_error: bool = False
    # Of a command that the user ran.
    command: str = ""
    output: str = ""
    exclude_from_context: bool | None = None

    @property
    def broke_off(self) -> bool:
        return self.stop_reason in ("error", "aborted")

    def blocks(self) -> list[Json]:
        if self.role == "bashExecution":
            return [] if self.exclude_from_context else [text_block(f"$ {self.command}\n{self.output}")]
        if isinstance(self.content, str):
            return [text_block(self.content)] if self.content else []
        return [_block(block) for block in self.content]

    def result(self) -> Json:
        result = {"type": "tool_result", "tool_use_id": self.tool_call_id, "content": self.blocks()}
        return result | {"is_error": self.is_error}

    def reported(self) -> Reported:
        usage = self.usage or _Usage()
        prompt = usage.input + usage.cache_read + usage.cache_write
        return Reported(Usage(prompt, usage.cache_read, usage.cache_write, usage.output), self.model)


def _block(block: Json) -> Json:
    kind = kind_of(block)
    if kind == "toolCall":
        return {"type": "tool_use", "id": block.get("id"), "name": block.get("name"), "input": block.get("arguments")}
    if kind == "thinking":
        return {"type": kind, "thinking": block.get("thinking"), "signature": block.get("thinkingSignature") or ""}
    if kind == "image":
        source = {"type": "base64", "media_type": block.get("mimeType"), "data": block.get("data")}
        return {"type": kind, "source": source}
    return text_block(str(block.get("text") or ""))


def as_chat(node: Node) -> list[Json]:
    """Writes a message as Chat's entries, in which each result is one, and thinking has no place."""
    entries: list[Json] = []
    for block in node.blocks:
        if kind_of(block) == "tool_result":
            content = block["content"]
            parts = content if isinstance(content, str) else _chat_parts(content)
            entries.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": parts})
    entry: Json = {"role": node.role, "content": _chat_parts(node.blocks)}
    if node.calls:
        entry["tool_calls"] = [_chat_call(call) for call in node.calls]
    if entry["content"] or not entries:
        entries.append(entry)
    return entries


def _chat_parts(blocks: list[Json]) -> list[Json]:
    parts = []
    for block in blocks:
        if kind_of(block) == "text":
            parts.append(block)
        elif kind_of(block) == "image":
            url = "data:{media_type};base64,{data}".format_map(block["source"])
            parts.append({"type": "image_url", "image_url": {"url": url}})
    return parts


def _chat_call(call: Json) -> Json:
    function = {"name": call["name"], "arguments": dumps(call["input"]).decode()}
    return {"type": "function", "id": call["id"], "function": function}
