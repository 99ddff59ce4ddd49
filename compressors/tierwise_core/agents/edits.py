"""The text that an edit put in its file, without the text that it replaced."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tierwise_core.common.exact_json import Json
from tierwise_core.common.transcript import strings

_NEW_TEXT = re.compile(r"new_?(str|string|text|content|source)|(file_?)?(contents?|text)", re.IGNORECASE)
_PATCHED_FILE = re.compile(r"^\*\*\* (?:Update|Add) File: (.+)\n((?:(?!\*\*\* (?!Move to)).*\n)*)", re.MULTILINE)
_HUNK_START = re.compile(r"^(?:@@|\*\*\* Move to).*\n", re.MULTILINE)


class Written(NamedTuple):
    path: str
    text: str


def written(arguments: Json, paths: tuple[str, ...]) -> list[Written]:
    """Lists the stretches of a file that a call wrote. It is empty for a kind of edit that we can't read."""
    for text in strings(arguments):
        if "*** Begin Patch" in text:
            return list(_new_sides(text))
    if len(paths) != 1:
        return []
    texts = filter(str.strip, _new_texts(arguments))
    return [Written(paths[0], text) for text in texts]


def _new_texts(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for inner in value:
            yield from _new_texts(inner)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if isinstance(inner, str) and _NEW_TEXT.fullmatch(name):
                yield inner
            else:
                yield from _new_texts(inner)


def _new_sides(patch: str) -> Iterator[Written]:
    for path, changes in _PATCHED_FILE.findall(patch):
        for hunk in _HUNK_START.split(changes):
            lines = _new_lines(hunk)
            if any(lines):
                yield Written(path.strip(), "\n".join(lines))


def _new_lines(hunk: str) -> list[str]:
    """Lists the lines that a hunk keeps or adds, without the sign before each."""
    lines = []
    for line in hunk.split("\n")[:-1]:
        if not line.startswith("-"):
            lines.append(line[1:])
    return lines
