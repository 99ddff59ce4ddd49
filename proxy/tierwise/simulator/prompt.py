"""A request as a provider's cache sees it: a run of blocks, each naming the prefix that it ends."""

import hashlib
import json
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


@dataclass
class Prompt:
    body: Json
    blocks: list[Block] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return self.blocks[-1].end if self.blocks else 0

    def add(self, role: str, parts: list[Json]) -> None:
        """Append one message."""
        for number, part in enumerate(parts, 1):
            kind = str(part.get("type"))
            text = json.dumps(unmarked(part), sort_keys=True)
            before = self.blocks[-1].prefix if self.blocks else str(self.body.get("model"))
            block = Block(
                role=role,
                kind=kind,
                prefix=fingerprint(before, role, text),
                end=self.tokens + (MEDIA_TOKENS if kind in MEDIA_TYPES else count_tokens(text)),
                closes_message=number == len(parts),
                cache_control=part.get("cache_control"),
                breakpoint="prompt_cache_breakpoint" in part,
            )
            self.blocks.append(block)


def parts_of(content: Any, text_type: str = "text") -> list[Json]:
    """Content as a list, since a string and a single text part are the same prompt."""
    if isinstance(content, str):
        return [{"type": text_type, "text": content}]
    return list(content or [])


def unmarked(part: Json) -> Json:
    return {key: value for key, value in part.items() if key not in MARKER_KEYS}


def count_tokens(text: str) -> int:
    return -(-len(text) // BYTES_PER_TOKEN)


def fingerprint(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="surrogatepass")).hexdigest()[:24]
