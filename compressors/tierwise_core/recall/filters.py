"""The two ways in which a model can narrow what context_read returns: a pattern, and a JSON path."""

from collections.abc import Iterator

import regex

from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.common.transcript import message_id, span_id
from tierwise_core.conversation.history import History
from tierwise_core.recall.arguments import ToolError

_PATTERN_CHARS = 1000
_PATTERN_SECONDS = 1.0
_AROUND_MATCH = 200  # characters of a long line
_PATH_CHARS = 500


def matching_lines(originals: Iterator[str], pattern: str) -> Iterator[str]:
    """Cuts each message down to its heading and its numbered lines that match. One with no match is left out."""
    compiled = _compile(pattern)
    for message in originals:
        heading, _, text = message.partition("\n")
        try:
            lines = _numbered_matches(text, compiled)
        except TimeoutError:
            raise ToolError("'pattern' takes too long to match. Use a simpler one.") from None
        if lines:
            yield "\n".join([heading, *lines])


def _compile(pattern: str) -> regex.Pattern[str]:
    """Compiles a pattern. One that is not a valid regular expression is taken as plain text."""
    try:
        return regex.compile(pattern[:_PATTERN_CHARS], regex.IGNORECASE | regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError):
        return regex.compile(regex.escape(pattern), regex.IGNORECASE)


def _numbered_matches(text: str, pattern: regex.Pattern[str]) -> list[str]:
    lines = []
    number = 1
    shown_to = -1  # the end of the stretch that was shown last
    for found in pattern.finditer(text, timeout=_PATTERN_SECONDS, concurrent=True):
        if found.start() <= shown_to:
            continue
        number += text.count("\n", max(0, shown_to), found.start())
        start, end = _line_around(text, found)
        lines.append(f"{number}: {text[start:end]}")
        shown_to = end
    return lines


def _line_around(text: str, found: regex.Match[str]) -> tuple[int, int]:
    """Finds the bounds of the line in which a match starts. Of a long line, they hold only what is near the match."""
    line_start = text.rfind("\n", 0, found.start()) + 1
    line_end = text.find("\n", found.start())
    if line_end < 0:
        line_end = len(text)
    start = max(line_start, found.start() - _AROUND_MATCH)
    end = min(line_end, found.end() + _AROUND_MATCH)
    return start, end


def values_at_path(history: History, indexes: range, json_path: str) -> Iterator[str]:
    """Yields the values that a path picks from each part that is JSON, under a heading that names the message."""
    from jsonpath_ng.exceptions import JSONPathError  # slow to import, and seldom used
    from jsonpath_ng.parser import parse

    try:
        path = parse(json_path[:_PATH_CHARS])
    except (JSONPathError, RecursionError):
        raise ToolError("'json_path' is not valid. Examples: $.items[0].name, $.rows[*].id, $..error") from None
    has_json = False
    for index in indexes:
        heading = f"[{message_id(index)} {json_path}]"
        for part in history.parts(index):
            try:
                document = loads(part.text)
                has_json = True
                matches = path.find(document)
                values = [dumps(match.value).decode() for match in matches]
            except (BadJson, LookupError, TypeError, NotImplementedError):
                continue
            if values:
                yield "\n".join([heading, *values])
    if not has_json:
        name = span_id(indexes.start, indexes.stop)
        raise ToolError(f"{name} holds no JSON. Use 'pattern' instead.")
