"""Reads the blocks of a Converse message: as parts, and as the form that its identity is made of."""

from collections.abc import Iterator
from typing import Any

from tierwise_core.apis.canonical import same_arguments
from tierwise_core.apis.converse.blocks import apps_call, blocks_of, is_blank, member
from tierwise_core.apis.parts import SEALED_CHARS_PER_TOKEN, opaque
from tierwise_core.apis.replies import object_at
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.media import file_from
from tierwise_core.common.transcript import SEARCH_RESULT, Call, Media, Part, Path, Result, Text, Thinking, strings

MEDIA_KINDS = frozenset({"image", "document", "video", "audio"})

_CONTENT = (0, "content")  # where the blocks of a message stand
_NEVER_DROPPED = ("toolAddition", "toolRemoval")  # they say which tools the model has from there on
_TEXT_FORMATS = ("csv", "html", "txt", "md")


def block_parts(block: Any, at: Path) -> Iterator[Part]:
    kind, value = member(block)
    if kind == "text" and isinstance(value, str):
        yield Text((*at, kind), value)
    elif not isinstance(value, dict):
        yield opaque(block, at)
    elif apps_call(block) is not None:
        yield _call_part(value, (*at, kind))
    elif kind == "toolResult":
        yield from _result_parts(value, (*at, kind))
    elif kind == "reasoningContent":
        yield _thinking_part(value, at)
    elif kind == "citationsContent":
        yield from _inner_parts(value, (*at, kind))
    elif kind == "guardContent":
        yield _guarded_part(block, at)
    elif kind in MEDIA_KINDS:
        yield _media_part(kind, value, at)
    elif kind == "searchResult" and at[:-1] == _CONTENT:  # in a tool's result, no text may stand beside one
        yield Media(at, SEARCH_RESULT, dumps(block).decode())
    elif kind != "cachePoint":
        yield whole_part(block, at)


def whole_part(block: Any, at: Path) -> Part:
    """Returns a block that we never edit as one part."""
    kind, _ = member(block)
    return opaque(block, at, never_dropped=kind in _NEVER_DROPPED, kind=kind or "unknown")


def _inner_parts(holder: Json, at: Path) -> Iterator[Part]:
    content = holder.get("content")
    for index, block in enumerate(content if isinstance(content, list) else []):
        place = (*at, "content", index)
        kind, value = member(block)
        if kind == "json":
            yield Text((*place, kind), dumps(value).decode())
        else:
            yield from block_parts(block, place)


def _call_part(call: Json, at: Path) -> Call:
    return Call(
        at=(*at, "input"),
        text=dumps(call.get("input")).decode(),
        id=str(call.get("toolUseId")),
        name=str(call.get("name")),
    )


def _result_parts(result: Json, at: Path) -> Iterator[Part]:
    call_id = str(result.get("toolUseId"))
    failed = result.get("status") == "error"
    for part in _inner_parts(result, at):
        yield Result(part.at, part.text, call_id, failed) if isinstance(part, Text) else part


def _thinking_part(reasoning: Json, at: Path) -> Thinking:
    readable = object_at(reasoning, "reasoningText")
    text = str(readable.get("text") or "")
    if text:
        return Thinking(at, text)
    seal = readable.get("signature") or reasoning.get("redactedContent") or ""
    return Thinking(at, "", len(str(seal)) // SEALED_CHARS_PER_TOKEN)


def _guarded_part(block: Json, at: Path) -> Part:
    """The model reads guarded content like any other. Text that is shortened stays in its guard."""
    kind, value = member(block["guardContent"])
    if kind == "text" and isinstance(value, dict) and isinstance(value.get("text"), str):
        return Text((*at, "guardContent", "text", "text"), value["text"])
    if kind == "image" and isinstance(value, dict):
        return _media_part(kind, value, at)
    return whole_part(block, at)


def _media_part(kind: str, medium: Json, at: Path) -> Media:
    source = object_at(medium, "source")
    encoded = source.get("bytes")
    if not isinstance(encoded, str):
        words = strings([source.get("text"), source.get("content")])
        return Media(at, kind, "\n".join(words))
    file_format = medium.get("format")
    family = "text" if file_format in _TEXT_FORMATS else kind
    return Media(at, kind, files=(file_from(encoded, f"{family}/{file_format}"),))


def canonical_blocks(holder: Json) -> list[Any]:
    """Returns the blocks of a message or a result without what clients vary. Stored hashes are made of them."""
    kept = []
    for block in blocks_of(holder):
        kind, value = member(block)
        if kind == "citationsContent":  # many clients send back only the text
            kept += canonical_blocks(value)
        elif kind not in ("cachePoint", "reasoningContent") and not is_blank(block):
            kept.append(_canonical_block(kind, value))
    return kept


def _canonical_block(kind: str, value: Any) -> Any:
    if kind == "text":
        return value
    if kind == "json":
        return {kind: same_arguments([value])}
    if not isinstance(value, dict):
        return {kind: value}
    if kind == "toolUse":
        return [value.get("toolUseId"), value.get("name"), same_arguments(value.get("input") or {})]
    if kind == "toolResult":
        return [value.get("toolUseId"), canonical_blocks(value), value.get("status") == "error"]
    if kind == "guardContent":  # some clients guard only their newest message
        return object_at(value, "text").get("text") or value
    return {kind: value}
