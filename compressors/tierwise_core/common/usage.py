"""The tokens that a provider reports for a request, and their price."""

from typing import NamedTuple

from tierwise_core.common.profiles import Profile


class Usage(NamedTuple):
    """The tokens of one request, as the provider reported them."""

    prompt: int = 0  # all of it, cached and written tokens included
    cached: int = 0
    written: int = 0
    output: int = 0
    is_size: bool = True  # False if the provider ran several steps, so that `prompt` is more than we sent
    reports_cache: bool = True


def dollars(profile: Profile, usage: Usage, long_life: bool = False) -> float:
    """Prices a request. With `long_life`, what it wrote to the cache costs the price of the longer lifetime."""
    write_factor = profile.cache_write
    if long_life:
        write_factor = profile.long_cache_write
    uncached = max(0, usage.prompt - usage.cached - usage.written)
    read = profile.cache_read * usage.cached
    written = write_factor * usage.written
    prompt_cost = (uncached + read + written) * profile.input_price
    output_cost = usage.output * profile.output_price
    cliff = profile.cliff
    if cliff and usage.prompt > cliff.tokens:
        prompt_cost *= cliff.input_factor
        output_cost *= cliff.output_factor
    return (prompt_cost + output_cost) / 1e6
