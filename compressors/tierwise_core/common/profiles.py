"""What a model costs and demands, as data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

MarkerField = Literal["cache_control", "prompt_cache_breakpoint"]
MINUTE, HOUR = 60, 3600


@dataclass(frozen=True, slots=True)
class Cliff:
    """Beyond `tokens`, the whole request costs more."""

    tokens: int
    input_factor: float
    output_factor: float


@dataclass(frozen=True, slots=True)
class Profile:
    """The defaults describe an unknown or local model: no dollars, and a prefix cache that makes reading cheap."""

    name: str = "other"  # from a closed set, so that it can label metrics
    input_price: float = 0.0  # dollars per million tokens
    output_price: float = 0.0
    cache_read: float = 0.1  # multiples of the input price
    cache_write: float = 1.0
    long_cache_write: float = 1.0  # with the longer lifetime that a client can ask for
    cache_seconds: float = HOUR  # idle this long, the cache has surely expired
    window: int | None = None
    cliff: Cliff | None = None
    markers: MarkerField | None = None  # set where the cache hits only at stored entries
    bound_thinking: bool = False  # an edit invalidates all later thinking
    needs_reasoning: bool = False  # assistant messages must carry `reasoning_content`


_FAMILIES: list[tuple[str, dict[str, Any]]] = [
    ("claude", {"markers": "cache_control", "cache_seconds": 5 * MINUTE, "cache_write": 1.25, "long_cache_write": 2.0}),
    (r"claude-[a-z]+-(5[-.][1-9](?!\d)|[6-9](?!\d))", {"bound_thinking": True}),
    (
        r"gpt-(5\.[6-9]|[6-9])(?!\d)",
        {"markers": "prompt_cache_breakpoint", "cache_write": 1.25, "long_cache_write": 2.5},
    ),
    ("deepseek", {"needs_reasoning": True, "cache_seconds": 24 * HOUR}),
    ("kimi|moonshot", {"needs_reasoning": True}),
]
_CLIFF_KEY = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")


def profile_for(model: str, name: str, listing: Mapping[str, Any]) -> Profile:
    """A model's profile, from its family's rules and its entry in litellm's price map, which may be empty."""
    fields: dict[str, Any] = {"name": name}
    for pattern, rules in _FAMILIES:
        if re.search(pattern, model.lower()):
            fields |= rules
    if listing.get("supports_prompt_cache_breakpoint"):
        fields["markers"] = "prompt_cache_breakpoint"
    if isinstance(window := listing.get("max_input_tokens"), int) and window > 0:
        fields["window"] = window
    return _priced(Profile(**fields), listing)


def _priced(profile: Profile, listing: Mapping[str, Any]) -> Profile:
    if not (price := listing.get("input_cost_per_token")):
        return profile
    output = listing.get("output_cost_per_token") or 0
    write = max(1.0, (listing.get("cache_creation_input_token_cost") or 0) / price)
    cliffs = [
        Cliff(
            int(found[1]) * 1000,
            listing[key] / price,
            listing.get(key.replace("input", "output"), output) / output if output else 1.0,
        )
        for key in listing
        if (found := _CLIFF_KEY.fullmatch(key)) and listing[key] > price
    ]
    return replace(
        profile,
        input_price=price * 1e6,
        output_price=output * 1e6,
        cache_read=round((listing.get("cache_read_input_token_cost") or price) / price, 6),
        cache_write=round(write, 6),
        long_cache_write=max(write, profile.long_cache_write),
        cliff=min(cliffs, key=lambda cliff: cliff.tokens, default=None),
    )
