"""What a log shows of the real cache, in a form that holds for every policy."""

from typing import NamedTuple

from tierwise_core.common.usage import Usage


class CacheLuck(NamedTuple):
    """How one request fared in the provider's cache.

    A cache also misses for reasons that no log holds: its load, its routing, a change to the system text.
    """

    read: int  # tokens
    missed: float | None  # the share of the prompt that had been sent before, but was not read; None at a log's start

    def cached(self, modelled: int, direct: int, preamble: int, like_direct: int) -> int:
        """Returns what a policy reads from the cache, given what it would if nothing ever expired or missed.

        It loses as many tokens as the `direct` prompt did, though its own is shorter: at worst, all but what that still
        read of the preamble. Where a log begins, the cache may be warm already, but only for the `like_direct` tokens
        with which both prompts start.
        """
        if self.missed is None:
            return min(self.read, max(modelled, like_direct))
        return max(modelled - round(self.missed * direct), min(modelled, preamble, self.read))


def luck_of(usage: Usage, stored: int) -> CacheLuck | None:
    """Compares a request's usage with the size of the prompt before it, if any. Returns None if the log is silent."""
    if not usage.prompt or not usage.reports_cache:
        return None
    if not stored:
        return CacheLuck(usage.cached, None)
    missed = max(0, min(stored, usage.prompt) - usage.cached)
    return CacheLuck(usage.cached, missed / usage.prompt)
