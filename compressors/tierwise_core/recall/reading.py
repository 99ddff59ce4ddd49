"""context_read: originals, from the request's own history and so from no one else's."""

from collections.abc import Iterator

import regex

from tierwise_core.common.counting import MEDIA_TOKENS
from tierwise_core.common.exact_json import BadJson, dumps, loads, printable
from tierwise_core.common.transcript import (
    Call,
    Count,
    Media,
    Opaque,
    Outcome,
    Part,
    Result,
    Thinking,
    message_id,
    span_id,
    value_at,
)
from tierwise_core.conversation.history import History
from tierwise_core.recall.arguments import ToolError, span
from tierwise_core.tiers.placeholders import Placeholder

_CHARS_PER_TOKEN = 6  # generous; a page is then cut to its count
_PATTERN_SECONDS = 1.0
_AROUND_MATCH = 200  # characters of a long line


def read(history: History, cap: int, id: str, pattern: str = "", json_path: str = "", offset: str = "0") -> Outcome:
    """A page of about `cap` tokens at most."""
    indexes = span(id, len(history))
    if not regex.fullmatch(r"[0-9]{1,12}", offset):
        raise ToolError("'offset' must be a whole number of characters, as the end of the previous page gives it.")
    start, name = int(offset), span_id(indexes.start, indexes.stop)
    originals: Iterator[str] = (original(history, index) for index in indexes)
    if json_path:
        originals = _at_path(history, indexes, json_path)
    if pattern:
        originals = _matching(originals, pattern)
    text = _joined(originals, start + cap * _CHARS_PER_TOKEN + 1)
    if not text:
        return Outcome(f"Nothing in {name} matches.", empty=True)
    if start >= len(text):
        raise ToolError(f"'offset' is past the end, which is at {len(text)}.")
    page = fitted(text[start:], cap, history.count)
    if start + len(page) < len(text):
        page += "\n" + Placeholder(name, True)(f"more follows at offset {start + len(page)}")
    media = () if start or pattern or json_path else tuple(_media(history, indexes, max(1, cap // MEDIA_TOKENS)))
    return Outcome(printable(page), media=media)


def original(history: History, index: int) -> str:
    """A heading, and each part exactly as it was."""
    texts = [_part(history, index, part) for part in history.parts(index)]
    return "\n".join([f"[{message_id(index)} {history.info[index].role}]", *filter(None, texts)])


def fitted(text: str, tokens: int, count: Count) -> str:
    """The longest start of a text that has no more than this many tokens, or nearly."""
    text = text[: tokens * _CHARS_PER_TOKEN]
    while (size := count(text)) > tokens:
        text = text[: int(len(text) * tokens / size * 0.97)]
    return text


def _part(history: History, index: int, part: Part) -> str:
    if isinstance(part, Call):
        return f"[arguments of {part.name}]\n{part.text}"
    if isinstance(part, Result):
        several = history.info[index].blocks > 1
        return f"[result of {part.call_id}]\n{part.text}" if several and part.call_id else part.text
    if isinstance(part, Thinking):
        return f"[thinking]\n{part.text}\n[end of thinking]" if part.text.strip() else ""
    if isinstance(part, Media):
        return f"[{part.kind}{'' if history.api.results_take_media else ', which this API cannot return'}]"
    if isinstance(part, Opaque):
        return dumps(value_at(history.items(index), part.at)).decode()
    return part.text


def _joined(texts: Iterator[str], chars: int) -> str:
    """Stops once it has enough, so that a page costs no more in a long range."""
    taken = []
    for text in texts:
        taken.append(text)
        if (chars := chars - len(text)) < 0:
            break
    return "\n\n".join(taken)


def _media(history: History, indexes: range, most: int) -> list[object]:
    if not history.api.results_take_media:
        return []
    found = [
        value_at(history.items(index), part.at)
        for index in indexes[:20]
        for part in history.parts(index)
        if isinstance(part, Media) and part.kind != "audio"
    ]
    return found if len(indexes) == 1 and len(found) <= 20 else found[:most]


def _matching(originals: Iterator[str], pattern: str) -> Iterator[str]:
    """The lines that match, numbered, under each message's heading."""
    try:
        compiled = regex.compile(pattern[:1000], regex.IGNORECASE | regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError):
        compiled = regex.compile(regex.escape(pattern), regex.IGNORECASE)
    for message in originals:
        heading, _, text = message.partition("\n")
        lines, number, shown = [], 1, 0
        try:
            for found in compiled.finditer(text, timeout=_PATTERN_SECONDS, concurrent=True):
                if found.start() >= shown:
                    number += text.count("\n", max(0, shown - 1), found.start())
                    start = max(text.rfind("\n", 0, found.start()) + 1, found.start() - _AROUND_MATCH)
                    end = text.find("\n", found.start())
                    end = min(len(text) if end < 0 else end, found.end() + _AROUND_MATCH)
                    lines.append(f"{number}: {text[start:end]}")
                    shown = end + 1
        except TimeoutError:
            raise ToolError("'pattern' takes too long to match. Use a simpler one.") from None
        if lines:
            yield "\n".join([heading, *lines])


def _at_path(history: History, indexes: range, json_path: str) -> Iterator[str]:
    from jsonpath_ng.exceptions import JSONPathError  # slow to import, and seldom used
    from jsonpath_ng.parser import parse

    try:
        path = parse(json_path[:500])
    except (JSONPathError, RecursionError):
        raise ToolError("'json_path' is not valid. Examples: $.items[0].name, $.rows[*].id, $..error") from None
    has_json = False
    for index in indexes:
        for part in history.parts(index):
            try:
                value, has_json = loads(part.text), True
                found = [dumps(match.value).decode() for match in path.find(value)]
            except (BadJson, LookupError, TypeError, NotImplementedError):
                continue
            if found:
                yield "\n".join([f"[{message_id(index)} {json_path}]", *found])
    if not has_json:
        raise ToolError(f"{span_id(indexes.start, indexes.stop)} holds no JSON. Use 'pattern' instead.")
