"""A step's calls, each with its result. An agent without tool calls writes its one call in the text of its answer."""

import re
from typing import NamedTuple

from tierwise_core.common.exact_json import Json, object_in
from tierwise_core.common.transcript import Call, Result, Step, Text
from tierwise_core.conversation.history import History

_FENCED = re.compile(r"```\w*\n(.*?)(?:\n```|\Z)", re.DOTALL)
_ELEMENT = re.compile(r"<([\w:-]+)>(.*?)</\1>", re.DOTALL)
_ACTION = re.compile(r"^Action: *(\S+)\s*^Action Input: *(.*)", re.MULTILINE | re.DOTALL)


class Exchange(NamedTuple):
    """A call, and all that came back for it."""

    id: str  # empty for a call that is written in text
    name: str
    arguments: Json
    call_text: str
    result: str | None  # None if none has come
    result_index: int
    is_error: bool


def exchanges(history: History, step: Step) -> list[Exchange]:
    calls: list[Call] = []
    results: dict[str, list[tuple[int, Result]]] = {}
    for index in range(step.start, step.end):
        for part in history.parts(index):
            if isinstance(part, Call):
                calls.append(part)
            elif isinstance(part, Result):
                results.setdefault(part.call_id, []).append((index, part))

    if not calls and "" in results:
        said = "\n".join(part.text for part in history.parts(step.start) if isinstance(part, Text))
        name, arguments = _call_in(said)
        return [_exchange("", name, arguments, "", results[""])]
    return [_exchange(call.id, call.name, _arguments(call), call.text, results.get(call.id, [])) for call in calls]


def _exchange(id: str, name: str, arguments: Json, text: str, results: list[tuple[int, Result]]) -> Exchange:
    if not results:
        return Exchange(id, name, arguments, text, None, 0, is_error=False)
    result = "\n".join(part.text for _, part in results)
    index, first = results[0]
    return Exchange(id, name, arguments, text, result, index, first.failed)


def _arguments(call: Call) -> Json:
    if call.free_text:
        return {"input": call.text}
    return object_in(call.text)


def _call_in(answer: str) -> tuple[str, Json]:
    """Reads the call at the end of an answer: an XML element, a fenced command, or an action with its input."""
    ending = answer.rstrip()
    elements = _ELEMENT.findall(ending) if ending.endswith(">") else []
    if elements:
        name, content = elements[-1]
        inner = {key: value.strip("\n") for key, value in _ELEMENT.findall(content)}
        return name, inner or {"command": content.strip()}
    commands = _FENCED.findall(ending)
    if commands:
        return "bash", {"command": commands[-1]}
    action = _ACTION.search(ending)
    if action:
        return action[1], object_in(action[2]) or {"input": action[2]}
    return "action", {"input": ending.rpartition("\n")[2]}
