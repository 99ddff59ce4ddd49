"""All that the planner knows beyond the history, the last state and the policy. It is plain data, loaded beforehand."""

from dataclasses import dataclass
from typing import NamedTuple

from tierwise_core.apis.refusals import Refusal
from tierwise_core.common.lessons import Remedy
from tierwise_core.common.transcript import Command
from tierwise_core.conversation.view import Summary
from tierwise_core.memory.notes import MemoryMatches, Remembered
from tierwise_core.planner.decision import Decision
from tierwise_core.recall.passages import Matches
from tierwise_core.steering.notes_files import NotesFile
from tierwise_core.steering.rounds import Rounds


class StoredRounds(NamedTuple):
    """Hidden rounds that led to an answer, which the client may have sent back."""

    position: int  # where that answer would stand in the history
    key: bytes
    rounds: Rounds


class Retry(NamedTuple):
    """A decision that the provider has refused, and what to try instead."""

    decision: Decision
    remedy: Remedy
    refusal: Refusal
    tokens_in_rounds: int = 0  # of this request's hidden rounds so far


@dataclass(frozen=True)
class Inputs:
    now: float
    diverged: bool = False  # the client has changed something that it had sent before, and not by habit
    rounds: tuple[StoredRounds, ...] = ()
    queued_command: Command | None = None  # from the admin route

    notes_files: tuple[NotesFile, ...] = ()
    memory: Remembered | None = None

    # These are dear, so they are loaded only when `needs` asks for them.
    summary: Summary | None = None  # the newest finished one
    summary_trouble: str | None = None  # why a command got none
    matches: Matches | None = None  # for the newest message, in the whole history
    memory_matches: MemoryMatches | None = None

    append_only: bool = False  # the last view goes out with the new messages whole, whatever their size
    failed: bool = False  # that is because planning or the store has failed
    retry: Retry | None = None

    @property
    def has_notes(self) -> bool:
        return bool(self.notes_files or self.memory)


class Needs(NamedTuple):
    """What must be done before `advance` is called."""

    rewrite: bool = False  # one will be tried, so load the newest summary, and use a thread
    summary_until: int | None = None  # a command asks for a new summary of the messages before this one
    search: bool = False
