"""The signs of how an agent's work is going, which are all that a proxy can see of the quality of answers.

They are read from the client's own history, so they mean the same whether or not it was rewritten.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tierwise_core.agents.actions import Action
from tierwise_core.agents.records import Record, record_of
from tierwise_core.common import transcript
from tierwise_core.common.tool_roles import Vocabulary
from tierwise_core.common.transcript import Step
from tierwise_core.conversation.history import History

# These bound the work, whatever the length of the history or the number of calls in an answer.
_LOOK_BACK = 1000  # messages in which an earlier read is looked for
_MOST_MENTIONS = 20  # steps among those that name the file
_MOST_READS = 30  # of one request

_UNESCAPED = re.compile(r"[\w.-]+", re.ASCII)  # what every JSON writer leaves as it is


class Signs(NamedTuple):
    """What the messages show that a request has added."""

    user_turns: int = 0  # 1 if the user has spoken
    repeated_reads: int = 0  # of what the model had read before, and has not changed since
    failed_calls: int = 0


def signs_of(history: History, known: int, vocabulary: Vocabulary) -> Signs:
    """Reads the steps that the model has yet to answer, but for those within the first `known` messages."""
    if known >= len(history):
        return Signs()
    if history.opening_end == len(history):
        return Signs(user_turns=1)

    steps = transcript.steps(history.info, history.newest_start, len(history))
    records = {step: record_of(history, step, vocabulary) for step in steps if step.end > known}
    calls = [(step, action) for step, record in records.items() for action in record.actions]
    reads = [(step, action) for step, action in calls if _has_read(action)]
    repeats = [_is_repeat(history, step, action, vocabulary) for step, action in reads[:_MOST_READS]]
    return Signs(
        user_turns=int(any(map(_is_users, records.values()))),
        repeated_reads=sum(repeats),
        failed_calls=sum(action.ending.failed for _, action in calls),
    )


def _is_users(record: Record) -> bool:
    return record.typed_tokens > 0 or (not record.actions and "media" in record.words)


def _has_read(action: Action) -> bool:
    return action.role == "read" and bool(action.paths) and not action.ending.failed


def _is_repeat(history: History, step: Step, read: Action, vocabulary: Vocabulary) -> bool:
    path = read.paths[0]
    for earlier in islice(_steps_naming(history, path, step.start), _MOST_MENTIONS):
        for action in reversed(record_of(history, earlier, vocabulary).actions):
            if not any(_are_same_file(path, other) for other in action.paths):
                continue
            if action.changes_files:
                return False
            is_same = action.call_hash == read.call_hash or action.output_hash == read.output_hash
            if is_same and _has_read(action):
                return True
    return False


def _steps_naming(history: History, path: str, end: int) -> Iterator[Step]:
    """Yields the answers before `end` that may name a file, the newest first. Searching their bytes spares parsing."""
    name = max(_UNESCAPED.findall(path.rpartition("/")[2]), key=len, default="").encode()
    start = max(history.compaction_start, end - _LOOK_BACK)
    for index in reversed(range(start, end)):
        if history.info[index].role == "assistant" and name in bytes(history.messages[index]):
            yield next(transcript.steps(history.info, index, end))


def _are_same_file(path: str, other: str) -> bool:
    """Agents name a file now by its whole path, and now from their working folder."""
    shorter, longer = sorted((path.removeprefix("./"), other.removeprefix("./")), key=len)
    return f"/{longer}".endswith(f"/{shorter}")
