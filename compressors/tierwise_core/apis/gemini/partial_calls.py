"""Calls whose arguments Vertex streams in pieces, for a client that asks for that."""

import re
from typing import Any

from tierwise_core.apis.gemini.parts import CALL
from tierwise_core.apis.replies import objects, without
from tierwise_core.common.exact_json import MAX_DEPTH, Json

_STEP = re.compile(r"""\.(?P<name>[^.\[]+)|\[(?P<index>\d{1,9})\]|\[(?P<quote>['"])(?P<quoted>.*?)(?P=quote)\]""")
_VALUES = ("stringValue", "numberValue", "boolValue")


class PartialCall:
    """Puts one call together. Its pieces each hold some values, with their places as JSON paths."""

    def __init__(self) -> None:
        self._call: Json = {}
        self.part: Json = {CALL: self._call}
        self._pieces: dict[str, list[Any]] = {}

    def add(self, part: Json) -> Json:
        """Takes the next piece, and returns the part that will hold the whole call."""
        piece = part[CALL]
        self.part |= without(part, CALL)
        self._call |= {key: piece[key] for key in ("id", "name", "args") if piece.get(key)}
        for argument in objects(piece.get("partialArgs")):
            values = self._pieces.setdefault(str(argument.get("jsonPath")), [])
            values += [argument[key] for key in _VALUES if key in argument]
        return self.part

    def finish(self) -> None:
        for path, values in self._pieces.items():
            is_text = values and all(isinstance(value, str) for value in values)
            value = "".join(values) if is_text else next(reversed(values), None)
            self._call["args"] = _with_value(self._call.get("args"), _steps(path), value)


def _steps(path: str) -> list[str | int]:
    found = _STEP.finditer(path)
    steps = [int(step["index"]) if step["index"] else step["name"] or step["quoted"] for step in found]
    return steps[: MAX_DEPTH // 2]


def _with_value(holder: Any, steps: list[str | int], value: Any) -> Any:
    """Sets a value at the end of a path. The elements of an array come in order."""
    if not steps:
        return value
    step, *rest = steps
    if isinstance(step, str):
        fields = holder if isinstance(holder, dict) else {}
        fields[step] = _with_value(fields.get(step), rest, value)
        return fields
    elements = holder if isinstance(holder, list) else []
    if step < len(elements):
        elements[step] = _with_value(elements[step], rest, value)
    else:
        elements.append(_with_value(None, rest, value))
    return elements
