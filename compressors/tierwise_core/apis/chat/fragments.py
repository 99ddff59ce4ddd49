"""Gathers the fragments of a streamed choice into the message that a whole response would have held."""

from typing import Any

from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.chat.joining import TEXT_FIELDS, as_blocks
from tierwise_core.apis.replies import number_at, object_at, objects, without
from tierwise_core.common.exact_json import Json, object_in

# The lists whose blocks come in fragments, and for each kind of such a block, the field that has its text.
_LISTS_IN_FRAGMENTS = ("content", "thinking", "reasoning_details", "thinking_blocks")
_TEXT_OF_BLOCK = {"text": "text", "thinking": "thinking", "reasoning.text": "text", "reasoning.summary": "summary"}
_GROWING_FIELDS = (*TEXT_FIELDS, *_TEXT_OF_BLOCK.values(), "arguments", "input", "transcript", "data")


class Choice:
    """One choice of a streamed answer. It shares nothing that it changes with the chunks, which may still wait."""

    def __init__(self, index: int) -> None:
        self._message: Json = {}
        self.whole: Json = {"index": index, "message": self._message, "finish_reason": None}
        self.indexed_calls: list[tuple[int, Json]] = []
        self._latest_calls: dict[int, Json] = {}  # by index
        self._calls_by_id: dict[tuple[int, str], Json] = {}  # and index

    def add(self, piece: Json) -> list[Json]:
        """Adds a chunk's piece of this choice, and returns the call that each of its fragments is part of."""
        if piece.get("finish_reason"):
            self.whole |= without(piece, "delta", "logprobs", "message")
        delta = object_at(piece, "delta")
        _grow(self._message, without(delta, "tool_calls"))
        return [self._add_to_call(fragment) for fragment in objects(delta.get("tool_calls"))]

    def _add_to_call(self, fragment: Json) -> Json:
        index = number_at(fragment, "index")
        call_id = str(fragment.get("id") or "")
        call = self._calls_by_id.get((index, call_id), self._latest_calls.get(index))
        if call is None or _is_another_call(fragment, call):
            call = {}
            self.indexed_calls.append((index, call))
            self._message.setdefault("tool_calls", []).append(call)
        self._latest_calls[index] = call
        if call_id:
            self._calls_by_id[index, call_id] = call
        _grow(call, without(fragment, "index"))
        return call


def name_and_arguments(call: Json) -> tuple[str, str]:
    """Reads a call, or a fragment of one. What it lacks is empty."""
    inner = object_at(call, "function") or object_at(call, "custom")
    arguments = inner.get("arguments") or inner.get("input") or ""
    return str(inner.get("name") or ""), str(arguments)


def _is_another_call(fragment: Json, call: Json) -> bool:
    """Tells whether a fragment starts a call. Some servers give every call the same index or none, and no id."""
    name, arguments = name_and_arguments(fragment)
    known_name, known_arguments = name_and_arguments(call)
    if not name or not known_name:
        return False
    if fragment.get("id") and call.get("id") and fragment["id"] != call["id"]:
        return True
    if name != known_name:
        return True
    # Other servers repeat the name in every fragment, even in an empty one at the end.
    may_be_repeat = not arguments and ("index" in fragment or fragment.get("id"))
    return not may_be_repeat and _is_whole_object(known_arguments)


def _is_whole_object(text: str) -> bool:
    return text.rstrip().endswith("}") and (text.strip() == "{}" or bool(object_in(text)))


def _grow(whole: Json, piece: Json) -> None:
    """Adds a fragment to what has come so far. Text and lists are appended, and other values replace the old."""
    for name, value in piece.items():
        if value is None:
            continue
        known = whole.get(name)
        if name in _GROWING_FIELDS and isinstance(value, str) and isinstance(known, str):
            whole[name] = known + value
        elif isinstance(value, dict) and isinstance(known, dict | None):
            _grow(whole.setdefault(name, {}), value)
        elif name in _LISTS_IN_FRAGMENTS and value and list in (type(known), type(value)):
            whole[name] = as_blocks(known)
            for block in as_blocks(value):
                _add_block(whole[name], block)
        elif isinstance(value, list) and isinstance(known, list | None):
            whole.setdefault(name, []).extend(value)
        elif value or known is None:
            whole[name] = value


def _add_block(blocks: list[Any], fragment: Any) -> None:
    """Joins a fragment to its block, since a signature holds only for the whole text."""
    field = _TEXT_OF_BLOCK.get(kind_of(fragment))
    if field is None:
        blocks.append(fragment)
        return
    block = _latest_block(blocks, fragment.get("index"))
    if not _is_continued(block, fragment, field):
        block = {}
        blocks.append(block)
    elif fragment.get("signature") and fragment.get(field) == block.get(field):  # it repeats what it signs
        fragment = without(fragment, field)
    _grow(block, fragment)


def _latest_block(blocks: list[Any], index: Any) -> Json:
    for block in reversed(blocks):
        if isinstance(block, dict) and block.get("index") == index:
            return block
    return {}


def _is_continued(block: Json, fragment: Json, field: str) -> bool:
    if kind_of(block) != kind_of(fragment):
        return False
    if block.get("id") and fragment.get("id") not in (None, "", block["id"]):
        return False
    starts_anew = fragment.get(field) or fragment.get("signature")
    return not (block.get("signature") and starts_anew)
