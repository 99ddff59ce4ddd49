"""Tries the remedies for a refused request one after another, and remembers the one that worked.

A remedy is stored only once the provider has accepted it. So if the client's own bytes are refused too, nothing is
learned, and the conversation keeps its view.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from tierwise.engine import hidden_rounds
from tierwise.engine.hidden_rounds import HiddenRounds
from tierwise.engine.lessons import KnownLessons, way_of
from tierwise.engine.outages import Outages
from tierwise.engine.parts import Parts
from tierwise.engine.progress import Progress, Send, Trial
from tierwise.engine.request import Request
from tierwise.engine.turn import Turn
from tierwise.engine.turns import Turns
from tierwise_core.apis.body import Body
from tierwise_core.apis.refusals import Refusal
from tierwise_core.common.lessons import Lesson, Lessons, Remedy
from tierwise_core.common.policy import Policy
from tierwise_core.planner import fallback, windows
from tierwise_core.planner.inputs import Retry
from tierwise_core.steering import plain_rounds, rounds

log = logging.getLogger("tierwise")

_BYTES_SHARE = 0.9  # of a body that was too large
_ON_TOP_OF_ANY_VIEW = ("again", "usage_option")
# What the log says that a provider has refused, for each remedy that is remembered.
_REFUSED: dict[Remedy, str] = {
    "overflow": "a prompt beyond its window",
    "bytes": "a request of too many bytes, so old media is left out",
    "pictures": "too many pictures, so old ones are left out",
    "reasoning": "calls without their thinking, so that is kept",
    "rounds": "its own answers in a hidden round, so they are sent in plain form",
    "markers": "our cache markers, so none are added",
    "tools": "our tools, so the model can't fetch originals",
    "usage_option": "to report a stream's usage, so streams go uncounted",
    "original": "every change of ours, so the conversation goes out as it came and nothing is saved",
}


class Retrying:
    def __init__(self, parts: Parts, turns: Turns, write: Callable[[Progress], Send]) -> None:
        """`write` makes the body for a request."""
        self._parts = parts
        self._turns = turns
        self._write = write
        self._lessons = KnownLessons(parts)
        self._outages = Outages(parts.clock)

    async def taught(self, request: Request, body: Body, policy: Policy) -> Policy:
        """Adds to a policy what earlier refusals on the request's way have taught."""
        return _under(policy, await self._lessons.of(way_of(request, body)))

    async def next_try(self, send: Send, refusal: Refusal) -> Send | None:
        """Returns the first remedy's body that the provider has not refused yet, if there is one."""
        progress = send.progress
        way = way_of(progress.request, progress.body)
        body_hash = hash(send.body)
        is_new_cause = progress.trial is None or progress.trial.cause != refusal.cause
        if is_new_cause and not self._outages.may_try(way, refusal, body_hash):
            return None

        progress = replace(progress, refused=(*progress.refused, body_hash))
        for remedy in _remedies(progress, refusal):
            mended = await self._mended(send, progress, refusal, remedy)
            if mended is None:
                continue
            retry = self._write(replace(mended, retried=(*progress.retried, remedy)))
            if hash(retry.body) not in progress.refused or _may_repeat(send, refusal, remedy):
                return retry
        last_try = await self._as_given(send, progress, refusal)
        if last_try is None and progress.trial:
            self._outages.tried_in_vain(way, refusal)
        return last_try

    async def accepted(self, progress: Progress) -> Progress:
        """Stores the view that a request was mended with, and the lesson of the remedy that made the difference."""
        trial = progress.trial
        if trial is None:
            return progress
        turn = progress.turn and await self._turns.amend(progress.turn)
        lesson = trial.lesson
        if lesson and progress.request.purpose == "answer":
            await self._learn(progress, lesson, is_named=lesson.remedy == trial.cause)
        return replace(progress, turn=turn, trial=None)

    async def counted(self, progress: Progress) -> Progress:
        """Notes the provider's count of the first round, and learns the window if that shows a cut."""
        turn = progress.turn
        if turn is None or turn.entry is None or not progress.usages or not progress.usages[0].is_size:
            return progress
        tokens = progress.usages[0].prompt
        state = structs.replace(turn.entry.state, counted=tokens)
        window = None
        if turn.policy.mode == "on":
            window = windows.cut_in_silence(turn.history, turn.decision, turn.policy.profile, tokens)
        if window:
            state = structs.replace(state, window=window, window_until=self._parts.clock() + windows.KNOWN_SECONDS)
            await self._learn_cut(progress, window)
        return replace(progress, turn=replace(turn, entry=replace(turn.entry, state=state)))

    async def _as_given(self, send: Send, progress: Progress, refusal: Refusal) -> Send | None:
        """Goes on from the view that the provider has stored, if it won't take the history that we rebuilt either."""
        if progress.rebuilt.given is progress.body or hash(progress.rebuilt.given.raw) in progress.refused:
            return None
        mended = await self._mended(send, progress, refusal, "original")
        if mended is None:
            return None
        return self._write(replace(mended, retried=(*progress.retried, "original"), goes_as_given=True))

    async def _mended(self, send: Send, progress: Progress, refusal: Refusal, remedy: Remedy) -> Progress | None:
        """Returns the request under a remedy, or None if that has nothing to work on."""
        if not _applies(send, remedy):
            return None
        lesson = _lesson(send, refusal, remedy)
        policy = progress.policy
        if lesson and remedy != "original":
            policy = _under(policy, policy.lessons.adding(lesson))
        if remedy == "thinking":
            policy = replace(policy, profile=replace(policy.profile, bound_thinking=True))
        if remedy == "tools" and progress.hidden.replies:  # the provider took the tools, and refused only this round
            lesson = None
        progress = replace(progress, policy=policy, trial=Trial(refusal.cause, lesson))

        turn = progress.turn
        if turn is None or policy.mode != "on" or remedy in _ON_TOP_OF_ANY_VIEW or "original" in progress.retried:
            return progress
        retry = Retry(turn.decision, remedy, refusal, rounds.tokens(turn.history, progress.hidden.messages))
        mended = await self._turns.retry(replace(turn, policy=policy), retry)
        if mended:
            return _following(progress, mended, remedy)
        if remedy in ("thinking", "original"):  # these need no view
            return failed_open(progress)
        return None

    async def _learn(self, progress: Progress, lesson: Lesson, is_named: bool) -> None:
        """Stores and logs a lesson. "original" stays in the conversation's state, whose own text may be the cause."""
        seconds = windows.KNOWN_SECONDS if is_named else windows.GUESSED_SECONDS
        if lesson.remedy == "original":
            seconds = fallback.UNEDITED_SECONDS
        else:
            await self._lessons.learn(way_of(progress.request, progress.body), lesson, seconds)
        log.warning(
            "fall-back (%s): in conversation %s, the provider of %s refused %s. This is remembered for %d minutes.",
            lesson.remedy,
            progress.conversation or "-",
            progress.policy.profile.name,
            _REFUSED[lesson.remedy],
            seconds // 60,
        )

    async def _learn_cut(self, progress: Progress, window: int) -> None:
        way = way_of(progress.request, progress.body)
        await self._lessons.learn(way, Lesson("overflow", window), windows.KNOWN_SECONDS)
        metrics = self._parts.metrics
        metrics.fallbacks.labels(metrics.model(progress.policy.profile.name), "silent_cut").inc()
        log.warning(
            "fall-back (silent_cut): in conversation %s, the server read only about %d tokens and dropped the rest"
            " in silence. Views now stay within that. Give the server a larger context, or set the model's window.",
            progress.conversation,
            window,
        )


def failed_open(progress: Progress) -> Progress:
    return replace(progress, turn=None, failed=True, hidden=HiddenRounds())


def with_plain_rounds(turn: Turn, hidden: HiddenRounds) -> HiddenRounds:
    """Writes a request's rounds so far in their plainest form, if the provider is known to need that."""
    if "rounds" not in turn.policy.lessons or not (hidden.messages or hidden.last_results):
        return hidden
    history = turn.history
    view = turn.decision.view
    hidden = replace(hidden, messages=plain_rounds.plain(history, view, hidden.messages))
    if not hidden.last_answer:
        return hidden
    answer, *results = plain_rounds.plain(history, view, [history.api.pack(hidden.last_answer), *hidden.last_results])
    return replace(hidden, last_answer=history.api.items(answer), last_results=tuple(results))


def _remedies(progress: Progress, refusal: Refusal) -> list[Remedy]:
    """Lists what to try. In a hidden round the markers have passed already, and the round can be given up."""
    remedies = fallback.remedies(refusal, progress.retried)
    if not progress.hidden.messages or "original" not in remedies:
        return remedies
    remedies = [remedy for remedy in remedies if remedy not in ("markers", "tools", "usage_option", "original")]
    return [*remedies, "tools", "original"]


def _applies(send: Send, remedy: Remedy) -> bool:
    progress = send.progress
    if remedy == "again":
        return not send.is_clients_own
    if remedy == "usage_option":
        return send.asks_for_usage
    if remedy in ("thinking", "original"):
        return True
    turn = progress.turn
    if turn is None or progress.policy.mode != "on":
        return False
    if remedy in ("markers", "rounds"):
        return turn.decision.sends_view
    if remedy == "tools":
        has_tools = turn.decision.view.tools_for(turn.history)
        return turn.entry is not None and bool(has_tools or progress.hidden.messages)
    if remedy == "reasoning":
        return turn.entry is not None and not turn.decision.view.is_empty
    return turn.entry is not None  # nothing may be left out that is not in the archive


def _lesson(send: Send, refusal: Refusal, remedy: Remedy) -> Lesson | None:
    """Says what there is to remember if a remedy works."""
    turn = send.progress.turn
    if remedy == "bytes":
        return Lesson(remedy, int(len(send.body) * _BYTES_SHARE))
    if remedy == "pictures" and turn:
        fewer = len(fallback.pictures(turn.history, turn.decision.view)) - 1
        return Lesson(remedy, max(1, refusal.limit or fewer))
    if remedy == "overflow":
        names_window = refusal.cause == "overflow" and refusal.limit
        return Lesson(remedy, refusal.limit) if names_window else None
    return Lesson(remedy) if remedy in _REFUSED else None


def _may_repeat(send: Send, refusal: Refusal, remedy: Remedy) -> bool:
    """Tells whether a refused body may go again, as when the client is owed the error for its own bytes."""
    progress = send.progress
    if remedy == "again":
        return True
    return remedy == "original" and not send.is_clients_own and refusal.cause not in progress.retried


def _under(policy: Policy, lessons: Lessons) -> Policy:
    if not lessons.known:
        return policy
    profile = policy.profile
    if "reasoning" in lessons:
        profile = replace(profile, needs_reasoning=True)
    return replace(policy, profile=profile, lessons=lessons)


def _following(progress: Progress, turn: Turn, remedy: Remedy) -> Progress:
    """Makes the request's hidden rounds fit its new view. Without our tools, the model starts its answer again."""
    hidden = progress.hidden
    if remedy in ("tools", "original"):
        withdrawn = progress.withdrawn or (progress.decision.view.tools if progress.decision else ())
        return replace(progress, turn=turn, hidden=HiddenRounds(replies=hidden.replies), withdrawn=withdrawn)
    if remedy == "rounds":
        hidden = with_plain_rounds(turn, hidden)
    elif remedy not in ("markers", "reasoning"):
        hidden = hidden_rounds.without_thinking(turn, hidden)
    return replace(progress, turn=turn, hidden=hidden)
