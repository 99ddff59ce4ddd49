"""Tiers 6 and 7: steps collapsed into a log of what was said and what was called, with the ending where it is known.

A digest goes in a user message and reads as a report, because models imitate what looks like their own turns. So
it holds none of a tool's output but one quoted line of a failure.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import filterfalse, groupby, takewhile
from operator import attrgetter
from typing import NamedTuple

from tierwise_core.agents import edits, shell, words
from tierwise_core.agents.actions import Action, first_line
from tierwise_core.agents.calls import Exchange, exchanges
from tierwise_core.agents.claims import Key
from tierwise_core.agents.endings import REFUSED
from tierwise_core.agents.envelopes import bare
from tierwise_core.agents.records import Record
from tierwise_core.agents.text_calls import call_in
from tierwise_core.common.exact_json import object_in
from tierwise_core.common.transcript import Media, MessageInfo, Opaque, Part, Step, Text, message_id, strings
from tierwise_core.conversation.history import History
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.ladder import BRIEF_DIGEST, LADDER
from tierwise_core.tiers.log_lines import Line
from tierwise_core.tiers.placeholders import Placeholder

HEADING = "log of earlier steps"
_ERROR_CHARS = 100
_LINE_CHARS = 300
_LEAD_IN = re.compile(r"#+ .*|\*\*[^*]+\*\*\s*|.*:\**\s*")  # a heading, or a line that ends in a colon
_EXCEPTION = re.compile(r"^Traceback \(most recent call last\):\n(?: .*\n)+(\S.*)", re.MULTILINE)
_ERROR_TAG = re.compile("</?tool_use_error>")
_BACKTICKS = re.compile("`{3,}")
_LEFT_OUT = {
    "skill": "instructions were loaded; left out here",
    "report": "a sub-agent reported; left out here",
}


def step_lines(
    history: History,
    step: Step,
    record: Record,
    prose_chars: int,
    readable: bool,
    kept: Set[Key] = frozenset(),
) -> list[Line]:
    """Logs one step. Each text in it keeps up to `prose_chars` characters."""
    prose = _Prose(history, record, prose_chars, readable)
    lines = list(prose.lines(step.start))
    lines += _action_lines(history, step, record.actions, kept)
    for index in range(step.start + 1, step.end):
        lines += prose.lines(index)
    return lines


def changed_files(records: Iterable[Record]) -> list[str]:
    """Lists the files that these steps changed, by folder."""
    paths: set[str] = set()
    for record in records:
        for action in record.actions:
            if action.changes_files:
                paths.update(action.paths)

    folders: dict[str, list[str]] = defaultdict(list)
    for path in sorted(paths):
        folder, slash, name = path.rpartition("/")
        folders[folder + slash].append(name)

    lines: list[str] = []
    for folder, names in folders.items():
        lines += _changed_in(folder, names)
    return lines


def _changed_in(folder: str, names: list[str]) -> Iterator[str]:
    start = "You changed: "
    if folder:
        start = f"You changed, in {folder}: "
    line = start + names[0]
    for name in names[1:]:
        if len(line) + len(name) > _LINE_CHARS:
            yield line
            line = start + name
        else:
            line += f", {name}"
    yield line


class _Prose(NamedTuple):
    """Logs what was said in a step."""

    history: History
    record: Record
    chars: int
    readable: bool

    def lines(self, index: int) -> Iterator[Line]:
        name = message_id(index)
        for part in self.history.parts(index):
            text = self._logged(index, part)
            if text:
                yield Line(name, text)

    def _logged(self, index: int, part: Part) -> str:
        if isinstance(part, Media | Opaque):
            return f"held {part.kind}"
        if not isinstance(part, Text):
            return ""
        if not self.chars or not part.text.strip():
            return ""
        message = self.history.info[index]
        placeholder = Placeholder(message_id(index), self.readable)
        if message.role == "assistant":
            return self._models(part.text, message, placeholder)
        return self._in_users_name(part.text, placeholder)

    def _models(self, text: str, message: MessageInfo, placeholder: Placeholder) -> str:
        """What the model says beside a call gets more room than an answer, since it gives its reasons there."""
        if self.record.is_answer:
            return _said("you said", text, self.chars, placeholder)
        if self.record.actions and message.acts_in_text:
            text = call_in(text).prose
        return _said("you said", text, 3 * self.chars, placeholder)

    def _in_users_name(self, text: str, placeholder: Placeholder) -> str:
        kind = words.kind_of(text)
        if kind in words.USERS_OWN:
            return _said("the user said", text, 2 * self.chars, placeholder)
        return _LEFT_OUT.get(kind, "")


def _said(speaker: str, text: str, chars: int, placeholder: Placeholder) -> str:
    text = text.strip()
    is_brief = chars <= LADDER[BRIEF_DIGEST].prose_chars
    if is_brief and len(text) > chars:
        return f"{speaker}: {_first_and_last_line(text, chars)}"
    short = excerpts.head_and_tail(text, chars, placeholder)
    if not short:
        return ""
    if "\n" not in short:
        return f"{speaker}: {short}"
    return f"{speaker}:\n{_fenced(short)}"


def _first_and_last_line(text: str, chars: int) -> str:
    """Keeps the two ends of an answer, since it opens with its finding and ends in what comes next."""
    lines = _lines_with_words(text) or [text]
    lead_in = list(takewhile(_LEAD_IN.fullmatch, lines))
    opening = lines[: len(lead_in) + 1]
    first = first_line(" ".join(opening), chars // 2)
    shown = first.removesuffix("…") + " […]"
    if len(lines) == 1 or first.endswith(lines[-1]):
        return shown
    last = first_line(lines[-1], chars // 3)
    return f"{shown} {last}".rstrip()


def _lines_with_words(text: str) -> list[str]:
    lines = []
    for line in text.split("\n"):
        if any(map(str.isalpha, line)):
            lines.append(line)
    return lines


def _action_lines(history: History, step: Step, actions: Sequence[Action], kept: Set[Key]) -> Iterator[Line]:
    name = message_id(step.start)
    originals = []
    has_failure = any(action.ending.failed for action in actions)
    if kept or has_failure:  # otherwise the record is enough, and nothing need be parsed
        originals = exchanges(history, step)
    for number, action in enumerate(actions):
        if action.written_tokens and ("written", action.id) in kept:
            yield from _written_lines(name, action, originals[number])
            continue
        text = _called(action)
        if action.ending.failed and action.ending != REFUSED:
            text += _quoted_error(originals[number])
        elif action.check_failed:
            text += ", with errors in its output" if action.ending.text else " → errors in its output"
        yield Line(name, text, _paths_of(action), action.folder)


def _paths_of(action: Action) -> tuple[str, ...]:
    folder, _ = shell.after_cd(action.subject)
    if folder:
        return (*action.paths, folder)
    return action.paths


def _called(action: Action) -> str:
    text = f"{action.name} {action.subject}".rstrip()
    if action.ending.text:
        text += f" → {action.ending.text}"
    return text


def _written_lines(name: str, action: Action, exchange: Exchange) -> Iterator[Line]:
    """Sets the stretches that a call wrote in one file under one heading."""
    stretches = edits.written(exchange.arguments, action.paths)
    for path, own in groupby(stretches, attrgetter("path")):
        texts = dict.fromkeys(stretch.text for stretch in own)
        heading = f"{action.name} {path}, where you wrote:"
        text = "\n".join([heading, *map(_fenced, texts)])
        yield Line(name, text, (path,))


def _fenced(text: str) -> str:
    """Sets a text between fences that it doesn't hold itself, so that none of it can pass for a line of ours."""
    longest = max(_BACKTICKS.findall(text), key=len, default="``")
    fence = f"{longest}`"
    return f"{fence}\n{text}\n{fence}"


def _quoted_error(exchange: Exchange) -> str:
    """Quotes the line of a failure's output that says most."""
    output = bare(exchange.result or "")
    output = _ERROR_TAG.sub("", output)
    if output.startswith("{"):
        values = strings(object_in(output))
        output = "\n".join(values) or output
    lines = list(filterfalse(excerpts.is_frame, _lines_with_words(output)))
    if not lines:
        return ""
    quoted = first_line(_most_telling(lines), _ERROR_CHARS)
    return ": " + json.dumps(quoted, ensure_ascii=False)


def _most_telling(lines: list[str]) -> str:
    output = "\n".join(lines)
    exceptions: list[str] = _EXCEPTION.findall(output)
    if exceptions:
        return exceptions[-1]
    errors = excerpts.error_lines(output, limit=1)
    return errors[0] if errors else lines[-1]
