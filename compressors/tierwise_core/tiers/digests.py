"""Tiers 6 and 7: steps collapsed into a log of what was said and what was called, with the ending where it is known.

A digest goes in a user message and reads as a report, because models imitate what looks like their own turns. So
it holds none of a tool's output but one quoted line of a failure.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import groupby
from typing import NamedTuple

from tierwise_core.agents import edits, words
from tierwise_core.agents.actions import Action, first_line
from tierwise_core.agents.calls import exchanges
from tierwise_core.agents.claims import Key
from tierwise_core.agents.endings import REFUSED
from tierwise_core.agents.envelopes import bare
from tierwise_core.agents.records import Record
from tierwise_core.agents.text_calls import call_in
from tierwise_core.common.exact_json import object_in
from tierwise_core.common.transcript import Media, Opaque, Step, Text, message_id, strings
from tierwise_core.conversation.history import History
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.ladder import BRIEF_DIGEST, LADDER
from tierwise_core.tiers.placeholders import Placeholder

HEADING = "log of earlier steps"
_ERROR_CHARS = 100
_LINE_CHARS = 300
_SHORT_FOLDER_CHARS = 12
_BACKTICKS = re.compile("`{3,}")
_SPEAKERS = {
    "typed": "the user said",
    "paste": "the user said",
    "plan": "the user said",
    "skill": "instructions were loaded",
    "report": "a sub-agent reported",
}


class Line(NamedTuple):
    id: str
    text: str
    paths: tuple[str, ...] = ()  # that it names


class Paths:
    """Shortens a path to its file's name once it has been written in full, unless another file has that name."""

    def __init__(self) -> None:
        self._written: dict[str, set[str]] = {}

    def shortened(self, line: Line) -> str:
        heading, newline, rest = line.text.partition("\n")
        for path in line.paths:
            folder, _, name = path.rpartition("/")
            namesakes = self._written.setdefault(name, set())
            if namesakes == {path} and len(folder) > _SHORT_FOLDER_CHARS:
                heading = heading.replace(f" {path}", f" …/{name}")
            elif path in heading:
                namesakes.add(path)
        return heading + newline + rest


def step_lines(
    history: History,
    step: Step,
    record: Record,
    prose_chars: int,
    readable: bool,
    kept: Set[Key] = frozenset(),
) -> list[Line]:
    """Logs one step. Each text in it keeps up to `prose_chars` characters."""
    own = _prose_lines(history, step.start, record, prose_chars, readable)
    later = []
    for index in range(step.start + 1, step.end):
        later += _prose_lines(history, index, record, prose_chars, readable)
    return [*own, *_action_lines(history, step, record.actions, kept), *later]


def joined(lines: Iterable[Line], paths: Paths | None = None) -> list[str]:
    """Writes lines out. Neighbours that say the same, such as edits of one file, share a line."""
    paths = paths or Paths()
    written = []
    for _, group in groupby(lines, lambda line: line.text):
        run = list(group)
        ids = " ".join(dict.fromkeys(line.id for line in run))
        written.append(f"{ids} {paths.shortened(run[0])}")
    return written


def changed_files(records: Iterable[Record]) -> list[str]:
    """Lists the files that these steps changed, by folder."""
    paths = {path for record in records for action in record.actions if action.changes_files for path in action.paths}
    folders: dict[str, list[str]] = {}
    for path in sorted(paths):
        folder, slash, name = path.rpartition("/")
        folders.setdefault(folder + slash, []).append(name)

    lines = []
    for folder, names in folders.items():
        start = f"You changed, in {folder}: " if folder else "You changed: "
        lines.append(start + names[0])
        for name in names[1:]:
            if len(lines[-1]) + len(name) > _LINE_CHARS:
                lines.append(start + name)
            else:
                lines[-1] += f", {name}"
    return lines


def _prose_lines(history: History, index: int, record: Record, chars: int, readable: bool) -> list[Line]:
    name = message_id(index)
    message = history.info[index]
    lines = []
    for part in history.parts(index):
        if isinstance(part, Media | Opaque):
            lines.append(Line(name, f"held {part.kind}"))
        elif isinstance(part, Text) and part.text.strip() and chars:
            if message.role == "assistant":
                said = call_in(part.text).prose if record.actions and message.acts_in_text else part.text
                lines += _said(name, "you said", said, chars if record.is_answer else 3 * chars, readable)
            elif (kind := words.kind_of(part.text)) in ("typed", "paste", "plan"):
                lines += _said(name, _SPEAKERS[kind], part.text, 2 * chars, readable)
            elif kind in _SPEAKERS:
                lines.append(Line(name, f"{_SPEAKERS[kind]}; left out here"))
    return lines


def _said(name: str, speaker: str, text: str, chars: int, readable: bool) -> list[Line]:
    text = text.strip()
    if chars <= LADDER[BRIEF_DIGEST].prose_chars and len(text) > chars:
        return [Line(name, f"{speaker}: {_first_and_last_line(text, chars)}")]
    short = excerpts.head_and_tail(text, chars, Placeholder(name, readable))
    if not short:
        return []
    if "\n" not in short:
        return [Line(name, f"{speaker}: {short}")]
    return [Line(name, f"{speaker}:\n{_fenced(short)}")]


def _first_and_last_line(text: str, chars: int) -> str:
    """An answer opens with its finding, and ends in what comes next."""
    lines = [line for line in text.split("\n") if any(map(str.isalpha, line))] or [text]
    first = first_line(lines[0], chars // 2).removesuffix("…")
    last = first_line(lines[-1], chars // 3) if len(lines) > 1 else ""
    return f"{first} […] {last}".rstrip()


def _action_lines(history: History, step: Step, actions: Sequence[Action], kept: Set[Key]) -> Iterator[Line]:
    name = message_id(step.start)
    needs_originals = kept or any(action.ending.failed for action in actions)
    originals = exchanges(history, step) if needs_originals else []
    for number, action in enumerate(actions):
        if action.written_tokens and ("written", action.id) in kept:
            for path, text in edits.written(originals[number].arguments, action.paths):
                yield Line(name, f"{action.name} {path}, where you wrote:\n{_fenced(text)}", (path,))
            continue
        text = f"{action.name} {action.subject}".rstrip()
        if action.ending.text:
            text += f" → {action.ending.text}"
        if action.ending.failed and action.ending != REFUSED:
            text += _quoted_error(originals[number].result or "")
        elif action.check_failed:
            text += ", with errors in its output"
        yield Line(name, text, action.paths)


def _fenced(text: str) -> str:
    """Sets a text between fences that it doesn't hold itself, so that none of it can pass for a line of ours."""
    longest = max(_BACKTICKS.findall(text), key=len, default="``")
    fence = f"{longest}`"
    return f"{fence}\n{text}\n{fence}"


def _quoted_error(result: str) -> str:
    """Quotes the line of a failure's output that says most."""
    output = bare(result)
    if output.startswith("{"):
        output = "\n".join(strings(object_in(output))) or output
    lines = [line for line in output.split("\n") if any(map(str.isalpha, line)) and not excerpts.is_frame(line)]
    if not lines:
        return ""
    telling = excerpts.error_lines("\n".join(lines), 1) or lines[-1:]
    return ": " + json.dumps(first_line(telling[0], _ERROR_CHARS), ensure_ascii=False)
