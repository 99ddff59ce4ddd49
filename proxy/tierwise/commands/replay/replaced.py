"""Finds the text that an edit replaces, which the model must quote and so must have seen."""

import re
from collections.abc import Iterator

_OLD_TEXT_ARGUMENT = re.compile(r"old_?(str|string|text|content)", re.IGNORECASE)
_SEARCH_BLOCK = re.compile(r"^[<-]{3,} SEARCH\n(.*?)^={3,}$", re.MULTILINE | re.DOTALL)
_PATCH_HEADING = re.compile(r"^(?:@@|\*\*\* ).*$", re.MULTILINE)


def replaced_texts(value: object, name: str = "") -> Iterator[str]:
    """Yields each stretch that a call's arguments replace. `name` is that of the argument that holds the value."""
    if isinstance(value, dict):
        for inner_name, inner in value.items():
            yield from replaced_texts(inner, inner_name)
    elif isinstance(value, list):
        for inner in value:
            yield from replaced_texts(inner, name)
    elif isinstance(value, str):
        yield from _in_text(value, name)


def _in_text(text: str, name: str) -> list[str]:
    if _OLD_TEXT_ARGUMENT.fullmatch(name):
        return [text]
    if "*** Begin Patch" in text:
        return [_before(hunk) for hunk in _PATCH_HEADING.split(text)]
    return _SEARCH_BLOCK.findall(text)


def _before(hunk: str) -> str:
    lines = [line[1:] for line in hunk.splitlines() if line.startswith((" ", "-"))]
    return "\n".join(lines)
