"""Setting and removing one string in the text of a TOML file, so that all the rest stays as it was typed.

tomlkit would gather an array's tables that stand apart. So we try each line that has the key's name, and let the
parser say which is the one.
"""

import json
import re
import tomllib
import uuid
from collections.abc import Sequence

from tierwise.commands.launch.config_files import lookup

NAME = "TOML"

_DIRECTIVES = re.compile(r"(#:.*\n)*")  # an editor reads these only at the top
_STRING = r"""\"{3}[^"]*"{3}|'{3}[^']*'{3}|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_LINE_END = re.compile(r"[ \t]*(\r?\n)?")


def parsed(text: str) -> object:
    return tomllib.loads(text)


def with_value(text: str, keys: Sequence[str], value: str) -> str:
    """Changes a string that is there, or adds one outside all tables."""
    spelled = json.dumps(value, ensure_ascii=False)
    if lookup(parsed(text), *keys) is None:
        [key] = keys
        return _at_top(text, f"{key} = {spelled}")
    found = _assignment(text, keys)
    if found["value"].startswith("'") and "'" not in value:
        spelled = f"'{value}'"
    return _replaced(found, spelled)


def without(text: str, keys: Sequence[str]) -> str:
    """Removes a string that is outside all tables. A comment after it is the user's, and stays."""
    found = _assignment(text, keys)
    line_start = text.rfind("\n", 0, found.start()) + 1
    line_end = _LINE_END.match(text, found.end())
    assert line_end
    return text[:line_start] + text[line_end.end() :]


def _assignment(text: str, keys: Sequence[str]) -> re.Match[str]:
    mark = uuid.uuid4().hex
    for found in re.finditer(rf"""{re.escape(keys[-1])}["']?[ \t]*=[ \t]*(?P<value>{_STRING})""", text):
        try:
            if lookup(parsed(_replaced(found, f'"{mark}"')), *keys) == mark:
                return found
        except tomllib.TOMLDecodeError:  # it was inside another string
            continue
    raise ValueError(f"{'.'.join(keys)} is spelled in an unusual way")


def _replaced(found: re.Match[str], spelled: str) -> str:
    return found.string[: found.start("value")] + spelled + found.string[found.end() :]


def _at_top(text: str, line: str) -> str:
    """Anywhere lower, a line could part a comment from its table."""
    directives = _DIRECTIVES.match(text)
    assert directives
    newline = "\r\n" if "\r\n" in text else "\n"
    return directives[0] + line + newline + text[directives.end() :]
