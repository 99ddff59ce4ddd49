"""The context_read tool. Its originals come from the request's own history, so it can't reach anyone else's."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tierwise_core.common.counting import tokens_of
from tierwise_core.common.exact_json import dumps, printable
from tierwise_core.common.media import split_files
from tierwise_core.common.transcript import (
    SEARCH_RESULT,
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
from tierwise_core.recall.patterns import Pattern
from tierwise_core.tiers.placeholders import Placeholder

_CHARS_PER_TOKEN = 6  # generous; a page is then cut to its count
_UNDERSHOOT = 0.97  # so that cutting to a count seldom takes a second try
_OFFSET = re.compile(r"[0-9]{1,12}")
_MESSAGES_WITH_MEDIA = 20  # at the start of a range
_MOST_MEDIA = 20  # of a single message, which are returned whatever they cost


class _Section(NamedTuple):
    heading: str
    texts: Iterable[str]  # each begins a line, and is worked out only when the page needs it


def read(history: History, cap: int, id: str, pattern: str = "", json_path: str = "", offset: str = "0") -> Outcome:
    """Returns a page of the originals that `id` names, of about `cap` tokens at most."""
    indexes = span(id, len(history))
    if not _OFFSET.fullmatch(offset):
        raise ToolError("'offset' must be a whole number of characters, as the end of the previous page gives it.")
    start = int(offset)
    name = span_id(indexes.start, indexes.stop)

    sections = _values_at(json_path, history, indexes) if json_path else _originals(history, indexes)
    if pattern:
        matcher = Pattern(pattern)
        sections = (_Section(heading, matcher.matching_lines(texts)) for heading, texts in sections)
    text, length = _window(_pieces(sections), start, cap * _CHARS_PER_TOKEN + 1)
    if not length:
        return Outcome(f"Nothing in {name} matches.", empty=True)
    if not text:
        raise ToolError(f"'offset' is past the end, which is at {length}.")

    page = fitted(text, cap, history.count)
    if len(page) < len(text):
        placeholder = Placeholder(name, readable=True)
        page += "\n" + placeholder(f"more follows at offset {start + len(page)}")
    if start or pattern or json_path:
        return Outcome(printable(page))
    return _with_media(printable(page), history, indexes, cap)


def original(history: History, index: int) -> str:
    """Writes out a message under a heading, with each part exactly as it was."""
    role = history.info[index].role
    lines = [f"[{message_id(index)} {role}]"]
    for part in history.parts(index):
        text = _part_text(history, index, part)
        if text:
            lines.append(text)
    return "\n".join(lines)


def fitted(text: str, tokens: int, count: Count) -> str:
    """Cuts a text to the longest start, or nearly, that has no more than this many tokens."""
    text = text[: tokens * _CHARS_PER_TOKEN]
    size = count(text)
    while size > tokens:
        chars = int(len(text) * tokens / size * _UNDERSHOOT)
        text = text[:chars]
        size = count(text)
    return text


def _part_text(history: History, index: int, part: Part) -> str:
    if isinstance(part, Call):
        return f"[arguments of {part.name}]\n{part.text}"
    if isinstance(part, Result):
        is_one_of_several = history.info[index].blocks > 1
        if is_one_of_several and part.call_id:
            return f"[result of {part.call_id}]\n{part.text}"
        return part.text
    if isinstance(part, Thinking):
        if not part.text.strip():
            return ""
        return f"[thinking]\n{part.text}\n[end of thinking]"
    if isinstance(part, Media) and part.kind != SEARCH_RESULT:
        if history.api.results_take_media:
            return f"[{part.kind}]"
        return f"[{part.kind}, which this API cannot return]"
    if isinstance(part, Opaque):
        block, _ = split_files(value_at(history.items(index), part.at))
        return dumps(block).decode()
    return part.text


def _originals(history: History, indexes: range) -> Iterator[_Section]:
    for index in indexes:
        heading, _, text = original(history, index).partition("\n")
        yield _Section(heading, [text])


def _values_at(json_path: str, history: History, indexes: range) -> Iterator[_Section]:
    """Yields a section for each part of these messages, which has the values that the path picks if it is JSON."""
    from tierwise_core.recall.json_paths import JsonPath  # slow to import, and seldom used

    path = JsonPath(json_path)
    for index in indexes:
        for part in history.parts(index):
            yield _Section(f"[{message_id(index)} {json_path}]", path.lines(part.text))
    if not path.has_met_json:
        name = span_id(indexes.start, indexes.stop)
        raise ToolError(f"{name} holds no JSON. Use 'pattern' instead.")


def _pieces(sections: Iterable[_Section]) -> Iterator[str]:
    """Yields the whole answer piece by piece. A section without any text is left out."""
    gap = ""
    for heading, texts in sections:
        for number, text in enumerate(texts):
            if number == 0:
                yield gap + heading
                gap = "\n\n"
            if text:
                yield "\n"
                yield text


def _window(pieces: Iterable[str], start: int, chars: int) -> tuple[str, int]:
    """Returns `chars` characters from `start` on, and how far it has read. Nothing else is kept, or asked for."""
    taken = []
    length = 0
    for piece in pieces:
        if length + len(piece) > start:
            taken.append(piece[max(0, start - length) : start + chars - length])
        length += len(piece)
        if length >= start + chars:
            break
    return "".join(taken), length


def _with_media(page: str, history: History, indexes: range, cap: int) -> Outcome:
    """Adds the images and documents of these messages to a page, if the API lets a tool's result carry them."""
    if not history.api.results_take_media:
        return Outcome(page)
    blocks = [block for index in indexes[:_MESSAGES_WITH_MEDIA] for block in _media_blocks(history, index)]
    takes_all = len(indexes) == 1 and len(blocks) <= _MOST_MEDIA
    taken: list[object] = []
    total = 0
    for block in blocks:
        tokens = tokens_of(list(history.api.block_parts(block, ())), history.count)
        if taken and not takes_all and total + tokens > cap:
            break
        taken.append(block)
        total += tokens
    return Outcome(page, media=tuple(taken), media_tokens=total)


def _media_blocks(history: History, index: int) -> Iterator[object]:
    for part in history.parts(index):
        if isinstance(part, Media) and part.kind not in ("audio", SEARCH_RESULT):
            yield value_at(history.items(index), part.at)
        elif isinstance(part, Opaque) and part.files:
            yield from history.api.media_within(value_at(history.items(index), part.at))
