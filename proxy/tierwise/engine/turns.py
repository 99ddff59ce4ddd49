"""One request's place in its conversation: find the last view, plan the next, and store it before anything leaves."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from msgspec import structs

from tierwise.archive import conversion
from tierwise.archive.attachments import Attachment
from tierwise.archive.database import StoreError
from tierwise.archive.store import Branch, Entry, Figures, Store
from tierwise.common.metrics import Metrics
from tierwise.engine.features import Features
from tierwise.engine.turn import Arrival, Turn
from tierwise.recall import search
from tierwise.settings import Settings
from tierwise_core.apis.refusals import Refusal
from tierwise_core.apis.requests import Items
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.profiles import HOUR
from tierwise_core.common.transcript import Command
from tierwise_core.common.usage import Usage
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.state import State
from tierwise_core.planner import accounting, planner
from tierwise_core.planner.situation import Plan, Situation
from tierwise_core.recall import tools
from tierwise_core.rewrite import thinking
from tierwise_core.steering import commands, notes, rounds

log = logging.getLogger("tierwise")

_HUGE_TOKENS = 200_000
_WINDOW_MEMORY = 24 * HOUR  # a local server may come back with a larger one


class Turns:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        reader: Reader,
        features: Features,
        metrics: Metrics,
        clock: Callable[[], float],
    ) -> None:
        self._settings, self._store, self._reader = settings, store, reader
        self._features, self._summaries, self._metrics, self._clock = features, features.summaries, metrics, clock
        # Rewrites that run side by side only slow each other down, but a huge one must not hold up the rest.
        self._rewriter, self._huge_rewriter = ThreadPoolExecutor(1, "rewrite"), ThreadPoolExecutor(1, "rewrite-huge")
        self.on_stored: Callable[[str], None] = lambda conversation: None
        self._windows: BoundedCache[tuple[str, str], tuple[int, float]] = BoundedCache(1000)
        # For when the store fails.
        self._recent: BoundedCache[bytes, Entry] = BoundedCache(400)
        self._unstored: BoundedCache[bytes, Attachment] = BoundedCache(200)

    async def begin(self, arrival: Arrival) -> Turn:
        """Whatever goes wrong here, the request still goes out."""
        found = None
        try:
            found = await self._store.database.look(self._store.find, arrival.branch)
            if found and found.damage:  # stored without a view, so that the next request can make a new one
                self.report_failure("store", StoreError(found.damage))
                return await self._commit(self._failed_open(arrival, found), found)
            situation = self._situation(arrival, found)
            state = self._resumed(arrival.branch, found)
            if command := arrival.mode == "on" and (arrival.history.command or (found and found.command)):
                return await self._obey(arrival, situation, state, found, command)
            plan = await self._plan(arrival, situation, state)
            turn = await self._commit(await self._with_recall(arrival.planned(plan), situation.reserve), found)
            if turn.mode == "on":
                self._features.after(turn)
            return turn
        except Exception as error:
            self.report_failure("plan", error)
            return self._failed_open(arrival, found or self._last_in_memory(arrival.branch))

    async def peek(self, arrival: Arrival) -> Turn:
        """The present view with the new messages whole, for a request that must change nothing."""
        try:
            found = await self._store.database.look(self._store.find, arrival.branch)
        except StoreError as error:
            self.report_failure("store", error)
            found = self._last_in_memory(arrival.branch)
        return self._held(arrival, found, failed=False)

    async def after_overflow(self, turn: Turn, refusal: Refusal, in_rounds: int) -> Turn | None:
        """A smaller request, if one can be made. `in_rounds` is the size of its hidden rounds so far."""
        output = turn.history.body.max_output or 0
        if turn.mode != "on" or turn.entry is None or (refusal.window and output >= refusal.window):
            return None
        if refusal.window:
            self._windows.put(self._window_key(turn.branch), (refusal.window, self._clock()))
        situation = replace(self._situation(turn), overflowed=True, reserve=in_rounds)
        try:
            sent = structs.replace(turn.plan.state, planned=turn.plan.state.planned + in_rounds)
            plan = await self._plan(turn, situation, accounting.after_overflow(sent, refusal))
            plan = plan._replace(previous=turn.plan.previous, cold=turn.plan.cold)
            return await self._commit(replace(turn, plan=plan), turn.entry) if plan.reason else None
        except Exception as error:
            self.report_failure("plan", error)
            return None

    async def without_thinking(self, turn: Turn) -> Turn:
        """For good, since thinking that has been left out once must stay out."""
        turn = replace(turn, plan=turn.plan._replace(marking=None, kept=0))
        try:
            view = thinking.without_thinking(turn.history, turn.plan.state.view, turn.profile)
            turn = replace(turn, plan=planner.with_view(turn.plan, turn.history, turn.profile, view))
            return await self._commit(turn, turn.entry) if turn.entry else turn
        except Exception as error:
            self.report_failure("plan", error)
            return replace(turn, failed=True)

    async def finish(
        self,
        turn: Turn,
        answers: Sequence[Items],
        hidden: Attachment | None,
        usage: Usage | None,
        figures: Figures | None,
    ) -> None:
        """Archives the model's answers. The client gets them whether or not that works."""
        try:
            if entry := turn.entry:
                if usage and usage.is_size:
                    ours = turn.plan.state.planned if turn.mode == "on" else turn.plan.state.received
                    entry = replace(entry, state=accounting.calibrated(entry.state, ours, usage.prompt))
                api, store = turn.history.api, self._store
                split = (api.split([api.pack([item]) for item in answer])[1] for answer in answers)
                studied = [[(raw, self._reader.info(api, raw)) for raw in messages] for messages in split]
                await store.database.run(store.finish, turn.branch, entry, studied, figures, hidden, self._clock())
                self.on_stored(entry.conversation)
                return
        except Exception as error:
            self.report_failure("answer", error)
        if hidden:
            self._unstored.put(hidden.node, hidden)

    def report_failure(self, stage: str, error: Exception) -> None:
        stage = "store" if stage == "plan" and isinstance(error, StoreError) else stage
        self._metrics.fail_opens.labels(stage).inc()
        if isinstance(error, StoreError):
            log.error("fail-open (%s): %s", stage, error)
        else:
            log.error("fail-open (%s): a fault in Tierwise; please report it", stage, exc_info=error)

    def _situation(self, arrival: Arrival, found: Entry | None = None) -> Situation:
        history, budget, now = arrival.history, self._settings.budget, self._clock()
        window, learned = self._windows.get(self._window_key(arrival.branch)) or (None, 0.0)
        # A retry has had its recall, unless it has no answer yet, and so starts afresh.
        is_retry = found is not None and found.state.length == len(history) != history.opening_end
        return Situation(
            history,
            arrival.profile,
            budget,
            now,
            diverged=found is not None and not found.is_tip,
            window=window if now - learned < _WINDOW_MEMORY else None,
            tools=tools.rendered(self._features.tools, history.api, history.count),
            tools_at_once=self._features.tools_at_once,
            notes=self._features.notes(arrival.branch),
            reserve=0 if is_retry else search.allowance(history, budget),
        )

    def _window_key(self, branch: Branch) -> tuple[str, str]:
        return branch.scope.tenant, branch.history.body.model[:200]

    def _resumed(self, branch: Branch, found: Entry | None) -> State:
        """The last state, with the hidden rounds of the answers that the client has sent back since."""
        if found is None:
            return State()
        history, state = branch.history, found.state
        for index in range(state.length, len(history)):
            stored = found.attached if index == state.length else ()
            for attached in filter(None, (*stored, self._unstored.get(branch.nodes[index - 1]))):
                is_answer = attached.kind == "rounds" and history.info[index].role == "assistant"
                if is_answer and attached.key == rounds.key(history.api, history.items(index)):
                    record = conversion.unpack_rounds(attached.data)
                    state = structs.replace(state, view=rounds.spliced(history, state.view, index, record))
        return state

    async def _plan(self, arrival: Arrival, situation: Situation, state: State) -> Plan:
        """A rewrite takes long enough to stall other streams, so it runs in a thread."""

        def rewrite() -> Plan:
            summary = situation.summary or self._summaries.newest(arrival.branch, state.view)
            return planner.plan(replace(situation, summary=summary), state)

        if situation.notes:  # memory's come from the store
            quick = await self._store.database.look(planner.plan_if_quick, situation, state)
        else:
            quick = planner.plan_if_quick(situation, state)
        if quick:
            return quick
        rewriter = self._huge_rewriter if state.view.tokens(arrival.history) > _HUGE_TOKENS else self._rewriter
        return await asyncio.get_running_loop().run_in_executor(rewriter, rewrite)

    async def _obey(
        self, arrival: Arrival, situation: Situation, state: State, found: Entry | None, command: Command
    ) -> Turn:
        """A typed command gets our reply. One from the admin route is carried out before the request goes on."""
        history, budget = arrival.history, self._settings.budget
        before, is_typed, cost = commands.hiding(history, state.view), history.command is not None, 0.0
        if asked := commands.asked_by(command, history, before, budget):
            summary, trouble, cost = await self._summaries.on_command(arrival, before, command, asked.cut)
            plan = await self._plan(arrival, replace(situation, asked=asked, summary=summary), state)
            reply = commands.done(history, before, plan.state.view, asked, trouble)
        else:
            plan = planner.hold(situation, state) if is_typed else await self._plan(arrival, situation, state)
            reply = (
                commands.describe_context(history, before, budget)
                if command.name == "context"
                else commands.NOTHING_TO_DO
            )
        turn = await self._commit(arrival.planned(plan, reply=reply if is_typed else None), found)
        await self._summaries.charge(turn.entry, cost)
        return turn

    async def _with_recall(self, turn: Turn, allowance: int) -> Turn:
        history, plan, view = turn.history, turn.plan, turn.plan.state.view
        if turn.mode != "on" or not allowance or not self._features.can_recall(view):
            return turn
        try:
            tokens = min(int(allowance / plan.state.token_ratio), plan.spare)
            found = await asyncio.to_thread(self._features.recall, turn.branch, view, tokens)
        except Exception as error:
            self.report_failure("tool", error)
            return turn
        noted = notes.with_notes(history, view, found, range(len(history) - 1, len(history)))
        return turn if noted is view else replace(turn, plan=planner.with_view(plan, history, turn.profile, noted))

    async def _commit(self, turn: Turn, found: Entry | None) -> Turn:
        state, reason = turn.plan.state, turn.plan.reason
        if turn.mode == "off":  # the next request must find the view that the provider last saw
            state, reason = structs.replace(state, view=turn.plan.previous.view), None
        elif turn.reply and reason:  # nor has it seen this one, so the next request's miss is ours
            state = structs.replace(state, planned=0)
        write = self._store.amend if turn.entry else self._store.commit
        entry = await self._store.database.run(write, turn.branch, found, state, turn.action, reason)
        self._recent.put(entry.node, entry)
        self.on_stored(entry.conversation)
        return replace(turn, entry=entry)

    def _last_in_memory(self, branch: Branch) -> Entry | None:
        return next(filter(None, map(self._recent.get, reversed(branch.nodes))), None)

    def _failed_open(self, arrival: Arrival, found: Entry | None) -> Turn:
        held = self._held(arrival, found, failed=True)
        return replace(held, reply=commands.FAILED) if arrival.mode == "on" and arrival.history.command else held

    def _held(self, arrival: Arrival, found: Entry | None, failed: bool) -> Turn:
        plan = planner.hold(self._situation(arrival), self._resumed(arrival.branch, found))
        if found:
            self._recent.put(found.node, found)
        return arrival.planned(
            plan._replace(marking=None) if plan.state.view.is_empty or arrival.history.command else plan, failed
        )
