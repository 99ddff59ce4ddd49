"""One request's place in its conversation: find the last view, plan the next, and store it before anything leaves."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import structs

from tierwise.archive.database import StoreError
from tierwise.archive.store import Branch, Entry, Figures, Store
from tierwise.metrics import Metrics
from tierwise_core import accounting, planner, rewrite
from tierwise_core.accounting import Usage
from tierwise_core.dialects.base import Items
from tierwise_core.history import History, Reader
from tierwise_core.memo import Memo
from tierwise_core.planner import Plan, Situation, State
from tierwise_core.profiles import HOUR, Profile
from tierwise_core.refusals import Refusal

log = logging.getLogger("tierwise")

Mode = Literal["on", "off", "shadow"]
_WINDOW_MEMORY = 24 * HOUR  # a local server may come back with a larger one


@dataclass(frozen=True)
class Turn:
    branch: Branch
    profile: Profile
    mode: Mode
    plan: Plan
    entry: Entry | None  # None if the request is not stored
    failed: bool = False  # we could not plan or store, and go on with the last view

    @property
    def history(self) -> History:
        return self.branch.history

    @property
    def applies(self) -> bool:
        """Whether the plan is what we send."""
        return self.mode == "on" and self.plan.marking is not None

    @property
    def action(self) -> str:
        if self.failed or self.mode != "on":
            return "fail-open" if self.failed else self.mode
        return "rewritten" if self.plan.reason else "appended" if self.plan.state.view.buckets else "forwarded"


class Turns:
    def __init__(self, store: Store, reader: Reader, metrics: Metrics, budget: int, clock: Callable[[], float]) -> None:
        self._store, self._reader, self._metrics, self._budget, self._clock = store, reader, metrics, budget, clock
        self.on_stored: Callable[[str], None] = lambda conversation: None
        self._recent: Memo[bytes, Entry] = Memo(400)  # for when the store fails
        self._windows: Memo[tuple[str, str], tuple[int, float]] = Memo(1000)

    async def begin(self, branch: Branch, profile: Profile, mode: Mode) -> Turn:
        """Never raises: whatever goes wrong here, the request still goes out."""
        situation, found = self._situation(branch, profile), None
        try:
            found = self._store.find(branch)
            situation = replace(situation, diverged=found is not None and not found.is_tip)
            plan = await self._plan(situation, found.state if found else State())
            return await self._commit(Turn(branch, profile, mode, plan, None), found)
        except Exception as error:
            self.report_failure("plan", error)
            return self._held(branch, situation, mode, found or self._last_in_memory(branch), failed=True)

    def peek(self, branch: Branch, profile: Profile, mode: Mode) -> Turn:
        """The present view with the new messages whole, for a request that must change nothing."""
        try:
            found = self._store.find(branch)
        except StoreError as error:
            self.report_failure("store", error)
            found = self._last_in_memory(branch)
        return self._held(branch, self._situation(branch, profile), mode, found, failed=False)

    async def after_overflow(self, turn: Turn, refusal: Refusal) -> Turn | None:
        """A smaller request, if one can be made."""
        output = turn.history.body.max_output or 0
        if turn.mode != "on" or turn.entry is None or (refusal.window and output >= refusal.window):
            return None
        if refusal.window:
            self._windows.put(self._window_key(turn.branch), (refusal.window, self._clock()))
        situation = replace(self._situation(turn.branch, turn.profile), overflowed=True)
        try:
            plan = await self._plan(situation, accounting.after_overflow(turn.plan.state, refusal))
            plan = plan._replace(previous=turn.plan.previous, cold=turn.plan.cold)
            return await self._commit(replace(turn, plan=plan), turn.entry) if plan.reason else None
        except Exception as error:
            self.report_failure("plan", error)
            return None

    async def without_thinking(self, turn: Turn) -> Turn:
        """For good, since thinking that has been left out once must stay out."""
        state, turn = turn.plan.state, replace(turn, plan=turn.plan._replace(marking=None))
        try:
            state = structs.replace(state, view=rewrite.without_thinking(turn.history, state.view, turn.profile))
            marking = planner.hold(self._situation(turn.branch, turn.profile), state).marking
            turn = replace(turn, plan=turn.plan._replace(state=state, marking=marking, kept=0))
            return await self._commit(turn, turn.entry) if turn.entry else turn
        except Exception as error:
            self.report_failure("plan", error)
            return replace(turn, failed=True)

    async def finish(self, turn: Turn, answers: Sequence[Items], usage: Usage | None, figures: Figures | None) -> None:
        """Archives the model's answers. The client gets them whether or not that works."""
        if (entry := turn.entry) is None:
            return
        try:
            if usage and usage.is_size:
                ours = turn.plan.state.planned if turn.mode == "on" else turn.plan.state.received
                entry = replace(entry, state=accounting.calibrated(entry.state, ours, usage.prompt))
            dialect = turn.history.dialect
            split = (dialect.split([dialect.pack([item]) for item in answer])[1] for answer in answers)
            studied = [[(raw, self._reader.facts(dialect, raw)) for raw in messages] for messages in split]
            await self._store.database.run(self._store.finish, turn.branch, entry, studied, figures, self._clock())
            self.on_stored(entry.conversation)
        except Exception as error:
            self.report_failure("answer", error)

    def report_failure(self, stage: str, error: Exception) -> None:
        stage = "store" if stage == "plan" and isinstance(error, StoreError) else stage
        self._metrics.fail_opens.labels(stage).inc()
        if isinstance(error, StoreError):
            log.error("fail-open (%s): %s", stage, error)
        else:
            log.error("fail-open (%s): a fault in Tierwise; please report it", stage, exc_info=error)

    def _situation(self, branch: Branch, profile: Profile) -> Situation:
        now = self._clock()
        window, learned = self._windows.get(self._window_key(branch)) or (None, 0.0)
        return Situation(
            branch.history, profile, self._budget, now, window=window if now - learned < _WINDOW_MEMORY else None
        )

    def _window_key(self, branch: Branch) -> tuple[str, str]:
        return branch.scope.tenant, branch.history.body.model[:200]

    async def _plan(self, situation: Situation, state: State) -> Plan:
        """A rewrite takes long enough to stall other streams, so it runs in a thread."""
        return planner.plan_if_quick(situation, state) or await asyncio.to_thread(planner.plan, situation, state)

    async def _commit(self, turn: Turn, found: Entry | None) -> Turn:
        state, reason = turn.plan.state, turn.plan.reason
        if turn.mode == "off":  # the next request must find the view that the provider last saw
            state, reason = structs.replace(state, view=turn.plan.previous.view), None
        entry = await self._store.database.run(self._store.commit, turn.branch, found, state, turn.action, reason)
        self._recent.put(entry.node, entry)
        self.on_stored(entry.conversation)
        return replace(turn, entry=entry)

    def _last_in_memory(self, branch: Branch) -> Entry | None:
        return next(filter(None, map(self._recent.get, reversed(branch.nodes))), None)

    def _held(self, branch: Branch, situation: Situation, mode: Mode, found: Entry | None, failed: bool) -> Turn:
        plan = planner.hold(situation, found.state if found else State())
        if found:
            self._recent.put(found.node, found)
        plan = plan if plan.state.view.buckets else plan._replace(marking=None)
        return Turn(branch, situation.profile, mode, plan, None, failed)
