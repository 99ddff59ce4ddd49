"""What a model costs and demands, as data."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Literal

MarkerField = Literal["cache_control", "prompt_cache_breakpoint"]
MINUTE = 60
HOUR = 3600


@dataclass(frozen=True, slots=True)
class Cliff:
    """A size of prompt beyond which the whole request costs more."""

    tokens: int
    input_factor: float
    output_factor: float


@dataclass(frozen=True, slots=True)
class Rate:
    """How prices change on a term of service: a tier, a speed or a region."""

    term: str
    input_factor: float
    read_factor: float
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
    budget: int | None = None  # tokens of history, if the operator has set them for this model
    cliff: Cliff | None = None
    rates: tuple[Rate, ...] = ()
    search_price: float = 0.0  # dollars for each search of the web
    has_own_prices: bool = False  # the operator set them, so they hold even if the provider names a cost
    markers: MarkerField | None = None  # set where the cache hits only at stored entries
    bound_thinking: bool = False  # an edit invalidates all later thinking
    needs_reasoning: bool = False  # assistant messages must carry `reasoning_content`


# A pattern of model names, and the fields of a profile that it sets. Every match applies, in this order. The prices
# of writes serve only where the price map has none.
_FAMILIES: dict[str, dict[str, Any]] = {
    "claude": {
        "markers": "cache_control",
        "cache_seconds": 5 * MINUTE,
        "cache_write": 1.25,
        "long_cache_write": 2.0,
    },
    r"claude-[a-z]+-(5[-.][1-9](?!\d)|[6-9](?!\d))": {"bound_thinking": True},
    r"gpt-(5\.[6-9]|[6-9])(?!\d)": {
        "markers": "prompt_cache_breakpoint",
        "cache_write": 1.25,
        "long_cache_write": 2.5,
    },
    "deepseek": {"needs_reasoning": True, "cache_seconds": 24 * HOUR},
    "kimi|moonshot": {"needs_reasoning": True},
}
_CLIFF_KEY = re.compile(r"input_cost_per_token_above_(\d+)k_tokens")
_TIER_KEY = re.compile(r"input_cost_per_token_([a-z]+)")
_REGION_KEY = re.compile(r"regional_processing_uplift_multiplier_(\w+)|(regional)_endpoint_uplift_multiplier")
_LONG_WRITE_KEYS = ("cache_creation_input_token_cost_above_1hr", "cache_creation_input_token_cost_above_12hr")


def profile_for(model: str, name: str, listing: Mapping[str, Any]) -> Profile:
    """Builds a model's profile from its family's rules and its entry in litellm's price map, which may be empty."""
    fields: dict[str, Any] = {"name": name}
    for pattern, rules in _FAMILIES.items():
        if re.search(pattern, model.lower()):
            fields |= rules
    if listing.get("supports_prompt_cache_breakpoint"):
        fields["markers"] = "prompt_cache_breakpoint"
    window = listing.get("max_input_tokens")
    if isinstance(window, int) and window > 0:
        fields["window"] = window
    return _with_prices(Profile(**fields), listing)


def in_region(profile: Profile, region: str) -> Profile:
    """Returns a profile at the prices of a region, for a provider whose replies don't name it."""
    for rate in profile.rates:
        if rate.term == region:
            input_price = profile.input_price * rate.input_factor
            output_price = profile.output_price * rate.output_factor
            others = tuple(other for other in profile.rates if other is not rate)
            return replace(profile, input_price=input_price, output_price=output_price, rates=others)
    return profile


def _with_prices(profile: Profile, listing: Mapping[str, Any]) -> Profile:
    input_cost = listing.get("input_cost_per_token")
    if not input_cost:
        return profile
    output_cost = listing.get("output_cost_per_token") or 0
    read_cost = listing.get("cache_read_input_token_cost") or input_cost
    write_cost = listing.get("cache_creation_input_token_cost") or 0
    write_factor = max(1.0, write_cost / input_cost)
    long_write_cost = max(listing.get(key) or 0 for key in _LONG_WRITE_KEYS)
    long_write_factor = long_write_cost / input_cost or profile.long_cache_write
    search_costs = listing.get("search_context_cost_per_query") or {}
    cliffs = _cliffs(listing, input_cost, output_cost)
    return replace(
        profile,
        input_price=input_cost * 1e6,
        output_price=output_cost * 1e6,
        cache_read=round(read_cost / input_cost, 6),
        cache_write=round(write_factor, 6),
        long_cache_write=round(max(write_factor, long_write_factor), 6),
        cliff=min(cliffs, key=attrgetter("tokens"), default=None),
        rates=(*_tiers(listing), *_surcharges(listing)),
        search_price=search_costs.get("search_context_size_medium", 0.0),
    )


def _tiers(listing: Mapping[str, Any]) -> Iterator[Rate]:
    """Yields each service tier that the listing has prices for."""
    for key in listing:
        found = _TIER_KEY.fullmatch(key)
        if not found:
            continue
        tier = found[1]
        input_factor = _tier_factor(listing, "input_cost_per_token", tier) or 1.0
        read_factor = _tier_factor(listing, "cache_read_input_token_cost", tier) or input_factor
        output_factor = _tier_factor(listing, "output_cost_per_token", tier) or input_factor
        yield Rate("batch" if tier == "batches" else tier, input_factor, read_factor, output_factor)


def _tier_factor(listing: Mapping[str, Any], key: str, tier: str) -> float | None:
    usual: float | None = listing.get(key)
    in_tier: float | None = listing.get(f"{key}_{tier}")
    return in_tier / usual if usual and in_tier else None


def _surcharges(listing: Mapping[str, Any]) -> Iterator[Rate]:
    """Yields what multiplies every price alike: Claude's fast mode, and keeping a request in a region."""
    factors = dict(listing.get("provider_specific_entry") or {})
    for key, factor in listing.items():
        found = _REGION_KEY.fullmatch(key)
        if found:
            factors[found[1] or found[2]] = factor
    for term, factor in factors.items():
        if isinstance(factor, int | float):
            yield Rate(term, factor, factor, factor)


def _cliffs(listing: Mapping[str, Any], input_cost: float, output_cost: float) -> Iterator[Cliff]:
    """Yields each size of prompt above which the listing names a higher price."""
    for key, cost in listing.items():
        found = _CLIFF_KEY.fullmatch(key)
        if not found or cost <= input_cost:
            continue
        output_factor = 1.0
        if output_cost:
            output_key = key.replace("input", "output")
            output_factor = listing.get(output_key, output_cost) / output_cost
        tokens = int(found[1]) * 1000
        yield Cliff(tokens, cost / input_cost, output_factor)
