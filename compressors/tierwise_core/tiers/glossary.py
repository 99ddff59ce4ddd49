"""The glossary: what has left view and is likely to be needed again, letter for letter."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tierwise_core.exact_json import BadJson, loads
from tierwise_core.history import History
from tierwise_core.memo import Memo
from tierwise_core.tiers.render import rough_tokens
from tierwise_core.transcript import Call, Part, Text, Thinking, strings

NAME_SHARE = 0.35
_ANSWERS_CONSIDERED = 400
_NAME = re.compile(r"[\w./-]{6,200}", re.ASCII)
_UNGUESSABLE = re.compile(r"[\d_/.]|[a-z][A-Z]")
_FENCED = re.compile(r"```\w*\n(.*?)```", re.DOTALL)


class Literals(NamedTuple):
    names: tuple[str, ...]
    lines: tuple[str, ...]


_used: Memo[bytes, Literals] = Memo(100_000)


def glossary(history: History, end: int, visible: str, tokens: int) -> list[str]:
    names: dict[str, float] = defaultdict(float)
    lines: dict[str, float] = defaultdict(float)
    answers = [index for index in range(history.floor, end) if history.facts[index].role == "assistant"]
    for age, index in enumerate(reversed(answers[-_ANSWERS_CONSIDERED:])):
        used, weight = _used_in(history, index), 1 / (age + 10)
        for name in used.names:
            names[name] += weight
        for line in used.lines:
            lines[line] += weight
    shown_names, shown_lines = set(_names(visible)), set(_lines(visible))
    chosen_lines = _best({k: v for k, v in lines.items() if k not in shown_lines}, int(tokens * (1 - NAME_SHARE)))
    shown_names.update(_names("\n".join(chosen_lines)))
    room = tokens - sum(map(rough_tokens, chosen_lines))
    chosen_names = _best({k: v for k, v in names.items() if k not in shown_names}, room)
    return ([" ".join(chosen_names)] if chosen_names else []) + chosen_lines


def readable_text(parts: Iterable[Part]) -> str:
    return "\n".join(
        _arguments(part) if isinstance(part, Call) else part.text for part in parts if not isinstance(part, Thinking)
    )


def _best(scores: dict[str, float], tokens: int) -> list[str]:
    chosen = set()
    for literal in sorted(scores, key=lambda literal: -scores[literal] / rough_tokens(literal)):
        if (tokens := tokens - rough_tokens(literal)) < 0:
            break
        chosen.add(literal)
    return [literal for literal in scores if literal in chosen]


def _used_in(history: History, index: int) -> Literals:
    facts = history.facts[index]
    if (used := _used.get(facts.identity)) is None:
        parts = history.parts(index)
        actions = [_arguments(part) for part in parts if isinstance(part, Call)]
        actions = actions or [code for part in parts if isinstance(part, Text) for code in _FENCED.findall(part.text)]
        text = "\n".join(actions)
        used = Literals(tuple(dict.fromkeys(_names(text))), tuple(dict.fromkeys(_lines(text))))
        _used.put(facts.identity, used, 1 + len(used.names) + len(used.lines))
    return used


def _arguments(call: Call) -> str:
    try:
        return "\n".join(strings(loads(call.text)))
    except BadJson:
        return call.text


def _names(text: str) -> Iterator[str]:
    found = (name.strip("./-") for name in dict.fromkeys(_NAME.findall(text)))
    return (name for name in found if len(name) >= 6 and _UNGUESSABLE.search(name))


def _lines(text: str) -> Iterator[str]:
    found = (line.lstrip("+- \t").rstrip() for line in text.split("\n"))
    return (line for line in found if 24 <= len(line) <= 400)
