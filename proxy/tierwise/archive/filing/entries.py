"""The state that a request takes over from the stored one that it goes on from. `finding.py` says which that is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from tierwise.archive.databases.database import Connection
from tierwise.archive.filing import echoes, finding, lookalikes, windows
from tierwise.archive.filing.echoes import Echoes
from tierwise.archive.filing.finding import Match
from tierwise.archive.filing.lookups import Row
from tierwise.archive.filing.windows import Slide
from tierwise.archive.tables import attachments, blobs, conversion, views
from tierwise.archive.tables.attachments import Attachment
from tierwise.archive.tables.holdout_groups import UNDRAWN, Group
from tierwise.archive.tables.tree import Branch
from tierwise_core.common.format2 import Place
from tierwise_core.common.transcript import Command
from tierwise_core.conversation import tails
from tierwise_core.conversation.state import State
from tierwise_core.conversation.tails import Overlap


@dataclass(frozen=True)
class Entry:
    """A stored request, and the state that it left."""

    conversation: str
    number: int
    node: bytes
    state: State
    view_key: bytes | None  # None if there is no view, or if it is not stored as it stands
    preamble_key: bytes
    is_tip: bool = True  # whether its conversation can go on from it
    breaks_habit: bool = False  # the client has changed its tail, and didn't the last time
    echo: int | None = None  # the index of its answer in the history that found it, if not just after its own
    attached: Sequence[Attachment] = ()
    command: Command | None = None  # for the next request to carry out
    damage: str | None = None  # why its state can't be read, and is a blank one
    group: Group = UNDRAWN  # its conversation's
    is_look_alike: bool = False  # the history that found it has only opened alike, and is no true fork
    slid_over: int = 0  # messages of a sliding window that the tree has, though the state knows nothing of them

    @property
    def stored(self) -> int:
        """How many messages of the history that found it are in the tree."""
        return max(self.state.length, self.slid_over)


def find(db: Connection, cache: views.Cache, branch: Branch) -> Entry | None:
    """Returns the entry that a branch goes on from, and moves the branch to its place in the tree."""
    whole = finding.repeated(db, branch)
    if whole and (entry := _past_look_alike(db, cache, branch, whole)):
        return entry
    sent_back = echoes.last_few(branch, start=whole.position + 1 if whole else 1)
    if entry := _by_answers(db, cache, branch, whole, sent_back, finding.answered(db, branch, sent_back)):
        return entry
    if whole is None:
        lookalikes.claim_root(db, branch)  # planning looks for summaries at its nodes, and must not find a look-alike's
        return None

    branch.move(whole.place)
    entry = _entry(db, cache, whole)
    added = len(branch.nodes) - whole.position
    if not added:
        return entry
    if not entry.is_tip and lookalikes.only_opens_alike(branch, whole):
        entry = replace(entry, is_look_alike=True)
    # Where another request has gone on from the same answer, all after that answer may change again.
    return _with_tail(entry, 0 if entry.is_tip else added - 1)


def _past_look_alike(db: Connection, cache: views.Cache, branch: Branch, whole: Row) -> Entry | None:
    """Returns a likelier entry than `whole`, which may be another's if this client slides or changes its tail."""
    if lookalikes.is_beyond_doubt(branch, whole):
        return None
    sent_back = echoes.last_few(branch, start=1)
    likelier = lookalikes.likelier_than(db, branch, whole, finding.answered(db, branch, sent_back))
    entry = _by_answers(db, cache, branch, None, sent_back, likelier) if likelier else None
    if entry is None or entry.conversation not in {row.conversation for row in likelier}:
        return None
    shares_as_much = entry.stored >= min(whole.position, finding.last_asked(branch)) - 1  # but for its tail
    return entry if shares_as_much else None


def _by_answers(
    db: Connection, cache: views.Cache, branch: Branch, whole: Row | None, sent_back: Echoes, answered: Sequence[Row]
) -> Entry | None:
    """Looks for a later request than `whole`, from which the branch has slid on or whose tail it has changed."""
    if not sent_back:
        return None
    if slide := windows.find(db, branch, sent_back, answered):
        return _after_slide(db, cache, branch, slide, whole)
    if match := finding.with_other_tail(db, branch, whole, sent_back, answered):
        place = match.row.place
        branch.move(place if match.overlap.shared > place.pinned else Place(place.root))
        return _with_other_tail(db, cache, branch, match, whole)
    return None


def _entry(db: Connection, cache: views.Cache, row: Row) -> Entry:
    """Reads a stored request's state. If that is damaged, the entry has a blank one and says why."""
    try:
        view = cache.get(db, row.view_key)
        state = conversion.unpack_state(row.state, view)
        attached = attachments.at(db, [row.node]) if row.has_attachments else ()
    except (blobs.DamagedItem, msgspec.DecodeError, UnicodeError) as error:
        return _damaged_entry(row, error)

    command = None
    if row.command and row.is_tip:
        command = conversion.unpack_command(row.command)
    return Entry(
        conversation=row.conversation,
        number=row.number,
        node=row.node,
        # Later requests of the conversation may have kept this prefix in the provider's cache.
        state=msgspec.structs.replace(state, at=row.last_sent),
        view_key=row.view_key,
        preamble_key=row.preamble_key,
        is_tip=row.is_tip,
        attached=attached,
        command=command,
        group=row.group,
    )


def _with_other_tail(db: Connection, cache: views.Cache, branch: Branch, match: Match, whole: Row | None) -> Entry:
    """Returns a request's entry as if it had ended where the branch parts from it."""
    history = branch.history
    shared = match.overlap.shared
    entry = _entry(db, cache, match.row)
    earlier = _entry(db, cache, whole) if whole else None
    goes_on = entry.is_tip and finding.goes_on(branch, match, entry.state)
    view = tails.view_within(entry.state.view, match.overlap)

    # A branch whose last requests could not be stored went out under the earlier view, and must keep it.
    is_other_branch = match.echo is None and not goes_on
    earlier_view_serves = whole is not None and whole.position >= shared - 1
    if earlier and earlier_view_serves and (view is None or is_other_branch):
        if not goes_on:
            return _with_tail(earlier, tails.expected(history, match.row.position, shared))
        view = earlier.state.view

    state = tails.carried_over(history, entry.state, view, shared)
    if earlier:  # the provider may still have the entries that this earlier request left
        state = tails.with_entries_of(earlier.state, state)
    return replace(
        entry,
        state=state,
        view_key=entry.view_key if view is entry.state.view else None,
        is_tip=goes_on,
        breaks_habit=not entry.state.tail,
        is_look_alike=is_other_branch and whole is None and not entry.state.tail,
        echo=match.echo,
        attached=() if match.echo is None else entry.attached,
        command=entry.command if goes_on else None,
    )


def _after_slide(db: Connection, cache: views.Cache, branch: Branch, slide: Slide, whole: Row | None) -> Entry:
    """Returns a request's entry with the state of the pinned messages alone. The rest may tell of dropped ones."""
    row, place, stored = slide
    branch.move(place)
    state = State()
    if place.pinned:
        is_of_pinned = whole is not None and whole.node in branch.nodes[: place.pinned]
        match = Match(row, Overlap(place.pinned, set()), None)
        state = _with_other_tail(db, cache, branch, match, whole if is_of_pinned else None).state
    return Entry(
        conversation=row.conversation,
        number=row.number,
        node=row.node,
        state=state,
        view_key=None,
        preamble_key=row.preamble_key,
        is_tip=row.is_tip,
        breaks_habit=place.pinned > 0 and not row.place.skipped,
        command=conversion.unpack_command(row.command) if row.command and row.is_tip else None,
        group=row.group,
        slid_over=stored,
    )


def _with_tail(entry: Entry, tail: int) -> Entry:
    if entry.state.tail == tail:
        return entry
    return replace(entry, state=msgspec.structs.replace(entry.state, tail=tail))


def _damaged_entry(row: Row, error: Exception) -> Entry:
    return Entry(
        conversation=row.conversation,
        number=row.number,
        node=row.node,
        state=State(length=row.position),
        view_key=None,
        preamble_key=row.preamble_key,
        is_tip=row.is_tip,
        damage=f"the view of conversation {row.conversation} is damaged ({error})",
        group=row.group,
    )
