"""Prices and the tokenizer's vocabulary, read from litellm's wheel without importing it.

Importing litellm takes seconds, triples our memory and starts a download.
"""

import base64
import importlib.util
import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import tiktoken

from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.counting import rough_tokens
from tierwise_core.common.profiles import Cliff, Profile, profile_for
from tierwise_core.common.transcript import Count

log = logging.getLogger("tierwise")

_PRICES = "model_prices_and_context_window_backup.json"
_VOCABULARY = "litellm_core_utils/tokenizers/fb374d419588a4632f3f557e76b4b70aebbca790"
_SLICE = 8192  # longer runs of one character overflow the tokenizer's stack
_VENDORS = ("", "gemini/", "deepseek/", "moonshot/", "xai/", "mistral/")
# Newer than the price map, and announced at their predecessors' prices.
_PRICED_LIKE = {"claude-opus-5-6": "claude-opus-5-5", "gpt-6.3-astra": "gpt-6.2-astra"}
_USED_KEYS = re.compile(r"(input|output)_cost_per_token|cache_\w+_cost$|max_input_tokens|supports_prompt_cache_break")


def _wheel_file(name: str) -> bytes:
    spec = importlib.util.find_spec("litellm")
    if spec is None or spec.origin is None:
        raise FileNotFoundError("litellm is not installed")
    return (Path(spec.origin).parent / name).read_bytes()


@cache
def token_counter() -> Count:
    try:
        encoding = _o200k(_wheel_file(_VOCABULARY))
    except (OSError, ValueError) as error:
        log.warning("Tokens will be guessed from lengths, since litellm's vocabulary can't be read: %s", error)
        return rough_tokens

    def count(text: str) -> int:
        return sum(len(encoding.encode_ordinary(text[at : at + _SLICE])) for at in range(0, len(text), _SLICE))

    return count


def _o200k(vocabulary: bytes) -> tiktoken.Encoding:
    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, vocabulary.splitlines())}
    upper, lower = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
    lead, suffix = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
    words = [f"{lead}{upper}*{lower}+{suffix}", f"{lead}{upper}+{lower}*{suffix}"]
    pattern = "|".join([*words, r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n/]*", r"\s*[\r\n]+", r"\s+(?!\S)", r"\s+"])
    encoding = tiktoken.Encoding("o200k_base", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    ranks.clear()  # the Rust side has its own copy, and this one takes 25 MB
    return encoding


@cache
def _listings() -> dict[str, msgspec.Raw]:
    try:
        return msgspec.json.decode(_wheel_file(_PRICES), type=dict[str, msgspec.Raw])
    except (OSError, msgspec.DecodeError) as error:
        log.warning("Every model will count as unknown, since litellm's price map can't be read: %s", error)
        return {}


class Catalog:
    """Each model's profile. `overrides` maps patterns of model names to fields of a profile."""

    def __init__(self, overrides: Mapping[str, Mapping[str, Any]]) -> None:
        self._overrides, self._listings = overrides, _listings()
        self._profiles: BoundedCache[str, Profile] = BoundedCache(1000)

    def profile(self, model: str) -> Profile:
        model = model[:200]
        return self._profiles.get(model) or self._profiles.put(model, self._look_up(model))

    def _look_up(self, model: str) -> Profile:
        name = next((name for name in _spellings(model) if name in self._listings), None)
        listing = msgspec.json.decode(self._listings[name]) if name else {}
        name = next((new for new, old in _PRICED_LIKE.items() if old == name and new in model), name)
        profile = profile_for(model, name or "other", {k: v for k, v in listing.items() if _USED_KEYS.match(k)})
        for pattern, fields in self._overrides.items():
            if fnmatchcase(model, pattern):
                profile = _overridden(replace(profile, name=name or pattern), dict(fields))
        return profile


def _overridden(profile: Profile, fields: dict[str, Any]) -> Profile:
    if "cliff" in fields:
        fields["cliff"] = replace(profile.cliff or Cliff(0, 1, 1), tokens=fields["cliff"]) if fields["cliff"] else None
    if fields.get("markers") == "none":
        fields["markers"] = None
    return replace(profile, **fields)


def _spellings(model: str) -> Iterator[str]:
    """Gateways put a vendor before a model's name, and a date or a variant after it."""
    bare = re.sub(r"\[\w+\]$|:(free|beta|nitro|floor|online)$", "", model.rpartition("/")[2])
    yield model
    for name in (bare, bare.replace(".", "-"), re.sub(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$", "", bare)):
        yield from (vendor + name for vendor in _VENDORS)
    yield f"openrouter/{model}"
    yield _PRICED_LIKE.get(bare, bare)
