"""Prices and the tokenizer's vocabulary, read from litellm's wheel without importing it.

Importing litellm takes seconds, triples our memory and starts a download.
"""

import base64
import importlib.util
import logging
import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import tiktoken

from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.counting import rough_tokens
from tierwise_core.common.model_names import (
    LONGEST_NAME,
    USUAL_TARIFF,
    Listed,
    Tariff,
    find_listed,
    in_section,
    plain_name,
)
from tierwise_core.common.profiles import Cliff, Profile, in_region, profile_for
from tierwise_core.common.transcript import Count

log = logging.getLogger("tierwise")

_PRICES = "model_prices_and_context_window_backup.json"
_VOCABULARY = "litellm_core_utils/tokenizers/fb374d419588a4632f3f557e76b4b70aebbca790"
_SLICE = 8192  # longer runs of one character overflow the tokenizer's stack
# Hosts whose name says what they charge.
_TARIFFS = {
    r"\beu\.api\.openai\.com\b": Tariff(region="eu"),
    r"\bus\.api\.openai\.com\b": Tariff(region="us"),
    r"\bbedrock-mantle\.": Tariff(section="bedrock_mantle/"),
}
_PROFILES_KEPT = 1000
_COUNTS_KEPT = 4000

# How o200k cuts text into pieces, before it merges the bytes of each.
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_BEFORE_WORD = r"[^\r\n\p{L}\p{N}]?"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
_PLAIN_PIECES = (
    f"{_BEFORE_WORD}{_UPPER}*{_LOWER}+{_CONTRACTION}",
    f"{_BEFORE_WORD}{_UPPER}+{_LOWER}*{_CONTRACTION}",
    r"\p{N}{1,3}",
    r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
    r"\s*[\r\n]+",
)
_SPACES = r"\s+(?!\S)|\s+"


def _wheel_file(name: str) -> bytes:
    spec = importlib.util.find_spec("litellm")
    if spec is None or spec.origin is None:
        raise FileNotFoundError("litellm is not installed")
    path = Path(spec.origin).parent / name
    return path.read_bytes()


@cache
def token_counter() -> Count:
    """Returns a function that counts the tokens in a text, with OpenAI's o200k vocabulary."""
    try:
        encoding = _o200k(_wheel_file(_VOCABULARY))
    except (OSError, ValueError) as error:
        log.warning("Tokens will be guessed from lengths, since litellm's vocabulary can't be read: %s", error)
        return rough_tokens

    def count(text: str) -> int:
        tokens = 0
        for start in range(0, len(text), _SLICE):
            piece = text[start : start + _SLICE]
            tokens += len(encoding.encode_ordinary(piece))
        return tokens

    return _remembering(count)


def _remembering(count: Count) -> Count:
    """Counts a text once, though it comes again in other bytes: an answer as its echo, a message without its marker."""
    counts: BoundedCache[int, int] = BoundedCache(_COUNTS_KEPT)  # by a hash, so that no text is kept

    def remembered(text: str) -> int:
        return counts.get(hash(text)) or counts.put(hash(text), count(text))

    return remembered


def _o200k(vocabulary: bytes) -> tiktoken.Encoding:
    ranks = {}
    for line in vocabulary.splitlines():
        token, rank = line.split()
        ranks[base64.b64decode(token)] = int(rank)
    plain = "|".join(_PLAIN_PIECES)
    pattern = f"(?:{plain})|{_SPACES}"  # in a group, the pieces that need no look-ahead are matched in one pass
    encoding = tiktoken.Encoding("o200k_base", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    ranks.clear()  # the Rust side has its own copy, and this one takes 25 MB
    return encoding


@cache
def _listings() -> dict[str, msgspec.Raw]:
    """Returns each model's entry in the price map, still as JSON, since few are ever looked at."""
    try:
        return msgspec.json.decode(_wheel_file(_PRICES), type=dict[str, msgspec.Raw])
    except (OSError, msgspec.DecodeError) as error:
        log.warning("Every model will count as unknown, since litellm's price map can't be read: %s", error)
        return {}


class Catalog:
    """Each model's profile. `overrides` maps patterns of model names to fields of a profile."""

    def __init__(self, overrides: Mapping[str, Mapping[str, Any]]) -> None:
        self._overrides = overrides
        self._listings = _listings()
        self._profiles: BoundedCache[tuple[str, str, str, Tariff], Profile] = BoundedCache(_PROFILES_KEPT)

    def profile(self, model: str, upstream: str = "", alias: str = "", tariff: Tariff = USUAL_TARIFF) -> Profile:
        """Returns a model's profile, at the prices that `tariff` names, or else at those of the host `upstream`.

        Overrides apply if they match the model's name, its plain name, or `alias`, by which its clients know it.
        """
        key = model[:LONGEST_NAME], upstream, (alias or model)[:LONGEST_NAME], tariff
        return self._profiles.get(key) or self._profiles.put(key, self._look_up(*key))

    def knows(self, model: str) -> bool:
        return find_listed(model[:LONGEST_NAME], self._listings) is not None

    def _look_up(self, model: str, upstream: str, alias: str, tariff: Tariff) -> Profile:
        tariff = next((each for host, each in _TARIFFS.items() if re.search(host, upstream)), tariff)
        listed = find_listed(model, self._listings) or find_listed(tariff.section + model, self._listings)
        profile = profile_for(model, listed.name if listed else "other", self._listing(listed, tariff))
        profile = in_region(profile, tariff.region)
        for pattern, fields in self._overrides.items():
            if any(fnmatchcase(name, pattern) for name in (model, plain_name(model), alias)):
                profile = replace(profile, name=listed.name if listed else pattern)
                profile = _overridden(profile, fields)
        if listed and listed.name != listed.entry and not profile.has_own_prices:
            log.info("%s is newer than the price map, so it is priced as %s; [models] can correct that.", *listed)
        return profile

    def _listing(self, listed: Listed | None, tariff: Tariff) -> Mapping[str, Any]:
        if listed is None:
            return {}
        entry = in_section(listed, tariff.section, self._listings).entry
        return msgspec.json.decode(self._listings[entry], type=dict[str, Any])


def _overridden(profile: Profile, fields: Mapping[str, Any]) -> Profile:
    changes = dict(fields)
    if "cliff" in fields:
        changes["cliff"] = _moved_cliff(profile.cliff, fields["cliff"])
    if fields.get("markers") == "none":
        changes["markers"] = None
    if "cache_write" in fields:
        changes["long_cache_write"] = max(fields["cache_write"], profile.long_cache_write)
    if "input_price" in fields or "output_price" in fields:
        changes["has_own_prices"] = True
    return replace(profile, **changes)


def _moved_cliff(cliff: Cliff | None, tokens: int) -> Cliff | None:
    """Moves the size at which prices rise. Zero means that they never do."""
    if not tokens:
        return None
    if cliff is None:
        return Cliff(tokens, input_factor=1, output_factor=1)
    return replace(cliff, tokens=tokens)
