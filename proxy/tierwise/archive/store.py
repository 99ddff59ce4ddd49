"""What a live request reads from the archive and writes to it.

A request is looked up with `find`, stored with `commit` before it leaves, and completed with `finish` once it is
answered. Each write is one transaction.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tierwise.archive.databases.database import Connection, Database, StoreError, insert, presumed
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.filing import echoes, entries, likely_queries, lookalikes
from tierwise.archive.filing.entries import Entry
from tierwise.archive.tables import (
    attachments,
    blobs,
    conversations,
    conversion,
    request_events,
    responses,
    tree,
    views,
)
from tierwise.archive.tables.attachments import Attachment
from tierwise.archive.tables.holdout_groups import UNDRAWN, Group
from tierwise.archive.tables.tree import Branch
from tierwise_core.common.format2 import Course, SideCall
from tierwise_core.common.transcript import Command
from tierwise_core.conversation.history import preamble_json
from tierwise_core.conversation.state import State

__all__ = ["Branch", "Entry", "Figures", "Store"]

_ACTIONS_THAT_LEAVE_A_COMMAND = ("off", "shadow", "holdout", "command")  # queued, for a later request to carry out


class Figures(NamedTuple):
    """The tokens and dollars of an answered request."""

    original: int
    sent: int
    cached: int
    written: int
    output: int
    cost: float
    direct_cost: float
    planned_cost: float | None = None
    payment: str | None = None
    user_turns: int | None = None
    repeated_reads: int | None = None
    failed_calls: int | None = None


_NO_FIGURES = (None,) * len(Figures._fields)
_SET_FIGURES = ", ".join(f"{name} = ?" for name in Figures._fields)
_HAS_REQUEST = "SELECT 1 FROM requests WHERE conversation = ? AND number = ?"


class Store:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.responses = responses.Responses(database)
        self._views = views.Cache()

    def drop_views(self) -> None:
        """Lets go of the views in memory, which are read again as they are needed."""
        self._views.clear()

    def find(self, branch: Branch) -> Entry | None:
        """Returns the latest request that shares most with this branch, with its state as far as it is shared."""
        with self.database.read() as db:
            return entries.find(db, self._views, branch)

    def foresee(self, questions: Questions, branch: Branch, guess: likely_queries.Guess, named: str | None) -> None:
        """Foresees what `find` and `commit` read."""
        likely_queries.foresee(questions, self._views, branch, guess, named)

    def commit(
        self,
        branch: Branch,
        found: Entry | None,
        state: State,
        action: str,
        reason: str | None,
        group: Group = UNDRAWN,
        label: str | None = None,
    ) -> Entry:
        """Stores a request's new messages and its view. `found` is what `find` returned for it."""

        def write(db: Connection) -> Entry:
            nonlocal found
            progress = conversations.progress(db, found.conversation) if found else None
            if progress is None:  # it is new, or was erased a moment ago
                found = None
            if found is None or not found.stored:
                lookalikes.claim_root(db, branch)

            node = branch.nodes[-1]
            if found and progress and _continues(node, found, progress.tip):
                conversation = found.conversation
                number = progress.requests + 1
                if node in (found.node, progress.tip):
                    conversations.repeat(db, conversation, branch, state.at)
                else:
                    conversations.extend(db, conversation, branch, state.at)
                if found.state.tail or found.slid_over:
                    conversations.drop_tail(db, conversation, branch, found.stored)
                if found.command and action not in _ACTIONS_THAT_LEAVE_A_COMMAND:
                    conversations.set_command(db, conversation, None)
            else:
                forked_from = found.conversation if found else None
                conversation = conversations.begin(db, branch, forked_from, group, state.at)
                number = 1

            _add_new_messages(db, branch, found, conversation, state.at)
            preamble_key = _put_preamble(db, branch, found)
            view_key = self._put_view(db, branch, found, state)
            insert(
                db,
                "requests",
                conversation=conversation,
                number=number,
                node=node,
                position=len(branch.nodes),
                at=state.at,
                preamble=preamble_key,
                view=view_key,
                state=conversion.pack_state(state),
                action=action,
                reason=reason,
                place=tree.pack_place(branch.place),
                trail=None if node == branch.trails[-1] else branch.trails[-1],
                persona=branch.persona,
                ending=branch.ending(len(branch.nodes)),
                label=label,
                later_session=None if branch.session == group.session else branch.session,
                model=conversations.model_of(branch.history),
            )
            slid_over = found.slid_over if found else 0
            return Entry(conversation, number, node, state, view_key, preamble_key, group=group, slid_over=slid_over)

        return self.database.transact(branch.key, write)

    def amend(self, branch: Branch, entry: Entry, state: State, action: str, reason: str | None) -> Entry:
        """Gives a stored request another view, after the provider has refused its first."""
        packed_state = conversion.pack_state(state)
        with self.database.write(lock=branch.key) as db:
            view_key = self._views.put(db, branch.key, state.view)
            updated = db.execute(
                "UPDATE requests SET view = ?, state = ?, action = ?, reason = ? WHERE conversation = ? AND number = ?",
                [view_key, packed_state, action, reason, entry.conversation, entry.number],
            )
            if not updated.rowcount:
                raise StoreError("the conversation has been erased")
            if entry.view_key:  # erasing would never find a view that no request names
                views.release(db, [entry.view_key])
        return replace(entry, state=state, view_key=view_key)

    def finish(
        self,
        branch: Branch,
        entry: Entry,
        answers: Sequence[tree.Messages],
        figures: Figures | None,
        rounds: Attachment | None,
        at: float,
        record: responses.Record | None = None,
        course: Course | None = None,
    ) -> None:
        """Stores the model's answers, the request's figures, and the state as the provider's count corrected it.

        `record` is given if the provider has stored the response too.
        """
        conversation = entry.conversation
        packed_state = conversion.pack_state(entry.state)
        packed_course = request_events.pack(course)
        answer_key = echoes.answer_key(branch, *answers[0][0]) if answers and answers[0] else None
        if record and branch.place.skipped:  # its path holds messages that the client has dropped
            record = record._replace(is_rebuildable=False)

        def write(db: Connection) -> None:
            if not presumed(db, _HAS_REQUEST, [conversation, entry.number], (1,)):  # erased in the meantime
                return
            db.execute(
                f"UPDATE requests SET state = ?, {_SET_FIGURES}, answer = ?, course = ?"
                " WHERE conversation = ? AND number = ?",
                [packed_state, *(figures or _NO_FIGURES), answer_key, packed_course, conversation, entry.number],
            )
            if rounds:
                attachments.put(db, conversation, rounds)

            start = len(branch.nodes)
            for choice, answer in enumerate(answers):
                end = tree.add(db, branch, conversation, start, answer, at)
                if choice == 0:
                    conversations.move_head(db, conversation, entry.node, end, branch.position(start) + len(answer))
            if record:
                place = responses.AnswerPlace(conversation, entry.preamble_key, branch.nodes[-1], start)
                first = responses.Answer(branch.history.api, answers[0] if answers else [])
                self.responses.put(db, record, place, first, at)

        self.database.transact(branch.key, write)

    def leave_unanswered(self, branch: Branch, entry: Entry, course: Course | None) -> None:
        """Stores why a request has neither an answer nor figures."""
        self.database.transact(branch.key, lambda db: request_events.put(db, entry.conversation, entry.number, course))

    def attach(self, branch: Branch, entry: Entry, attachment: Attachment) -> None:
        with self.database.write(lock=branch.key) as db:
            attachments.put(db, entry.conversation, attachment)

    def queue(self, conversation: str, command: Command) -> None:
        """Leaves a command for the conversation's next request to carry out."""
        with self.database.write() as db:
            conversations.set_command(db, conversation, command)

    def charge(self, entry: Entry, call: SideCall) -> None:
        """Books a side call on the request that set it off."""
        with self.database.write() as db:
            request_events.charge(db, entry.conversation, entry.number, call)

    def _put_view(self, db: Connection, branch: Branch, found: Entry | None, state: State) -> bytes | None:
        """Stores the state's view unless it is the last request's, and returns its key."""
        if found is None or found.view_key is None or found.state.view is not state.view:
            return self._views.put(db, branch.key, state.view)
        # Forgetting may have replaced the view since this request read it.
        if not blobs.has(db, found.view_key):
            return self._views.put(db, branch.key, state.view)
        return found.view_key


def _continues(node: bytes, found: Entry, tip: bytes) -> bool:
    """Tells whether a request that ends at `node` belongs to the conversation that was found, or is a fork of it."""
    extends_the_tip = found.is_tip and found.node == tip
    is_a_retry = node in (found.node, tip)
    return extends_the_tip or is_a_retry


def _add_new_messages(db: Connection, branch: Branch, found: Entry | None, conversation: str, at: float) -> None:
    known = found.stored if found else 0
    if branch.place.skipped:  # a gap is always between two stored messages
        known = max(known, branch.place.pinned + 1)
    messages = branch.history.messages[known:]
    info = branch.history.info[known:]
    added = list(zip(messages, info, strict=True))
    tree.add(db, branch, conversation, known, added, at)


def _put_preamble(db: Connection, branch: Branch, found: Entry | None) -> bytes:
    """Stores the request's preamble unless it is the last request's, and returns its key."""
    key = branch.preamble_key
    if found is None or found.preamble_key != key:
        raw = preamble_json(branch.history.body)
        blobs.put(db, [(key, raw)])
    return key
