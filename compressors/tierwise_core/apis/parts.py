"""Makes parts of the blocks that every API reads alike: media, thinking, and those that we don't know."""

from typing import Any

from tierwise_core.apis.blocks import LONG_BLOB, kind_of
from tierwise_core.apis.canonical import same_content
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.media import split_files
from tierwise_core.common.transcript import Media, Opaque, Path, Thinking

SEALED_CHARS_PER_TOKEN = 8  # of encrypted thinking


def opaque(value: Any, at: Path, never_dropped: bool = False, kind: str = "") -> Opaque:
    """Makes a part of something that we don't edit. Its text is its JSON, without files or encrypted data."""
    rest, files = split_files(value)
    whole = dumps(rest).decode()
    text = LONG_BLOB.sub("", whole)
    sealed_tokens = (len(whole) - len(text)) // SEALED_CHARS_PER_TOKEN
    return Opaque(at, text, kind or kind_of(value) or "unknown", never_dropped, sealed_tokens, files)


def media_part(block: Json, at: Path) -> Media:
    medium = kind_of(block).removeprefix("input_").removesuffix("_url")
    rest, files = split_files(block)
    return Media(at, medium, _document_text(rest.get("source")), files)


def _document_text(source: Any) -> str:
    """Returns the words of a document that is given as plain text, or as blocks."""
    if kind_of(source) not in ("text", "content"):
        return ""
    content = source.get("data") or source.get("content")
    return "\n".join(block for block in same_content(content) if isinstance(block, str))


def thinking_part(block: Json, at: Path) -> Thinking:
    text = str(block.get("thinking") or "")
    if text:
        return Thinking(at, text)
    seal = block.get("signature") or block.get("data") or ""
    return Thinking(at, "", len(str(seal)) // SEALED_CHARS_PER_TOKEN)
