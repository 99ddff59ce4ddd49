"""What a response says about its bill, in the fields that servers add to more than one API."""

from typing import Any

from msgspec import Raw

from tierwise_core.apis.replies import number_at, object_at
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Charge, Usage

_TERM_FIELDS = ("service_tier", "speed", "inference_geo")
_SHORT_WRITES = ("ephemeral_5m_input_tokens", "ttl_30m_tokens")
_LONG_WRITES = ("ephemeral_1h_input_tokens", "ttl_12h_tokens")
_TICKS_PER_DOLLAR = 1e10  # xAI's unit
_MOST_DOLLARS = 10_000  # for one request; more than this is not an amount in dollars


def as_billed(counted: Usage, reply: Json, usage: Json) -> Usage:
    """Completes the counts that were read from a reply's `usage`, and adds their terms and the provider's charge."""
    counted = _with_rest_of_total(counted, usage)
    named = [usage.get(field) or reply.get(field) for field in _TERM_FIELDS]
    terms = tuple(term for term in named if isinstance(term, str))
    return counted._replace(terms=terms, charge=_charge(counted, usage))


def long_share(*splits: Any) -> float | None:
    """Returns the share of the written tokens that went for the longer lifetime, if these splits hold any."""
    short = sum(number_at(split, field) for split in splits for field in _SHORT_WRITES)
    long = sum(number_at(split, field) for split in splits for field in _LONG_WRITES)
    if not short + long:
        return None
    return long / (short + long)


def _with_rest_of_total(counted: Usage, usage: Json) -> Usage:
    """Adds the tokens that only the total has: reasoning at xAI and Gemini, and the cache's at some gateways."""
    rest = number_at(usage, "total_tokens") - counted.prompt - counted.output
    if rest <= 0 or not counted.prompt:
        return counted
    if rest == counted.cached + counted.written:
        return counted._replace(prompt=counted.prompt + rest)
    return counted._replace(output=counted.output + rest)


def _charge(counted: Usage, usage: Json) -> Charge | None:
    total = _total_dollars(usage)
    if total is None:
        return None
    details = object_at(usage, "cost_details")
    if usage.get("is_byok"):  # OpenRouter's cost is then only its fee, and the vendor bills the rest
        vendors = _amount(details.get("upstream_inference_cost"))
        if not vendors:
            return None
        total += vendors
    for_tokens = min(total, _token_dollars(usage) or total)
    return Charge(counted.tokens, for_tokens, total - for_tokens)


def _total_dollars(usage: Json) -> float | None:
    """Reads the cost as xAI, OpenRouter, Perplexity or DeepInfra spells it."""
    amounts = (
        _amount(usage.get("cost_in_usd_ticks"), _TICKS_PER_DOLLAR),
        _amount(usage.get("cost")),
        _amount(object_at(usage, "cost").get("total_cost")),
        _amount(usage.get("estimated_cost")),
    )
    return next((amount for amount in amounts if amount is not None), None)


def _token_dollars(usage: Json) -> float:
    """Returns the part of the cost that is for tokens, or 0 if the provider doesn't itemise it."""
    items = object_at(usage, "cost_details") | object_at(usage, "cost")
    endings = ("_prompt_cost", "_completions_cost", "_input_cost", "_output_cost", "_tokens_cost")
    return sum(_amount(value) or 0 for name, value in items.items() if name.endswith(endings))


def _amount(value: Any, per_dollar: float = 1) -> float | None:
    """Returns a value in dollars, if it is a believable amount."""
    if isinstance(value, Raw):  # a fraction, as it was spelled
        value = float(bytes(value))
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    if not 0 <= value <= _MOST_DOLLARS * per_dollar:
        return None
    return value / per_dollar
