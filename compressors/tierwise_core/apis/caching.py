"""The two ways to spell a cache marker, and the fields by which a request steers the cache.

A spelling belongs to a family of models more than to an API: through a gateway, a Chat request to Claude carries
Anthropic's. Each API's `marker_field` says which one its requests may carry.
"""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from tierwise_core.common.exact_json import Json
from tierwise_core.common.profiles import HOUR, MarkerField

CACHE_CONTROL: Final = "cache_control"  # Anthropic's: nothing is cached unless it is marked
BREAKPOINT: Final = "prompt_cache_breakpoint"  # OpenAI's: the provider marks the end itself, unless told not to
MARKER_FIELDS: tuple[MarkerField, ...] = (CACHE_CONTROL, BREAKPOINT)

_LONG_LIFETIMES = {"1h": HOUR, "12h": 12 * HOUR, "24h": 24 * HOUR}


class CacheOptions(NamedTuple):
    """What the top-level fields of a request say about the cache."""

    top_level: str | None  # the lifetime of a marker on the whole request, which the provider puts at its end
    explicit_only: bool  # the provider is to add no breakpoint of its own
    long_life: float  # the longest lifetime that they ask for, in seconds, or 0

    def marks_end(self, field: MarkerField | None) -> bool:
        """Tells whether the provider puts a marker of this spelling at the end of the request."""
        if field == BREAKPOINT:
            return not self.explicit_only
        return self.top_level is not None


def cache_options(value: Callable[[str], Any]) -> CacheOptions:
    """Reads the options of both spellings. `value` returns a top-level field of the request, parsed."""
    top_level = lifetime_of(value(CACHE_CONTROL))
    options = value("prompt_cache_options")
    if not isinstance(options, dict):
        options = {}
    paid_for = max(long_life(top_level), long_life(options.get("ttl")))
    explicit_only = options.get("mode") == "explicit"
    return CacheOptions(top_level, explicit_only, paid_for or long_life(value("prompt_cache_retention")))


def lifetime_of(marker: Any) -> str | None:
    """Returns a marker's lifetime as it is spelled, which is empty for the default, or None if this is no marker."""
    if not isinstance(marker, dict):
        return None
    return str(marker.get("ttl") or "")


def long_life(lifetime: object) -> float:
    """Returns a lifetime in seconds if it is one of the long ones, and otherwise 0."""
    return _LONG_LIFETIMES.get(str(lifetime), 0)


def costs_more(seconds: float) -> bool:
    """Tells whether writes with this `long_life` have the higher price. Retention for a day is free."""
    return 0 < seconds < _LONG_LIFETIMES["24h"]


def new_marker(field: MarkerField, lifetime: str) -> Json:
    """Returns a marker in one of the spellings. A breakpoint has no lifetime of its own, but that of its request."""
    if field == BREAKPOINT:
        return {"mode": "explicit"}
    if lifetime:
        return {"type": "ephemeral", "ttl": lifetime}
    return {"type": "ephemeral"}
