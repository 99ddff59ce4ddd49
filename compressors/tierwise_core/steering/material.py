"""What a summariser reads: the original messages, and never our digests of them.

Every step is there. If they don't all fit whole, the longest results and arguments lose their middles first, and
only then does anyone's prose.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tierwise_core.agents.calls import exchanges
from tierwise_core.agents.records import Record, records_of
from tierwise_core.common.counting import CHARS_PER_TOKEN
from tierwise_core.common.exact_json import printable
from tierwise_core.common.tool_roles import Vocabulary
from tierwise_core.common.transcript import Step, Text, message_id, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Summary
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.lean import lean
from tierwise_core.tiers.placeholders import Placeholder

_LEAST_TOKENS = 1000
_INSTRUCTION_CHARS = 4000
_LABEL_CHARS = 20
_SHORTEST_CHARS = 120  # to which a text is cut; of a tool's text, less than this is left out
_TELLING_CHARS = 240  # with less of each result, a summariser would know no more than the digest
_PROSE_FACTOR = 10  # prose may be this many times as long as a tool's text


class Room(NamedTuple):
    """Tokens of material."""

    usual: int
    most: int  # rather than leave out a step or its result


class _Entry(NamedTuple):
    position: int
    label: str
    text: str
    is_prose: bool = False

    def limit(self, chars: int) -> int:
        if self.is_prose:
            return max(_SHORTEST_CHARS, chars * _PROSE_FACTOR)
        return chars if chars >= _SHORTEST_CHARS else 0

    def size(self, chars: int) -> int:
        return len(self.label) + _LABEL_CHARS + min(len(self.text), self.limit(chars))


def room_for(budget: int, window: int, is_asked: bool) -> Room:
    """A user who asks for a summary may want any detail, so then the material may be as large as the view was."""
    most = min(max(_LEAST_TOKENS, budget), window // 2)
    return Room(most if is_asked else min(most, max(_LEAST_TOKENS, budget // 6)), most)


def material(
    history: History,
    vocabulary: Vocabulary,
    span: range,
    earlier: Summary | None,
    instructions: str,
    room: Room,
) -> str:
    entries: list[_Entry] = []
    for step, record in records_of(history, vocabulary).items():
        if step.start in span and step.role != "system":
            entries += _entries(history, step, record)
    sections = {
        "opening_request": excerpts.start_of(_opening(history), room.usual // 3),
        "earlier_summary": earlier.text if earlier else "",
        "record": "\n".join(_fitted(entries, room)),
    }
    tagged = [f"<{name}>\n{text}\n</{name}>" for name, text in sections.items() if text]
    request = "Write the summary."
    if instructions:
        request += f" The user asks of it: {instructions[:_INSTRUCTION_CHARS]}"
    return printable("\n".join([*tagged, request]))


def _opening(history: History) -> str:
    """Clients put their own notes before the user's words, so the request is the opening's last text."""
    text = ""
    for index in range(history.compaction_start, history.opening_end):
        for part in history.parts(index):
            if isinstance(part, Text):
                text = part.text
    return text


def _entries(history: History, step: Step, record: Record) -> Iterator[_Entry]:
    for index in range(step.start, step.end):
        speaker = "assistant" if history.info[index].role == "assistant" else "user"
        for part in history.parts(index):
            if isinstance(part, Text) and part.text.strip():
                yield _Entry(index, f"{speaker}:", part.text, is_prose=True)
    for exchange, action in zip(exchanges(history, step), record.actions, strict=True):
        label = f"call of {action.name} {action.subject}"
        if action.ending.text:
            label += f" → {action.ending.text}"
        says_more = len(exchange.call_text) > len(action.subject) + _SHORTEST_CHARS
        yield _Entry(step.start, label, exchange.call_text if says_more else "")
        if exchange.result:
            placeholder = Placeholder(message_id(exchange.result_index), readable=False)
            yield _Entry(exchange.result_index, "its output:", lean(exchange.result, action, placeholder))


def _fitted(entries: Sequence[_Entry], room: Room) -> list[str]:
    lines = []
    first = _first_that_fits(entries, int(room.most * CHARS_PER_TOKEN))
    if first:
        lines.append(f"({span_id(entries[0].position, entries[first].position)} are left out, for lack of room)")
    entries = entries[first:]
    usual_chars = _longest_text(entries, int(room.usual * CHARS_PER_TOKEN))
    most_chars = _longest_text(entries, int(room.most * CHARS_PER_TOKEN))
    chars = max(usual_chars, min(most_chars, _TELLING_CHARS))
    for entry in entries:
        name = message_id(entry.position)
        limit = entry.limit(chars)
        text = entry.text if limit or len(entry.text) < _SHORTEST_CHARS else ""
        short = excerpts.head_and_tail(text, max(limit, _SHORTEST_CHARS), Placeholder(name, readable=False))
        if short or entry.label != "its output:":
            lines.append(f"{name} {entry.label} {short}".rstrip())
    return lines


def _first_that_fits(entries: Sequence[_Entry], room: int) -> int:
    for number in reversed(range(len(entries))):
        room -= entries[number].size(0)
        if room < 0:
            return min(number + 1, len(entries) - 1)
    return 0


def _longest_text(entries: Sequence[_Entry], room: int) -> int:
    """Finds the most characters that each tool's text may keep."""

    def total(chars: int) -> int:
        return sum(entry.size(chars) for entry in entries)

    return bisect_right(range(1, room + 1), room, key=total)
