"""Places a history from which the client has dropped older messages, perhaps behind a few that it pins.

What is left is a stretch of a stored path, so only the new messages need nodes. The place is for filing alone: the
model is sent nothing that the request doesn't hold.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tierwise.archive.databases.database import Connection
from tierwise.archive.filing import echoes, lookalikes
from tierwise.archive.filing.echoes import Echoes
from tierwise.archive.filing.lookups import Row
from tierwise.archive.tables import tree
from tierwise.archive.tables.tree import Branch, Step
from tierwise_core.common.format2 import Place
from tierwise_core.conversation.history import History

_NOTES = (0, 1)  # messages that the last request may have ended with, and that are not sent again


class Slide(NamedTuple):
    """A stored request, and where the history that has slid on from it lies."""

    row: Row
    place: Place
    stored: int  # messages of that history that the tree has


def find(db: Connection, branch: Branch, sent_back: Echoes, answered: Sequence[Row]) -> Slide | None:
    """Looks among `answered`, as `finding.answered` returns them, for a request that the branch has slid on from."""
    history = branch.history
    key, echo = next(iter(sent_back.items()))
    ending = branch.ending(echo)
    longer = [row for row in answered if row.position > echo]
    likely = [row for row in longer if row.ending == ending] or [row for row in longer if row.answer_key == key]
    family = lookalikes.whose(db, branch, likely)
    if not family:
        return None

    row = max(family, key=lambda row: (lookalikes.is_own(branch, row), row.answer_key == key))
    path = tree.path(db, row.node, row.place)[::-1]
    if len(path) != row.position:  # it has just been erased
        return None
    pinned = _matching(history, 0, path[: row.place.pinned] if row.place.skipped else path)
    for notes in _NOTES:
        start = pinned + row.position - notes - echo
        if start <= pinned or start < row.place.pinned:
            continue
        stored = pinned + _matching(history, pinned, path[start:])
        if stored > pinned and _is_no_accident(history, range(pinned, stored), echo, row.answer_key == key):
            last_pinned = path[pinned - 1].node if pinned else b""
            skipped = path[start].position - 1 - pinned
            return Slide(row, Place(row.place.root, pinned, skipped, last_pinned, path[start].parent), stored)
    return None


def _matching(history: History, start: int, path: Sequence[Step]) -> int:
    """Counts the messages from `start` on that are those of a path."""
    count = 0
    for info, step in zip(history.info[start:], path, strict=False):
        if not step.holds(info):
            break
        count += 1
    return count


def _is_no_accident(history: History, matching: range, echo: int, is_its_answer: bool) -> bool:
    """Whether these matching messages are more than two conversations could share by chance."""
    if matching.stop < echo:  # the client changes its tail too
        return is_its_answer and echoes.is_telling(history, echo)
    return is_its_answer or history.tokens(matching.start, matching.stop) >= echoes.TELLING_TOKENS
