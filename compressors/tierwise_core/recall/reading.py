"""The context_read tool. Its originals come from the request's own history, so it can't reach anyone else's."""

import re
from collections.abc import Iterator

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
from tierwise_core.recall import filters
from tierwise_core.recall.arguments import ToolError, span
from tierwise_core.tiers.placeholders import Placeholder

_CHARS_PER_TOKEN = 6  # generous; a page is then cut to its count
_UNDERSHOOT = 0.97  # so that cutting to a count seldom takes a second try
_OFFSET = re.compile(r"[0-9]{1,12}")
_MESSAGES_WITH_MEDIA = 20  # at the start of a range
_MOST_MEDIA = 20  # of a single message, which are returned whatever they cost


def read(history: History, cap: int, id: str, pattern: str = "", json_path: str = "", offset: str = "0") -> Outcome:
    """Returns a page of the originals that `id` names, of about `cap` tokens at most."""
    indexes = span(id, len(history))
    if not _OFFSET.fullmatch(offset):
        raise ToolError("'offset' must be a whole number of characters, as the end of the previous page gives it.")
    start = int(offset)
    name = span_id(indexes.start, indexes.stop)

    originals: Iterator[str] = (original(history, index) for index in indexes)
    if json_path:
        originals = filters.values_at_path(history, indexes, json_path)
    if pattern:
        originals = filters.matching_lines(originals, pattern)
    text = _join_until(originals, start + cap * _CHARS_PER_TOKEN + 1)
    if not text:
        return Outcome(f"Nothing in {name} matches.", empty=True)
    if start >= len(text):
        raise ToolError(f"'offset' is past the end, which is at {len(text)}.")

    page = fitted(text[start:], cap, history.count)
    end = start + len(page)
    if end < len(text):
        placeholder = Placeholder(name, readable=True)
        page += "\n" + placeholder(f"more follows at offset {end}")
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


def _join_until(texts: Iterator[str], chars: int) -> str:
    """Joins texts until they have more than `chars` characters, so that a page costs no more in a long range."""
    taken = []
    for text in texts:
        taken.append(text)
        chars -= len(text)
        if chars < 0:
            break
    return "\n\n".join(taken)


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
