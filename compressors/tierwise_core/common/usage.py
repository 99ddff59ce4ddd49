"""The tokens that a provider reports for a request, and their price."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tierwise_core.common.model_names import plain_name
from tierwise_core.common.profiles import Profile

_USUAL_OUTPUT_FACTOR = 4.0  # times the input price, for sharing out the charge for a model that has no listed prices


class Tokens(NamedTuple):
    """The counts that a price depends on. `Usage` explains each."""

    prompt: int
    cached: int
    written: int
    output: int
    long_share: float | None = None


class Charge(NamedTuple):
    """The known price of some tokens. Other counts on the same request are priced in proportion."""

    tokens: Tokens
    for_tokens: float  # dollars
    fees: float = 0.0  # dollars that don't follow the tokens


class Pass(NamedTuple):
    """One of several runs of a model, which the provider made for one request."""

    tokens: Tokens
    model: str = ""  # if it is not the request's own


class Usage(NamedTuple):
    """The tokens of one request, as the provider reported them.

    To estimate another request, `_replace` the counts. The estimate is then priced on the same terms.
    """

    prompt: int = 0  # all of it, cached and written tokens included
    cached: int = 0
    written: int = 0
    output: int = 0  # reasoning included
    is_size: bool = True  # False if the provider ran several steps, so that `prompt` is more than we sent
    reports_cache: bool = True
    long_share: float | None = None  # of the written tokens, that went for the longer lifetime, if the provider says
    terms: tuple[str, ...] = ()  # the service tier, speed and region, as the provider names them
    searches: int = 0  # of the web, by the provider
    passes: tuple[Pass, ...] = ()  # if the provider lists several
    charge: Charge | None = None

    @property
    def tokens(self) -> Tokens:
        return Tokens(self.prompt, self.cached, self.written, self.output, self.long_share)


def dollars(profile: Profile, usage: Usage, long_life: bool = False) -> float:
    """Prices a request. `long_life` says that its writes are the dearer kind, for a provider that doesn't tell."""
    charge = usage.charge
    if charge is None or profile.has_own_prices:
        return _list_price(profile, usage.tokens, usage.terms, long_life) + usage.searches * profile.search_price

    is_listed = bool(profile.input_price)
    if not is_listed:
        profile = replace(profile, input_price=1.0, output_price=_USUAL_OUTPUT_FACTOR)
    listed = _list_price(profile, charge.tokens, usage.terms, long_life)
    for_tokens = charge.for_tokens
    if is_listed and not usage.is_size:  # the rest of the charge is for the provider's tools
        for_tokens = min(for_tokens, listed)
    growth = 0.0
    if listed:
        growth = _list_price(profile, usage.tokens, usage.terms, long_life) / listed - 1
    return charge.for_tokens + charge.fees + for_tokens * growth


def with_passes_priced(usage: Usage, profile: Profile, profile_of: Callable[[str], Profile]) -> Usage:
    """Prices each pass alone, since it may be another model's, and since a price rises with one prompt, not a sum."""
    if not usage.passes or usage.charge or not profile.input_price:
        return usage
    own = 0.0
    fees = usage.searches * profile.search_price
    for tokens, model in usage.passes:
        other = profile_of(model) if model else profile
        if other.input_price and plain_name(other.name) != plain_name(profile.name):
            fees += _list_price(other, tokens, usage.terms)
        else:
            own += _list_price(profile, tokens, usage.terms)
    return usage._replace(charge=Charge(usage.tokens, own, fees))


def _list_price(profile: Profile, tokens: Tokens, terms: tuple[str, ...], long_life: bool = False) -> float:
    long_share = float(long_life) if tokens.long_share is None else tokens.long_share
    write_factor = long_share * profile.long_cache_write + (1 - long_share) * profile.cache_write
    uncached = max(0, tokens.prompt - tokens.cached - tokens.written)
    input_cost = (uncached + write_factor * tokens.written) * profile.input_price
    read_cost = profile.cache_read * tokens.cached * profile.input_price
    output_cost = tokens.output * profile.output_price
    for rate in profile.rates:
        if rate.term in terms:
            input_cost *= rate.input_factor
            read_cost *= rate.read_factor
            output_cost *= rate.output_factor
    prompt_cost = input_cost + read_cost
    cliff = profile.cliff
    if cliff and tokens.prompt > cliff.tokens:
        prompt_cost *= cliff.input_factor
        output_cost *= cliff.output_factor
    return (prompt_cost + output_cost) / 1e6
