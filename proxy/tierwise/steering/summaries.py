"""Model summaries of the oldest steps. They are made in the background and stored, and a later rewrite adopts one."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec import structs

from tierwise.archive.store import Branch, Entry, Store
from tierwise.archive.tables import attachments
from tierwise.archive.tables.attachments import Attachment
from tierwise.archive.tables.conversion import pack_summary, unpack_summary
from tierwise.common.errors import SideError
from tierwise.common.metrics import Metrics
from tierwise.jobs.background import Background
from tierwise.jobs.charging import charge
from tierwise.jobs.side_calls import SideCalls, SideModel
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.format2 import SideCall
from tierwise_core.common.policy import Policy
from tierwise_core.common.transcript import Command
from tierwise_core.conversation.view import Summary, View
from tierwise_core.planner.decision import Decision
from tierwise_core.steering import summarising
from tierwise_core.steering.material import material, room_for
from tierwise_core.steering.summarising import Unusable

log = logging.getLogger("tierwise")

_MOST_LOG_ENTRIES = 30
_STAND_IN_KEY = b"stand-in"  # so that a stand-in never takes the place of a real summary


@dataclass(frozen=True)
class Subject:
    """A conversation to summarise, and the model that does it."""

    branch: Branch
    view: View
    policy: Policy
    model: SideModel

    @property
    def key(self) -> bytes:
        """The key under which its summaries are kept at a node."""
        return self.real_key + _STAND_IN_KEY if self.model.is_stand_in else self.real_key

    @property
    def real_key(self) -> bytes:
        """The key of its real summaries. It names the sliding window, since a wider one's tell of dropped steps."""
        place = self.branch.place
        return place.last_pinned + place.last_skipped


class Attempt(NamedTuple):
    summary: Summary | None
    trouble: str | None = None
    charge: SideCall | None = None


class Summaries:
    def __init__(self, store: Store, side_calls: SideCalls, background: Background, metrics: Metrics) -> None:
        self._store = store
        self._side_calls = side_calls
        self._background = background
        self._metrics = metrics
        self._settled: BoundedCache[bytes, bool] = BoundedCache(10_000)  # by node and key: no summary is needed

    def newest(self, subject: Subject) -> Summary | None:
        """Finds the stored summary of this history that reaches furthest. Blocks."""
        view = subject.view
        takes_stand_ins = subject.model.is_stand_in
        adopted = view.summary
        if summarising.is_stand_in(adopted) and not takes_stand_ins:
            return None
        covered = adopted.end if adopted else 0
        with self._store.database.read() as db:
            stored = attachments.at(db, subject.branch.nodes[covered : view.whole_from], "summary")
        usable = [each.data for each in stored if each.key in (subject.key, subject.real_key)]
        return max(map(unpack_summary, usable), key=lambda summary: summary.end, default=adopted)

    def start(self, subject: Subject, decision: Decision, entry: Entry) -> None:
        """Starts the summary that is due. A conversation has only one in the making, since each builds on the last."""
        branch = subject.branch
        node = branch.nodes[subject.view.whole_from - 1]
        if self._settled.get(node + subject.key):
            return
        group = branch.scope.tenant, "summary", decision.state.model
        job = partial(self._make_and_store, subject, decision, entry, node)
        self._background.start(f"summary:{entry.conversation}", group, job)

    async def on_command(self, subject: Subject, command: Command, end: int) -> Attempt:
        """Summarises from the start, since the user's instructions may ask for what an earlier summary left out."""
        if not subject.policy.features.summaries:
            return Attempt(None, "summaries are turned off")
        earlier = await asyncio.to_thread(self.newest, subject)
        span = range(subject.branch.history.opening_end, end)
        return await self._attempt(subject, span, earlier, command)

    async def _make_and_store(self, subject: Subject, decision: Decision, entry: Entry, node: bytes) -> bool:
        history = subject.branch.history
        earlier = await asyncio.to_thread(self.newest, subject)
        budget = summarising.budget_of(subject.policy, decision.state)
        if summarising.is_due(history, subject.view, earlier, budget):
            start = earlier.end if earlier else history.opening_end
            attempt = await self._attempt(subject, range(start, subject.view.whole_from), earlier, None)
            await charge(self._store, entry, attempt.charge)
            if attempt.summary is None:
                return False
            stored = Attachment(node, "summary", subject.key, pack_summary(attempt.summary))
            await self._store.database.run(self._store.attach, subject.branch, entry, stored)
        return self._settled.put(node + subject.key, True)

    async def _attempt(
        self,
        subject: Subject,
        span: range,
        earlier: Summary | None,
        command: Command | None,
    ) -> Attempt:
        history = subject.branch.history
        model = subject.model
        budget = subject.policy.budget
        window = model.profile.window or budget * 2
        cap = summarising.cap(min(budget, window))
        room = room_for(budget, window, is_asked=command is not None)
        instructions = command.instructions if command else ""
        system = summarising.system(cap, continues=command is not None and command.name == "compact")
        vocabulary = subject.policy.features.vocabulary
        text = await asyncio.to_thread(material, history, vocabulary, span, earlier, instructions, room)
        try:
            reply = await self._side_calls.ask(model, "summary", system, [model.say(text)], cap)
        except SideError as error:
            return self._no_summary("failed", error, error.charge)
        try:
            summary = summarising.parse_summary(history, reply.text, reply.is_cut_short, span.stop, cap)
        except Unusable as error:
            return self._no_summary("unusable", error, reply.charge)

        if model.is_stand_in:
            return Attempt(summarising.as_stand_in(summary))
        self._metrics.summaries.labels("made").inc()
        if earlier and earlier != subject.view.summary:  # no rewrite has adopted it, so the log lacks its entries
            entries = earlier.log + summary.log
            summary = structs.replace(summary, log=entries[-_MOST_LOG_ENTRIES:])
        return Attempt(summary, None, reply.charge)

    def _no_summary(self, outcome: str, error: Exception, call: SideCall | None) -> Attempt:
        log.warning("No summary, so the digest stays: %s", error)
        self._metrics.summaries.labels(outcome).inc()
        return Attempt(None, str(error), call)
