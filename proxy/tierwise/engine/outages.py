"""Keeps our retries from hammering a provider that is merely down.

A server's fault and its refusal of our changes can look the same, such as a bare 500 from a chat template.
"""

from collections.abc import Callable

from tierwise.archive.tables.lessons import Way
from tierwise_core.apis.refusals import Refusal
from tierwise_core.common.caches import BoundedCache

_FAILURES_TO_DOUBT = 3  # of one body; the vendors' SDKs give up after as many
_PAUSE_SECONDS = 60
_MAY_BE_DOWN = ("fault", "outage")


class Outages:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._failures: BoundedCache[tuple[Way, int], int] = BoundedCache(10_000)
        self._paused_until: BoundedCache[Way, float] = BoundedCache(10_000)

    def may_try(self, way: Way, refusal: Refusal, body_hash: int) -> bool:
        """Says whether to try the remedies. What reads as an outage is taken for one until it recurs."""
        if refusal.cause not in _MAY_BE_DOWN:
            return True
        if self._clock() < (self._paused_until.get(way) or 0):
            return False
        if refusal.cause == "fault":
            return True
        failures = (self._failures.get((way, body_hash)) or 0) + 1
        self._failures.put((way, body_hash), failures)
        return failures >= _FAILURES_TO_DOUBT

    def tried_in_vain(self, way: Way, refusal: Refusal) -> None:
        if refusal.cause in _MAY_BE_DOWN:
            self._paused_until.put(way, self._clock() + _PAUSE_SECONDS)
