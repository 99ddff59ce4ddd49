"""Narrows what context_read returns to the values at a JSON path.

The library only parses the path. It would list every match at once, and with `..` their number can grow as a power of
the document's depth. So we walk the document ourselves, only as far as the page needs, and count the steps.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from jsonpath_ng.exceptions import JSONPathError
from jsonpath_ng.jsonpath import Child, Descendants, Fields, Index, JSONPath, Root, Slice, Wildcard
from jsonpath_ng.parser import parse

from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.recall.arguments import ToolError

_PATH_CHARS = 500
_FREE_STEPS = 100_000
_STEPS_PER_CHAR = 3  # of the documents; enough for any path with one `..`
_CHARS_PER_STEP = 100  # that are written
_BLOCK_CHARS = 20_000  # of values that are handed on together, since a pattern has a cost for each text
_NOT_VALID = "'json_path' is not valid. Examples: $.items[0].name, $.rows[*].id, $..error"
_TOO_WIDE = "'json_path' goes over the same values too often. Use fewer '..' and '*', or name more of the way."


class JsonPath:
    """One call's path, with the steps that it has left."""

    def __init__(self, path: str) -> None:
        if len(path) > _PATH_CHARS:
            raise ToolError(f"'json_path' may have {_PATH_CHARS} characters at most.")
        try:
            self._path = parse(path)
        except (JSONPathError, RecursionError):
            raise ToolError(_NOT_VALID) from None
        self._steps_left = _FREE_STEPS
        self._root: Any = None
        self.has_met_json = False

    def lines(self, text: str) -> Iterator[str]:
        """Yields the values that the path picks from a text, one to a line and several lines at a time."""
        try:
            self._root = loads(text)
        except BadJson:
            return
        self.has_met_json = True
        self._steps_left += _STEPS_PER_CHAR * len(text)

        block = []
        chars = 0
        for value in self._values(self._path, self._root):
            line = dumps(value).decode()
            self._spend(len(line) // _CHARS_PER_STEP)
            block.append(line)
            chars += len(line)
            if chars >= _BLOCK_CHARS:
                yield "\n".join(block)
                block = []
                chars = 0
        if block:
            yield "\n".join(block)

    def _values(self, path: JSONPath, value: Any) -> Iterator[Any]:
        self._spend(1)
        if isinstance(path, Child):
            for each in self._values(path.left, value):
                yield from self._values(path.right, each)
        elif isinstance(path, Descendants):
            for each in _with_descendants(self._values(path.left, value)):
                yield from self._values(path.right, each)
        elif isinstance(path, Root):
            yield self._root
        else:
            for each in _selected(path, value):
                self._spend(1)
                yield each

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise ToolError(_TOO_WIDE)


def _selected(selector: JSONPath, value: Any) -> Iterable[Any]:
    """Returns the children of a value that one name, index, slice or wildcard picks."""
    if isinstance(selector, Wildcard):
        return _children(value)
    if isinstance(selector, Fields):
        members = value if isinstance(value, dict) else {}
        return [members[name] for name in selector.fields if name in members]
    items = value if isinstance(value, list) else []
    if isinstance(selector, Index):
        return [items[index] for index in selector.indices if -len(items) <= index < len(items)]
    if isinstance(selector, Slice):
        wanted = slice(selector.start, selector.end, selector.step)
        if wanted == slice(None):  # the parser gives [*] so
            return _children(value)
        return items[wanted] if selector.step != 0 else []
    raise ToolError(_NOT_VALID)  # the library's own operators, such as `where`, are no part of JSONPath


def _with_descendants(values: Iterator[Any]) -> Iterator[Any]:
    """Yields each value and then all that it holds, in the document's order."""
    levels = [values]
    while levels:
        for value in levels[-1]:
            yield value
            if isinstance(value, dict | list):
                levels.append(iter(_children(value)))
                break
        else:
            levels.pop()


def _children(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()
