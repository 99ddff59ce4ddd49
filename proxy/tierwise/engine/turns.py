"""Gives a request its place in its conversation: load the inputs, decide, and store before anything leaves."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from tierwise.archive.databases.database import StoreError
from tierwise.archive.store import Entry
from tierwise.engine.failures import report_failure
from tierwise.engine.holdout import Holdout
from tierwise.engine.loading import Loading
from tierwise.engine.parts import Parts
from tierwise.engine.storing import Storing
from tierwise.engine.turn import Arrival, Turn
from tierwise.jobs.charging import charge
from tierwise_core.conversation.state import State
from tierwise_core.planner import fallback
from tierwise_core.planner.advance import advance, needs
from tierwise_core.planner.decision import Decision
from tierwise_core.planner.inputs import Inputs, Retry

_HUGE_TOKENS = 200_000


class Turns:
    def __init__(self, parts: Parts, storing: Storing) -> None:
        self._parts = parts
        self._storing = storing
        self._loading = Loading(parts, storing)
        self._holdout = Holdout(parts)
        # Rewrites that run side by side only slow each other down, but a huge one must not hold up the rest.
        self._rewriter = ThreadPoolExecutor(1, "rewrite")
        self._huge_rewriter = ThreadPoolExecutor(1, "rewrite-huge")

    async def begin(self, arrival: Arrival) -> Turn:
        """Plans and stores a request. If either fails, the last view goes out with the new messages whole."""
        found = None
        try:
            found = await self._storing.find(arrival.branch)
            arrival = await self._holdout.placed(arrival, found)
            if found and found.damage:  # it is stored without a view, so that the next request can make a new one
                self._report("store", StoreError(found.damage))
                return await self._storing.commit(self._held(arrival, found, failed=True), found)
            return await self._planned(arrival, found)
        except Exception as error:
            self._report("plan", error)
            found = found or self._storing.find_in_memory(arrival.branch)
            return self._held(self._holdout.placed_from_memory(arrival, found), found, failed=True)

    async def preview(self, arrival: Arrival) -> Turn:
        """Returns the present view with the new messages whole, and stores nothing."""
        try:
            found = await self._storing.find(arrival.branch)
            arrival = await self._holdout.placed(arrival, found)
        except StoreError as error:
            self._report("store", error)
            found = self._storing.find_in_memory(arrival.branch)
            arrival = self._holdout.placed_from_memory(arrival, found)
        return self._held(arrival, found, failed=False)

    async def retry(self, turn: Turn, retry: Retry) -> Turn | None:
        """Plans a refused request again, and stores nothing. Returns None if the remedy can't be planned."""
        output = turn.history.body.max_output or 0
        if retry.remedy == "overflow" and retry.refusal.limit and output >= retry.refusal.limit:
            return None  # the answer alone is too long for the window
        refused = turn.decision
        try:
            inputs = Inputs(self._parts.clock(), failed=refused.action == "fail-open")
            if retry.remedy in fallback.REWRITING:
                inputs = await self._loading.inputs(turn, None)
                inputs = await self._loading.with_summary(turn, refused.state, inputs)
            decision = await self._decide_in_thread(turn, refused.state, replace(inputs, retry=retry))
        except Exception as error:
            self._report("plan", error)
            return None
        return turn.decided(decision, turn.entry)

    async def amend(self, turn: Turn) -> Turn:
        """Stores the view that the provider has accepted, in place of the one that it refused."""
        if turn.entry is None or turn.entry.state is turn.decision.state:
            return turn
        try:
            return await self._storing.commit(turn, turn.entry)
        except Exception as error:
            self._report("plan", error)
            return turn

    def close(self) -> None:
        self._rewriter.shutdown(wait=False)
        self._huge_rewriter.shutdown(wait=False)

    async def _planned(self, arrival: Arrival, found: Entry | None) -> Turn:
        state = found.state if found else State()
        inputs = await self._loading.inputs(arrival, found)
        needed = needs(arrival.history, state, arrival.policy, inputs)
        inputs, side_call = await self._loading.with_needs(arrival, state, inputs, needed)
        if needed.rewrite or needed.search:
            decision = await self._decide_in_thread(arrival, state, inputs)
        else:
            decision = _decide(arrival, state, inputs)

        turn = await self._storing.commit(arrival.decided(decision), found)
        await charge(self._parts.store, turn.entry, side_call)
        self._start_jobs(turn)
        return turn

    async def _decide_in_thread(self, arrival: Arrival, state: State, inputs: Inputs) -> Decision:
        """Decides off the event loop, since a rewrite takes long enough to stall other streams."""
        is_huge = state.view.tokens(arrival.history) > _HUGE_TOKENS
        rewriter = self._huge_rewriter if is_huge else self._rewriter
        return await asyncio.get_running_loop().run_in_executor(rewriter, _decide, arrival, state, inputs)

    def _held(self, arrival: Arrival, found: Entry | None, failed: bool) -> Turn:
        """Plans the last view with the new messages whole."""
        inputs = Inputs(self._parts.clock(), append_only=True, failed=failed)
        if found is None:
            return arrival.decided(_decide(arrival, State(), inputs))
        self._storing.remember(arrival.branch, found)
        inputs = replace(inputs, rounds=self._storing.rounds_since(arrival.branch, found))
        return arrival.decided(_decide(arrival, found.state, inputs))

    def _start_jobs(self, turn: Turn) -> None:
        """Sets off what no request waits for."""
        parts = self._parts
        decision = turn.decision
        if decision.summary_is_due and turn.entry:
            parts.summaries.start(turn.to_summarise(decision.view), decision, turn.entry)
        if turn.policy.mode != "on" or decision.reply:
            return
        if decision.reason:
            parts.indexes.prepare(turn.branch)
        if parts.memory:
            parts.memory.prepare(turn.branch.scope)
            if turn.entry:
                model = turn.side_model if turn.policy.features.side_calls else None
                parts.dreamer.note(turn.branch.scope, turn.entry.conversation, model)

    def _report(self, stage: str, error: Exception) -> None:
        report_failure(self._parts.metrics, stage, error)


def _decide(arrival: Arrival, state: State, inputs: Inputs) -> Decision:
    return advance(arrival.history, state, arrival.policy, inputs)
