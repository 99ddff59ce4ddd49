"""Rungs 6 to 8: steps collapsed into a record of what was asked, what was run, and with what outcome.

A digest goes in a user message and reads as a report, because models imitate what looks like their own turns.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from tierwise_core.common.exact_json import BadJson, loads
from tierwise_core.common.transcript import (
    CLIENT_NOTE,
    Call,
    Media,
    Opaque,
    Result,
    Step,
    Text,
    is_observation,
    message_id,
    strings,
)
from tierwise_core.conversation.history import History
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.placeholders import Placeholder, size_of

_TYPED_CHARS = 1500
_TALLIED_STEPS = 200
_STANDING = re.compile(
    r"\b(always|never|must|do not|don['\u2019]?t|from now on|remember|make sure|avoid|prefer"
    r"|only use|important|rule)\b",
    re.IGNORECASE,
)
_FENCED = re.compile(r"```\w*\n(.*?)(?:```|\Z)", re.DOTALL)


def heading(placeholder: Placeholder) -> str:
    return placeholder("a record of earlier turns, for reference")


def step_lines(history: History, step: Step, brief: bool, readable: bool) -> list[str]:
    parts = [(index, part) for index in range(step.start, step.end) for part in history.parts(index)]
    results = {part.call_id: (index, part) for index, part in reversed(parts) if isinstance(part, Result)}
    lines = []
    for index, part in parts:
        name, info = message_id(index), history.info[index]
        if isinstance(part, Call):
            lines.append(f"{name} ran {part.name} on {_subject(part, brief)}{_outcome(results.get(part.id), brief)}")
        elif isinstance(part, Media | Opaque):
            lines.append(f"{name} held {part.kind}")
        elif not isinstance(part, Text) or not part.text.strip():
            continue
        elif info.role != "assistant":
            lines.append(_typed_line(index, part.text, _TYPED_CHARS if brief else 4 * _TYPED_CHARS, readable))
        elif info.acts_in_text and "" in results:
            command = excerpts.start_of((_FENCED.findall(part.text) or [part.text])[-1], 60 if brief else 160)
            lines.append(f"{name} ran {command}{_outcome(results[''], brief)}")
        elif not brief:
            lines.append(f"{name} you said: {excerpts.head_and_tail(part.text, 800, Placeholder(name, readable))}")
        elif not results:
            lines.append(f"{name} you said: {excerpts.start_of(part.text, 120)}")
    return lines


def outline(history: History, steps: Sequence[Step], tokens: int, readable: bool) -> list[str]:
    """Any number of steps in a fixed size: the user's own words, standing instructions first, and a tally of work."""
    tally = Counter(
        part.name for step in steps[-_TALLIED_STEPS:] for part in history.parts(step.start) if isinstance(part, Call)
    )
    used = ", ".join(f"{name} ({times})" for name, times in tally.most_common(6))
    lines = [f"Tools used most, lately: {used}"] if used else []
    tokens -= history.count(used)
    chosen: list[tuple[int, str]] = []
    for index, line in _by_importance(history, steps, tokens, readable):
        if (size := history.count(line) + 1) <= tokens:
            chosen.append((index, line))
            tokens -= size
        elif tokens < 30:
            break
    return [line for _, line in sorted(chosen)] + lines


def _by_importance(history: History, steps: Sequence[Step], room: int, readable: bool) -> Iterator[tuple[int, str]]:
    typed = [
        (index, part.text)
        for step in steps
        for index in range(step.start, step.end)
        if _may_be_typed(history, index)
        for part in history.parts(index)
        if isinstance(part, Text) and part.text.strip() and not CLIENT_NOTE.match(part.text)
    ]
    chars = min(_TYPED_CHARS, room)
    # Early rules and late ones both matter, so take them from both ends.
    rules = [entry for entry in typed if _STANDING.search(entry[1], 0, 20_000)]
    ends = [entry for pair in zip(rules, reversed(rules), strict=True) for entry in pair]
    for index, text in list(dict.fromkeys([*ends, *reversed(typed)]))[: room // 4]:
        if len(text) > chars and (sentences := _standing_sentences(text[:20_000])):
            text = f"… {sentences[:chars]} …"
        yield index, _typed_line(index, text, chars, readable)


def _may_be_typed(history: History, index: int) -> bool:
    info = history.info[index]
    if info.role == "tool":  # in Messages, a user's words can share a message with results
        return info.blocks > 1
    return info.role == "user" and not is_observation(history.info, index)


def _standing_sentences(text: str) -> str:
    return " ".join(part.strip() for part in re.split(r"(?<=[.!?\n])\s", text) if _STANDING.search(part))


def _typed_line(index: int, text: str, chars: int, readable: bool) -> str:
    name = message_id(index)
    if CLIENT_NOTE.match(text):
        chars //= 8
    return f"{name} user: {excerpts.head_and_tail(text, chars, Placeholder(name, readable))}"


def _subject(call: Call, brief: bool) -> str:
    try:
        values = list(strings(loads(call.text))) or [call.text]
    except BadJson:
        values = [call.text]
    return ", ".join(excerpts.start_of(value, 120) for value in values[: 1 if brief else 2])


def _outcome(found: tuple[int, Result] | None, brief: bool) -> str:
    if found is None:
        return ""
    index, result = found
    if result.failed:
        return f" → failed ({message_id(index)})" + ("" if brief else f": {excerpts.start_of(result.text, 80)!r}")
    if brief:
        return ""
    # Output is quoted, since it is not the user's word.
    trouble = excerpts.error_lines(result.text[-300:], 1)
    shown = trouble[0] if trouble else result.text if len(result.text) < 60 else None
    return f" → {message_id(index)}, {size_of(result.text) if shown is None else repr(excerpts.start_of(shown, 80))}"
