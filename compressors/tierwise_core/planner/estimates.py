"""From the usage of the request that was sent, to the usage that its twin would have had.

When we serve, the twin is the client's own request, and in shadow mode it is the view. The modelled caches say what
each should have read. Where the provider's usage says otherwise of the one, it would have of the other too.
"""

from dataclasses import dataclass

from tierwise_core.common.profiles import MINUTE
from tierwise_core.common.usage import Usage
from tierwise_core.planner.caches import Lookup, Prompt

LEAST_CACHED = 1024  # tokens; most providers cache no shorter prefix
_SURELY_CACHED = 4096  # none has a higher minimum
_SHORTEST_LIFETIME = 5 * MINUTE
_COUNTING_ERROR = 1.15


@dataclass(frozen=True)
class Observed:
    """The request that was sent: what the model of the cache expected, and what the provider reported."""

    lookup: Lookup
    usage: Usage
    ratio: float  # the provider's tokens for each of ours
    now: float
    unread_before: int  # the requests just before it, in a row, for which the provider read nothing

    @property
    def uncached(self) -> int:
        return self.usage.prompt - self.usage.cached

    @property
    def expects_a_hit(self) -> bool:
        return self.lookup.read * self.ratio >= LEAST_CACHED

    @property
    def may_be_too_short(self) -> bool:
        """Whether a miss may only show that the prefix is below this provider's minimum."""
        has_other_cause = self.unread_before or self.usage.written
        return self.lookup.read * self.ratio < _SURELY_CACHED and not has_other_cause

    @property
    def was_lost(self) -> bool:
        """Whether the provider has lost what it should have had, or keeps no cache at all."""
        entry = self.lookup.entry
        if entry is None or not self.expects_a_hit:
            return self.unread_before > 1 and not self.usage.cached
        expected = self.lookup.read * self.ratio
        may_have_expired = self.now - entry.used >= _SHORTEST_LIFETIME
        if self.may_be_too_short and self.lookup.prompt.view.whole_from and not may_have_expired:
            return False

        # Other conversations may keep the preamble warm, so it is the messages that tell.
        preamble = self.lookup.prompt.tokens_before(0) * self.ratio
        telling = expected - preamble if expected - preamble >= LEAST_CACHED else expected
        read_too_little = self.usage.cached < expected - telling / 2
        return read_too_little and self.uncached > self.lookup.unread * self.ratio + telling / 2

    def has_read_up_to(self, position: int) -> bool:
        if not self.usage.cached or self.was_lost:
            return False
        was_expected = self.lookup.entry is not None and self.lookup.entry.position >= position
        return was_expected or self.uncached <= self.lookup.prompt.tokens_from(position) * self.ratio * _COUNTING_ERROR


def twin_usage(sent: Observed, twin: Lookup, size: int, may_be_warmer: bool) -> Usage:
    """Estimates the twin's usage. With `may_be_warmer`, a hit that we can't explain would have been the twin's too."""
    prompt = twin.prompt
    ours = sent.lookup.prompt
    if prompt.view == ours.view and prompt.marks == ours.marks and twin.position == sent.lookup.position:
        return sent.usage
    if prompt.last_mark is None:
        return sent.usage._replace(prompt=size, cached=0, written=0)

    storable = max(0, size - round(prompt.tokens_from(prompt.last_mark) * sent.ratio))
    cached = max(0, min(storable, round(_cached(sent, twin, size, may_be_warmer))))
    if cached < min(LEAST_CACHED, sent.usage.cached or LEAST_CACHED):
        cached = 0
    written = storable - cached if _bills_writes(sent, prompt) else 0
    return sent.usage._replace(prompt=size, cached=cached, written=written)


def _cached(sent: Observed, twin: Lookup, size: int, may_be_warmer: bool) -> float:
    ours = sent.lookup
    modelled = size - twin.unread * sent.ratio if twin.entry else 0
    if sent.was_lost:
        is_fresher = twin.entry and ours.entry and twin.entry.used > ours.entry.used
        return modelled if is_fresher else _common_start(sent, twin)

    # From here on the two have the same messages, so what the provider read of the one tells exactly.
    tail = max(twin.prompt.view.whole_from, ours.prompt.view.whole_from)
    is_as_warm = (twin.position or 0) >= (ours.position or 0) and twin.prompt.last_mark == ours.prompt.last_mark
    has_its_own_entry = twin.entry is not None and twin.entry.position >= tail
    if is_as_warm and (may_be_warmer or has_its_own_entry) and sent.has_read_up_to(tail):
        more = twin.prompt.tokens_from(max(tail, twin.position or 0))
        more -= ours.prompt.tokens_from(max(tail, ours.position or 0))
        if may_be_warmer or sent.uncached >= ours.unread * sent.ratio / _COUNTING_ERROR:
            least = min(sent.uncached, twin.unread * sent.ratio)
            return size - max(least, sent.uncached + more * sent.ratio)

    is_unexplained = sent.usage.cached > ours.read * sent.ratio * _COUNTING_ERROR
    return max(modelled, _common_start(sent, twin)) if is_unexplained else modelled


def _common_start(sent: Observed, twin: Lookup) -> float:
    """Counts the reported hit as far as both prompts begin alike. Other conversations leave such entries."""
    ours = sent.lookup.prompt
    alike = ours.view.same_until(twin.prompt.view, len(ours.history))
    if twin.prompt.is_exact and min(twin.prompt.marks) > alike:  # only our markers stand there
        return 0
    if sent.usage.cached >= ours.tokens_before(alike) * sent.ratio / _COUNTING_ERROR:
        return twin.prompt.tokens_before(alike) * sent.ratio
    return sent.usage.cached


def _bills_writes(sent: Observed, twin: Prompt) -> bool:
    """Goes by the provider's word, unless the request that was sent had nothing to write."""
    if sent.usage.written:
        return True
    ours = sent.lookup.prompt
    to_write = sent.uncached - ours.tokens_from(ours.last_mark) * sent.ratio
    return twin.is_exact and (ours.last_mark is None or to_write < LEAST_CACHED / 8)
