"""Why a request's cached share fell. The cause is the one that was stored with it, and none is ever guessed."""

from collections.abc import Mapping
from typing import NamedTuple

from tierwise.archive.browse import Archive, Conversation, Request
from tierwise.archive.tables import request_events
from tierwise.archive.tables.request_events import Events
from tierwise_core.common.format2 import Miss
from tierwise_core.planner.misses import HIT_SHARE

_NOTICEABLE = 0.1  # of the prompt
_SENT_AS_IT_CAME = ("shadow", "holdout", "off")


class Answered(NamedTuple):
    """A request that the provider has reported a usage for."""

    conversation: Conversation
    request: Request
    events: Events

    @property
    def share(self) -> float:
        """The cached share of its first round. Later ones read what that one wrote, and would hide a miss."""
        prompt, cached = self.tokens
        return cached / (prompt or 1)

    @property
    def tokens(self) -> tuple[int, int]:
        """The prompt and the cached tokens of its first round, which is the one that extends the request before."""
        for post in self.events.course.posts:
            if post.spent and not post.remedy:
                return post.spent.prompt, post.spent.cached
        return self.request.sent or 0, self.request.cached or 0


class Fall(NamedTuple):
    cause: str  # that of its miss, or "growth" if nothing was lost
    before: Answered
    after: Answered
    miss: Miss | None
    rewrite: Request | None  # this request, or one since `before` that the provider never answered


def falls(archive: Archive, conversation: Conversation, events: Mapping[int, Events]) -> dict[int, Fall]:
    """Returns the fall of each request that had one, by its number."""
    found = {}
    before = rewrite = None
    for request in archive.requests(conversation):
        if request.number == 1:
            before = _before_fork(archive, conversation, request)
        if request.reason and request.action not in _SENT_AS_IT_CAME:
            rewrite = request
        if not request.sent:
            continue
        after = Answered(conversation, request, events.get(request.number, Events()))
        if before and _has_fallen(before, after):
            found[request.number] = Fall(
                _cause(before, after, rewrite), before, after, after.events.course.miss, rewrite
            )
        before = after
        rewrite = None
    return found


def _has_fallen(before: Answered, after: Answered) -> bool:
    miss = after.events.course.miss
    return after.share < before.share - _NOTICEABLE or bool(miss and miss.is_counted)


def _cause(before: Answered, after: Answered, rewrite: Request | None) -> str:
    """Names the cause. Format 1 stored no miss, so there it follows from the rewrite and the tokens."""
    miss = after.events.course.miss
    if miss:
        return miss.cause
    if rewrite:
        return "unknown" if rewrite.reason == "cold" else "rewrite"
    earlier_prompt, _ = before.tokens
    _, cached = after.tokens
    return "growth" if cached >= earlier_prompt * HIT_SHARE else "unknown"


def _before_fork(archive: Archive, fork: Conversation, first: Request) -> Answered | None:
    """Returns the last request that the conversation which it forked from had made by then."""
    parent = archive.get(fork.forked_from) if fork.forked_from else None
    if parent is None:
        return None
    earlier = [request for request in archive.requests(parent) if request.sent and request.at <= first.at]
    if not earlier:
        return None
    with archive.database.read() as db:
        events = request_events.of(db, parent.id)
    return Answered(parent, earlier[-1], events.get(earlier[-1].number, Events()))
