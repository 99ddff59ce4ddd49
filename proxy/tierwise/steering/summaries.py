"""Model summaries of the oldest steps. They are made in the background and stored, and a later rewrite adopts one."""

import asyncio
import contextlib
import logging
from typing import NamedTuple

import msgspec

from tierwise.archive import attachments, conversion
from tierwise.archive.attachments import Attachment
from tierwise.archive.database import StoreError
from tierwise.archive.store import Branch, Entry, Store
from tierwise.common.metrics import Metrics
from tierwise.engine.turn import Arrival, Turn
from tierwise.jobs.background import Background
from tierwise.jobs.side_calls import SideCalls, SideError
from tierwise.settings import Settings
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.transcript import Command
from tierwise_core.conversation.view import Summary, View
from tierwise_core.steering import summarising
from tierwise_core.steering.summarising import Unusable

log = logging.getLogger("tierwise")

_MOST_LOG_ENTRIES = 30


class Attempt(NamedTuple):
    summary: Summary | None
    trouble: str | None = None
    cost: float = 0.0


class Summaries:
    def __init__(
        self, settings: Settings, store: Store, side_calls: SideCalls, background: Background, metrics: Metrics
    ) -> None:
        self._settings, self._store, self._side_calls = settings, store, side_calls
        self._background, self._metrics = background, metrics
        self._settled: BoundedCache[bytes, bool] = BoundedCache(10_000)

    def newest(self, branch: Branch, view: View) -> Summary | None:
        """Of those that this history has, the one that reaches furthest. Blocks."""
        covered = view.summary.end if view.summary else 0
        with self._store.database.read() as db:
            stored = attachments.at(db, branch.nodes[covered : view.whole_from], "summary")
        found = [conversion.unpack_summary(attached.data) for attached in stored]
        return max(found, key=lambda summary: summary.end, default=view.summary)

    def consider(self, turn: Turn) -> None:
        """Starts a summary if one is due. The request doesn't wait for it.

        A conversation has one in the making at most, since each builds on the last.
        """
        view = turn.plan.state.view
        if self._settings.summaries and turn.entry and self._is_due(turn, view.summary):
            node = turn.branch.nodes[view.whole_from - 1]
            if not self._settled.get(node):
                group = turn.branch.scope.tenant, "summary", turn.history.body.model[:200]
                self._background.start(f"summary:{turn.entry.conversation}", group, lambda: self._prepare(turn, node))

    async def on_command(self, arrival: Arrival, view: View, command: Command, end: int) -> Attempt:
        """From the start, since the user's instructions may ask for what an earlier summary left out."""
        if not self._settings.summaries:
            return Attempt(None, "summaries are turned off")
        earlier = await asyncio.to_thread(self.newest, arrival.branch, view)
        return await self._attempt(arrival, view, range(arrival.history.opening_end, end), earlier, command)

    async def charge(self, entry: Entry | None, cost: float) -> None:
        if entry and cost:
            with contextlib.suppress(StoreError):
                await self._store.database.run(self._store.charge, entry, cost)

    def _is_due(self, turn: Turn, last: Summary | None) -> bool:
        state, budget = turn.plan.state, self._settings.budget
        budget = min(budget, state.window or turn.profile.window or budget)
        return summarising.is_due(turn.history, state.view, last, budget, turn.plan.spare)

    async def _prepare(self, turn: Turn, node: bytes) -> bool:
        view, entry = turn.plan.state.view, turn.entry
        earlier = await asyncio.to_thread(self.newest, turn.branch, view)
        if entry and self._is_due(turn, earlier):
            span = range(earlier.end if earlier else turn.history.opening_end, view.whole_from)
            attempt = await self._attempt(turn, view, span, earlier, None)
            await self.charge(entry, attempt.cost)
            if attempt.summary is None:
                return False
            stored = Attachment(node, "summary", b"", conversion.pack_summary(attempt.summary))
            await self._store.database.run(self._store.attach, turn.branch, entry, stored)
        return self._settled.put(node, True)

    async def _attempt(
        self, arrival: Arrival, view: View, span: range, earlier: Summary | None, command: Command | None
    ) -> Attempt:
        history, budget, cost = arrival.history, self._settings.budget, 0.0
        try:
            line = arrival.line()
            window = line.profile.window or budget * 2
            cap, instructions = summarising.cap(min(budget, window)), command.instructions if command else ""
            room = summarising.room(budget, window, is_asked=command is not None)
            text = await asyncio.to_thread(summarising.material, history, span, earlier, instructions, room)
            system = summarising.system(cap, continues=command is not None and command.name == "compact")
            reply = await self._side_calls.ask(line, "summary", system, [line.say(text)], cap)
            cost = reply.cost
            summary = summarising.parse_summary(history, reply.text, reply.is_cut_short, span.stop, cap)
        except (SideError, Unusable) as error:
            log.warning("No summary, so the digest stays: %s", error)
            self._metrics.summaries.labels("failed" if isinstance(error, SideError) else "unusable").inc()
            return Attempt(None, str(error), cost)
        self._metrics.summaries.labels("made").inc()
        if earlier and earlier != view.summary:  # no rewrite has adopted it, so the log still lacks its entries
            summary = msgspec.structs.replace(summary, log=(*earlier.log, *summary.log)[-_MOST_LOG_ENTRIES:])
        return Attempt(summary, None, cost)
