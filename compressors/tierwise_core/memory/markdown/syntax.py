"""What the writers and the reader agree on: the title, the headings of owners, and how text is escaped."""

import re

TITLE = "Tierwise memory"

_MARKUP = re.compile(r"[\\`*\[\]<>&|~#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_ESCAPE = re.compile(r"\\([!-/:-@\[-`{-~])|&#(\d{1,6});")
_OWNER_START = re.compile(r"(?i)tenant\s*:")


def is_owner_heading(heading: str) -> bool:
    return bool(_OWNER_START.match(heading))


def list_item(name: str, text: str) -> str:
    return f"- {escaped(name)}: {escaped(text)}"


def escaped(text: str) -> str:
    """Returns Markdown that shows a text as it was typed, on one line."""
    marked = _MARKUP.sub(r"\\\g<0>", text)
    ends = (0, len(marked) - 1)
    pieces = []
    for index, char in enumerate(marked):
        is_unprintable = not char.isprintable() and char <= "\uffff"
        is_outer_space = char == " " and index in ends
        if is_unprintable or is_outer_space:
            pieces.append(f"&#{ord(char)};")
        else:
            pieces.append(char)
    return "".join(pieces)


def unescaped(text: str) -> str:
    return _ESCAPE.sub(_character, text.strip())


def _character(escape: re.Match[str]) -> str:
    sign, code = escape.groups()
    return sign or chr(int(code))
