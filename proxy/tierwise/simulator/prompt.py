"""A request as a provider's cache sees it: a run of blocks, each naming the prefix that it ends."""

import hashlib
import json
import math
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

BYTES_PER_TOKEN = 4
MEDIA_TOKENS = 800
MEDIA_TYPES = frozenset({"image", "image_url", "input_image", "input_audio", "document", "file", "input_file"})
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
            tokens = MEDIA_TOKENS if kind in MEDIA_TYPES else count_tokens(text)
            block = Block(
                role=role,
                kind=kind,
                prefix=fingerprint(self._prefix(), role, text),
                end=self.tokens + tokens,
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
    return json.dumps(unmarked(part), sort_keys=True)


def count_tokens(text: str) -> int:
    return math.ceil(len(text) / BYTES_PER_TOKEN)


def fingerprint(*texts: str) -> str:
    joined = "\0".join(texts).encode(errors="surrogatepass")
    return hashlib.sha256(joined).hexdigest()[:24]
