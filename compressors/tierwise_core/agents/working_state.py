"""The working state: what a rewrite keeps whole, whatever its age, because the agent still works from it.

Claims are granted in the order of `demands`, so when the room runs out, those at its end give way first.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tierwise_core.agents import files, job, lookups
from tierwise_core.agents.claims import Claim, Key
from tierwise_core.agents.timeline import Dated
from tierwise_core.conversation.history import History

Topic = Literal[
    "words", "todos", "plan", "offers", "instructions", "failures", "reports", "files", "results", "changed"
]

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


class Demand(NamedTuple):
    """Claims of one topic. Each run is granted up to its first claim that doesn't fit."""

    topic: Topic
    runs: Iterable[Sequence[Claim]]
    of_total: float = 1.0  # the most that they may take, as a share of the whole room
    of_files: float | None = None  # or as a multiple of the room for files

    def most(self, room: Room) -> int:
        return int(room.total * self.of_total if self.of_files is None else room.files * self.of_files)


def working_state(history: History, timeline: Sequence[Dated], room: Room) -> WorkingState:
    """Chooses the parts that stay whole, the most needed first, until the room is full."""
    granting = _Granting(range(history.opening_end, history.newest_start), room.total)
    for demand in demands(history, timeline, with_files=room.files != 0):
        granting.in_runs(demand.runs, demand.most(room))
    return granting.state


def demands(history: History, timeline: Sequence[Dated], with_files: bool = True) -> Iterator[Demand]:
    """Yields all that is live, the most needed first."""
    yield Demand("words", _singly(job.task_in_hand(timeline)))
    yield Demand("words", _singly(job.users_words(timeline)), of_total=_USERS_WORDS_SHARE)
    yield Demand("todos", _singly(job.todos(timeline)))
    yield Demand("plan", _singly(job.plan(timeline)))
    yield Demand("offers", _singly(job.offers(timeline)))
    yield Demand("instructions", _singly(job.instructions(timeline)))
    yield Demand("failures", _singly(job.failures(timeline)))
    yield Demand("words", _singly(job.pastes(timeline)))
    yield Demand("reports", _singly(job.reports(timeline)))
    if not with_files:
        return

    touched = files.files_of(timeline)
    yield Demand("files", map(files.read_again, touched))
    yield Demand("results", _singly(lookups.fetched_again(timeline)))
    yield Demand("files", [files.in_hand(touched)], of_files=FILE_IN_HAND)
    yield Demand("files", _in_play(timeline, touched), of_files=1)
    yield Demand("files", files.yet_to_edit(timeline, touched), of_files=NAMED_FILES)
    yield Demand("files", [files.lately_written(touched)], of_files=WRITTEN_TEXT)
    yield Demand("results", _singly(lookups.still_quoted(history, timeline)), of_files=_QUOTED_RESULTS)


def _singly(claims: Iterable[Claim]) -> list[list[Claim]]:
    return [[claim] for claim in claims]


def _in_play(timeline: Sequence[Dated], touched: Sequence[files.File]) -> Iterator[list[Claim]]:
    yield from map(files.just_read, touched)
    yield from map(files.being_edited, touched)
    yield from _singly(lookups.just_fetched(timeline))


class _Granting:
    def __init__(self, span: range, room: int) -> None:
        """Only the steps within `span` are ever shortened, so claims on others are free."""
        self.state = WorkingState()
        self._span = span
        self._room = room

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
