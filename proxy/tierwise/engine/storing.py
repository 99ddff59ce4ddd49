"""Writes requests and answers to the archive, and keeps the last few in memory for when it fails."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tierwise.archive.store import Branch, Entry, Figures
from tierwise.archive.tables.attachments import Attachment
from tierwise.archive.tables.conversion import unpack_rounds
from tierwise.archive.tables.responses import Record
from tierwise.engine.failures import report_failure
from tierwise.engine.foresight import Foresight
from tierwise.engine.parts import Parts
from tierwise.engine.recent import Recent
from tierwise.engine.turn import Turn
from tierwise_core.apis.messages import Items
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.format2 import Course
from tierwise_core.common.usage import Usage
from tierwise_core.planner import accounting
from tierwise_core.planner.accounting import Bill
from tierwise_core.planner.inputs import StoredRounds


class Storing:
    def __init__(self, parts: Parts, foresight: Foresight) -> None:
        self._parts = parts
        self._foresight = foresight
        self._store = parts.store
        self._recent = Recent()
        parts.on_release.append(self._recent.release)
        self._unstored: BoundedCache[bytes, Attachment] = BoundedCache(200)

    async def find(self, branch: Branch) -> Entry | None:
        """Finds the latest request for the longest known prefix of a history."""
        return await self._store.database.look(self._store.find, branch)

    def find_in_memory(self, branch: Branch) -> Entry | None:
        return self._recent.find(branch)

    def remember(self, branch: Branch, entry: Entry) -> None:
        self._recent.remember(branch, entry)

    def rounds_since(self, branch: Branch, found: Entry) -> tuple[StoredRounds, ...]:
        """Collects the hidden rounds that may belong to the answers after a stored request."""
        known = found.state.length
        if known == len(branch.nodes) or found.slid_over:
            return ()
        echo = found.echo or known
        attached = [(echo, attachment) for attachment in found.attached if attachment.kind == "rounds"]
        for position in range(known, len(branch.nodes)):
            unstored = self._unstored.get(branch.trails[position - 1] + branch.persona)
            if unstored:
                attached.append((position, unstored))
        return tuple(StoredRounds(at, each.key, unpack_rounds(each.data)) for at, each in attached)

    async def commit(self, turn: Turn, found: Entry | None) -> Turn:
        """Stores a request's new messages and its state. For a request that is stored already, the state is amended."""
        decision = turn.decision
        reason = None if turn.policy.mode == "off" else decision.reason
        commit = partial(self._store.commit, group=turn.group, label=turn.policy.label)
        write = self._store.amend if turn.entry else commit
        entry = await self._store.database.run(write, turn.branch, found, decision.state, decision.action, reason)
        self.remember(turn.branch, entry)
        self._foresight.note(turn.branch, entry)
        self._tell_mirror(entry)
        return replace(turn, entry=entry)

    async def finish(
        self,
        turn: Turn,
        answers: Sequence[Items],
        hidden: Attachment | None,
        usage: Usage | None,
        bill: Bill | None,
        record: Record | None,
        course: Course | None,
    ) -> bool:
        """Archives the model's answers, and says whether that has worked. The client gets them either way."""
        try:
            if turn.entry:
                entry = _calibrated(turn, turn.entry, usage)
                self._foresight.note(turn.branch, entry)
                figures = _figures(bill) if bill else None
                await self._store.database.run(
                    self._write_answers, turn.branch, entry, answers, figures, hidden, record, course
                )
                self._tell_mirror(entry)
                return True
        except Exception as error:
            report_failure(self._parts.metrics, "answer", error)
        if hidden:
            self._unstored.put(turn.branch.trails[-1] + turn.branch.persona, hidden)
        return False

    async def leave_unanswered(self, turn: Turn, course: Course | None) -> None:
        """Stores how a request failed. If that fails too, the client still gets its error."""
        try:
            if turn.entry:
                await self._store.database.run(self._store.leave_unanswered, turn.branch, turn.entry, course)
        except Exception as error:
            report_failure(self._parts.metrics, "answer", error)

    def _write_answers(
        self,
        branch: Branch,
        entry: Entry,
        answers: Sequence[Items],
        figures: Figures | None,
        hidden: Attachment | None,
        record: Record | None,
        course: Course | None,
    ) -> None:
        """Counts and writes the answers in the archive's thread, since a long one would stall the event loop."""
        messages = [self._parts.reading.answer_messages(branch.history.api, answer) for answer in answers]
        self._store.finish(branch, entry, messages, figures, hidden, self._parts.clock(), record, course)

    def _tell_mirror(self, entry: Entry) -> None:
        if self._parts.mirror:
            self._parts.mirror.note(entry.conversation)


def _calibrated(turn: Turn, entry: Entry, usage: Usage | None) -> Entry:
    if usage is None or not usage.is_size:
        return entry
    decision = turn.decision
    ours = decision.planned if turn.policy.mode == "on" else decision.state.received
    return replace(entry, state=accounting.calibrated(entry.state, ours, usage.prompt))


def _figures(bill: Bill) -> Figures:
    known = bill._asdict() | (bill.signs._asdict() if bill.signs else {})
    if bill.planned_cost is not None:  # no summary is charged to a request whose view was not sent
        known["planned_cost"] += bill.summary_cost
    return Figures(**{name: known[name] for name in Figures._fields if name in known})
