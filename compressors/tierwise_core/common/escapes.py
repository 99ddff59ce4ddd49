"""Text as it stood before JSON escaped it, so that a search finds it as it stands in a file."""

import json
import re
from collections.abc import Iterator

_MOST_LAYERS = 4  # of JSON within JSON
_LETTERS = {'"': '"', "\\": "\\", "/": "/", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_ESCAPE = re.compile(r'\\(?:(["\\/bfnrt])|u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*)')


def unescaped(text: str) -> str:
    """Undoes one layer of escapes. It parses nothing, since JSON often comes cut short or among other text."""
    return _ESCAPE.sub(_meaning, text)


def layers(text: str) -> Iterator[str]:
    """Yields a text, and then what is left each time that a layer of escapes is undone."""
    yield text
    for _ in range(_MOST_LAYERS):
        inner = unescaped(text)
        if inner == text:
            return
        text = inner
        yield text


def _meaning(escape: re.Match[str]) -> str:
    if escape[1]:
        return _LETTERS[escape[1]]
    return str(json.loads(f'"{escape[0]}"'))  # a run of them at once, since an emoji takes two
