"""A request as a provider's cache sees it: a run of blocks, each naming the prefix that it ends."""

import base64
import hashlib
import json
import math
import re
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

BYTES_PER_TOKEN = 4
MEDIA_TOKENS = 800
PAGE_TOKENS = 2000
MEDIA_TYPES = frozenset(
    {"image", "image_url", "input_image", "computer_screenshot", "image_generation_call", "input_audio"}
    | {"document", "file", "input_file"}
)
_TYPE = re.compile(r'"type": "(\w+)"')
_PDF = re.compile(r"JVBER[A-Za-z0-9+/]+")
_PAGE = re.compile(rb"/Type\s*/Page\b")
_SORTING = json.JSONEncoder(sort_keys=True)
MARKER_KEYS = ("cache_control", "prompt_cache_breakpoint")


@dataclass(frozen=True)
class Usage:
    prompt: int
    """The whole prompt, cached and written tokens included."""
    cached: int = 0
    written: int = 0
    output: int = 0


@dataclass(frozen=True)
class Block:
    role: str
    kind: str
    prefix: str
    """A hash of this block and all before it."""
    end: int
    """The tokens in that prefix."""
    closes_message: bool
    cache_control: Json | None
    breakpoint: bool


@dataclass(frozen=True)
class Marker:
    """A `cache_control` field, and the position of the block that it marks."""

    position: int
    cache_control: Json

    @property
    def ttl(self) -> object:
        return self.cache_control.get("ttl", "5m")


@dataclass
class Prompt:
    body: Json
    blocks: list[Block] = field(default_factory=list)

    @property
    def messages(self) -> list[Json]:
        """The history of a Chat or Messages request."""
        messages: list[Json] = self.body["messages"]
        return messages

    @property
    def tokens(self) -> int:
        if not self.blocks:
            return 0
        return self.blocks[-1].end

    def add(self, role: str, parts: list[Json]) -> None:
        """Appends one message, as a block for each of its parts."""
        for number, part in enumerate(parts, 1):
            kind = str(part.get("type"))
            text = canonical(part)
            block = Block(
                role=role,
                kind=kind,
                prefix=fingerprint(self._prefix(), role, text),
                end=self.tokens + _billed_tokens(part, text),
                closes_message=number == len(parts),
                cache_control=part.get("cache_control"),
                breakpoint="prompt_cache_breakpoint" in part,
            )
            self.blocks.append(block)

    def markers(self) -> list[Marker]:
        """Returns each `cache_control` in order. One at the top of the body marks the last block."""
        found = []
        for position, block in enumerate(self.blocks):
            if block.cache_control:
                found.append(Marker(position, block.cache_control))
        top_level = self.body.get("cache_control")
        if top_level and self.blocks:
            last = len(self.blocks) - 1
            found.append(Marker(last, top_level))
        return found

    def _prefix(self) -> str:
        """Names all that has been added. It starts from the model, since each model has its own cache."""
        if self.blocks:
            return self.blocks[-1].prefix
        return str(self.body.get("model"))


def parts_of(content: Any, text_type: str = "text") -> list[Json]:
    """Returns content as a list, since a string and a single text part are the same prompt."""
    if isinstance(content, str):
        return [{"type": text_type, "text": content}]
    return list(content or [])


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}


def unmarked(part: Json) -> Json:
    return without(part, *MARKER_KEYS)


def canonical(part: Json) -> str:
    """Returns a text for a part that depends neither on its markers nor on the order of its keys."""
    return _SORTING.encode(unmarked(part))


def _billed_tokens(part: Json, text: str) -> int:
    """Counts a part's canonical `text`, but the media in it by the picture and the page, however deep they lie."""
    if MEDIA_TYPES.isdisjoint(_TYPE.findall(text)):
        return count_tokens(text)
    media: list[Json] = []
    rest = _without_media(part, media)
    text_tokens = count_tokens(canonical(rest)) if rest is not None else 0
    return text_tokens + sum(map(_media_tokens, media))


def _without_media(value: Any, media: list[Json]) -> Any:
    if isinstance(value, list):
        return [_without_media(inner, media) for inner in value]
    if not isinstance(value, dict):
        return value
    source = value.get("source")
    is_text = isinstance(source, dict) and source.get("type") in ("text", "content")
    if str(value.get("type")) in MEDIA_TYPES and not is_text:
        media.append(value)
        return None
    return {name: _without_media(inner, media) for name, inner in value.items()}


def _media_tokens(block: Json) -> int:
    pdf = _PDF.search(json.dumps(block))
    if not pdf:
        return MEDIA_TOKENS
    whole_groups = pdf[0][: len(pdf[0]) // 4 * 4]
    pages = len(_PAGE.findall(base64.b64decode(whole_groups)))
    return PAGE_TOKENS * pages or MEDIA_TOKENS


def count_tokens(text: str) -> int:
    return math.ceil(len(text) / BYTES_PER_TOKEN)


def fingerprint(*texts: str) -> str:
    joined = "\0".join(texts).encode(errors="surrogatepass")
    return hashlib.sha256(joined).hexdigest()[:24]
