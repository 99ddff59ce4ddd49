"""The show_context tool, which lists the messages with their sizes, tiers and previews."""

import math
from itertools import groupby

from tierwise_core.common.exact_json import printable
from tierwise_core.common.transcript import Call, Thinking, message_id, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View
from tierwise_core.recall.arguments import span
from tierwise_core.tiers.excerpts import start_of
from tierwise_core.tiers.ladder import LADDER

_TOKENS_PER_ROW = 45
_TOKENS_PER_TOTAL = 10
_FEWEST_ROWS = 3
_FIRST_LINES = 15  # of a list of tiers that is too long to show whole
_LAST_LINES = 14
_PART_CHARS = 200
_PREVIEW_CHARS = 80


def tiers(history: History, view: View) -> list[str]:
    """Returns a line of totals, and then a line for each run of messages in one tier."""
    received = history.tokens()
    shown = view.tokens(history)
    lines = [f"{len(history)} messages of {received:,} tokens, shown in {shown:,}."]
    start = 0
    for tier, run in groupby(range(len(history)), view.tier_at):
        length = len(list(run))
        end = start + length
        ids = span_id(start, end)
        tokens = history.tokens(start, end)
        name = LADDER[tier].name
        lines.append(f"{ids}: {length} of {tokens:,} tokens, tier {tier} ({name})")
        start = end
    if len(lines) > _FIRST_LINES + 1 + _LAST_LINES:
        lines[_FIRST_LINES:-_LAST_LINES] = ["…"]
    return lines


def show(history: History, view: View, cap: int, id: str = "") -> str:
    """Lists the messages in about half of `cap` tokens. If there are too many for that, each row stands for several."""
    indexes = range(len(history))
    if id:
        indexes = span(id, len(history))
    totals = tiers(history, view)
    room = cap // 2 - _TOKENS_PER_TOTAL * len(totals)
    most_rows = max(_FEWEST_ROWS, room // _TOKENS_PER_ROW)
    per_row = math.ceil(len(indexes) / most_rows)

    lines = [*totals, "", "id | tokens | tier | preview"]
    for first in range(0, len(indexes), per_row):
        group = indexes[first : first + per_row]
        lines.append(_row(history, view, group))
    if per_row > 1:
        lines.append("Give a range as id to see its messages one by one.")
    return printable("\n".join(lines))


def _row(history: History, view: View, group: range) -> str:
    shown = _most_telling(history, group)
    speaker: str = history.info[shown].role
    if len(group) > 1:
        speaker = f"{message_id(shown)} {speaker}"
    ids = span_id(group.start, group.stop)
    tokens = history.tokens(group.start, group.stop)
    tier = view.tier_at(shown)
    preview = _preview(history, shown)
    return f"{ids} | {tokens} | {tier} | {speaker}: {preview}"


def _most_telling(history: History, group: range) -> int:
    """Picks the message that stands for a group: the user's first, or else the first of all."""
    for index in group:
        if history.info[index].role == "user":
            return index
    return group[0]


def _preview(history: History, index: int) -> str:
    texts = []
    for part in history.parts(index):
        if isinstance(part, Thinking):
            continue
        if isinstance(part, Call):
            texts.append(part.name)
        texts.append(part.text[:_PART_CHARS])
    return start_of(" ".join(texts), _PREVIEW_CHARS)
