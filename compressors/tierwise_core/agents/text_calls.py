"""The call that an agent without tool calls writes at the end of its answer."""

import re
from typing import NamedTuple

from tierwise_core.common.exact_json import Json, object_in

_FENCE = "```"
_FENCED = re.compile(r"```(?P<language>\w*)\n(?P<code>.*?)(?:\n```|\Z)", re.DOTALL)
_SHELLS = ("", "sh", "shell", "mswea_bash_command")
_ACTION = re.compile(r"^Action: *(?P<name>\S+)\s*^Action Input: *(?P<input>.*)", re.MULTILINE | re.DOTALL)
# An element is named by its tag, as <path> is, or inside its tag, as <parameter=path> is.
_OPENING_TAG = re.compile(r'\s*<(?P<tag>[\w:-]+)(?:(?:=| name=)"?(?P<name>[\w.-]+)"?)?>')


class TextCall(NamedTuple):
    name: str
    arguments: Json
    prose: str  # what the model said before it


def call_in(answer: str) -> TextCall:
    """Reads the call at the end of an answer: an XML element, a fenced command, or an action with its input."""
    answer = answer.rstrip()
    call = _element(answer) or _fenced(answer) or _action(answer)
    if call:
        return call
    prose, _, last_line = answer.rpartition("\n")
    return TextCall("action", {"input": last_line}, prose)


def _element(answer: str) -> TextCall | None:
    if not answer.endswith(">"):
        return None
    before, _, closing = answer.rpartition("</")
    tag = closing.removesuffix(">")
    opening = _last_opening(before, tag)
    if not opening:
        return None
    prose = before[: opening.start()]
    content = before[opening.end() :].strip()

    fields = object_in(content)
    name = fields.get("name")
    arguments = fields.get("arguments")
    if isinstance(name, str) and isinstance(arguments, dict):
        return TextCall(name, arguments, prose)
    arguments = _children(content) or {"command": content}
    return TextCall(_name_of(opening), arguments, prose)


def _last_opening(text: str, tag: str) -> re.Match[str] | None:
    spellings = [f"<{tag}>", f"<{tag}=", f"<{tag} "]
    start = max(map(text.rfind, spellings))
    if start < 0:
        return None
    return _OPENING_TAG.match(text, start)


def _children(content: str) -> Json:
    """Reads elements that follow one another, up to the first text that is none."""
    children: Json = {}
    opening = _OPENING_TAG.match(content)
    while opening:
        tag = opening["tag"]
        closing = f"</{tag}>"
        find = content.rfind if tag == "content" else content.find  # a file may hold that tag itself
        end = find(closing, opening.end())
        if end < 0:
            break
        value = content[opening.end() : end]
        children[_name_of(opening)] = value.strip("\n")
        opening = _OPENING_TAG.match(content, end + len(closing))
    return children


def _name_of(opening: re.Match[str]) -> str:
    return opening["name"] or opening["tag"]


def _fenced(answer: str) -> TextCall | None:
    blocks = list(_FENCED.finditer(answer))
    if not blocks or not answer.endswith(_FENCE):
        return None
    block = blocks[-1]
    name = block["language"]
    if name in _SHELLS:
        name = "bash"
    prose = answer[: block.start()]
    return TextCall(name, {"command": block["code"]}, prose)


def _action(answer: str) -> TextCall | None:
    action = _ACTION.search(answer)
    if not action:
        return None
    given = action["input"]
    arguments = object_in(given) or {"input": given}
    prose = answer[: action.start()]
    return TextCall(action["name"], arguments, prose)
