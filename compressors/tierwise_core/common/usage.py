"""The tokens that a provider reports for a request, and their price."""

from typing import NamedTuple

from tierwise_core.common.profiles import Profile


class Usage(NamedTuple):
    """As the provider reported it."""

    prompt: int = 0  # all of it, cached and written tokens included
    cached: int = 0
    written: int = 0
    output: int = 0
    is_size: bool = True  # False if the provider ran several steps, so that `prompt` is more than we sent
    reports_cache: bool = True


def dollars(profile: Profile, usage: Usage, long_life: bool = False) -> float:
    write = profile.long_cache_write if long_life else profile.cache_write
    plain = max(0, usage.prompt - usage.cached - usage.written)
    prompt = (plain + profile.cache_read * usage.cached + write * usage.written) * profile.input_price
    output = usage.output * profile.output_price
    if profile.cliff and usage.prompt > profile.cliff.tokens:
        prompt, output = prompt * profile.cliff.input_factor, output * profile.cliff.output_factor
    return (prompt + output) / 1e6
