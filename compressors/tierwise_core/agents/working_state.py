"""The working state: what a rewrite keeps whole, whatever its age, because the agent still works from it.

Claims are granted in the order of `working_state`, so when the room runs out, those at its end give way first.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tierwise_core.agents import files, job, lookups
from tierwise_core.agents.claims import Claim, Key
from tierwise_core.agents.timeline import Dated
from tierwise_core.conversation.history import History

_USERS_WORDS_SHARE = 0.4  # of the room, so that a long chat leaves some for the rest
# Ceilings, as multiples of the room for files.
FILE_IN_HAND = 2.5
NAMED_FILES = 2.5
WRITTEN_TEXT = 0.55
_QUOTED_RESULTS = 0.5


class Room(NamedTuple):
    """Tokens."""

    total: int
    files: int  # of those, for the files and the results in play


@dataclass
class WorkingState:
    kept: dict[int, set[Key]] = field(default_factory=dict)  # by the start of each step
    lasting: set[int] = field(default_factory=set)  # the steps that hold more than passing claims
    tokens: int = 0

    def has(self, claim: Claim) -> bool:
        keys = self.kept.get(claim.start, set())
        return keys.issuperset(claim.keys)

    def add(self, claim: Claim) -> None:
        keys = self.kept.setdefault(claim.start, set())
        keys.update(claim.keys)
        self.tokens += claim.tokens


def working_state(history: History, timeline: Sequence[Dated], room: Room) -> WorkingState:
    """Chooses the parts that stay whole, the most needed first, until the room is full."""
    span = range(history.opening_end, history.newest_start)
    granting = _Granting(span, room.total)
    touched = files.files_of(timeline)

    granting.each(job.task_in_hand(timeline))
    granting.each(job.users_words(timeline), int(room.total * _USERS_WORDS_SHARE))
    granting.each(job.todos(timeline))
    granting.each(job.plan(timeline))
    granting.each(job.offers(timeline))
    granting.each(job.instructions(timeline))
    granting.each(job.failures(timeline))
    granting.each(job.pastes(timeline))
    granting.each(job.reports(timeline))
    if not room.files:
        return granting.state

    granting.in_runs(map(files.read_again, touched), room.total)
    granting.each(lookups.fetched_again(timeline))
    granting.in_runs([files.in_hand(touched)], int(room.files * FILE_IN_HAND))
    granting.in_runs(_in_play(timeline, touched), room.files)
    granting.in_runs(files.yet_to_edit(timeline, touched), int(room.files * NAMED_FILES))
    granting.in_runs([files.lately_written(touched)], int(room.files * WRITTEN_TEXT))
    granting.each(lookups.still_quoted(history, timeline), int(room.files * _QUOTED_RESULTS))
    return granting.state


def _in_play(timeline: Sequence[Dated], touched: Sequence[files.File]) -> Iterator[list[Claim]]:
    yield from map(files.just_read, touched)
    yield from map(files.being_edited, touched)
    for claim in lookups.just_fetched(timeline):
        yield [claim]


class _Granting:
    def __init__(self, span: range, room: int) -> None:
        """Only the steps within `span` are ever shortened, so claims on others are free."""
        self.state = WorkingState()
        self._span = span
        self._room = room

    def each(self, claims: Iterable[Claim], most: int | None = None) -> None:
        """Grants each claim that fits, up to `most` tokens."""
        if most is None:
            most = self._room
        runs = [[claim] for claim in claims]
        self.in_runs(runs, most)

    def in_runs(self, runs: Iterable[Sequence[Claim]], most: int) -> None:
        """Grants each run up to its first claim that doesn't fit, so that no copy of a file lacks its later edits."""
        limit = min(self._room, self.state.tokens + most)
        for run in runs:
            for claim in run:
                if not self._grant(claim, limit):
                    break

    def _grant(self, claim: Claim, limit: int) -> bool:
        state = self.state
        if claim.start not in self._span:
            return True
        if not state.has(claim):
            if state.tokens + claim.tokens > limit:
                return False
            state.add(claim)
        if not claim.is_passing:
            state.lasting.add(claim.start)
        return True
