"""Builds one block of an answer from the deltas that stream it."""

import base64
from collections import defaultdict
from typing import Any

from tierwise_core.apis.converse.blocks import member
from tierwise_core.apis.item_streams import parsed_input
from tierwise_core.apis.replies import object_at, objects
from tierwise_core.common.exact_json import Json


class Gathering:
    """Only calls, results and pictures have a start. Any other block shows its kind by its deltas."""

    def __init__(self, start: Json) -> None:
        self._start = start
        self._deltas: defaultdict[str, list[Any]] = defaultdict(list)  # by their kind

    def add(self, delta: Any) -> None:
        kind, value = member(delta)
        self._deltas[kind].append(value)

    def block(self) -> Json:
        """Returns the block as a whole response would have it."""
        deltas = self._deltas
        kind, started = member(self._start)
        if not isinstance(started, dict):
            started = {}
        if kind == "toolUse":
            arguments = _joined(deltas[kind], "input") or "{}"  # a call without any streams none
            return {kind: started | {"input": parsed_input(arguments)}}
        if kind == "toolResult":
            return {kind: started | {"content": [block for delta in deltas[kind] for block in objects(delta)]}}
        if kind == "image":
            return {kind: started | _image([object_at(delta, "source") for delta in deltas[kind]])}
        if deltas["reasoningContent"]:
            return {"reasoningContent": _reasoning(deltas["reasoningContent"])}
        text = {"text": "".join(map(str, deltas["text"]))}
        if deltas["citation"]:
            return {"citationsContent": {"content": [text], "citations": deltas["citation"]}}
        return self._start or text


def _pieces(deltas: list[Any], key: str) -> list[str]:
    return [delta[key] for delta in objects(deltas) if isinstance(delta.get(key), str)]


def _joined(deltas: list[Any], key: str) -> str:
    return "".join(_pieces(deltas, key))


def _joined_bytes(deltas: list[Any], key: str) -> str:
    """Each piece is in base64 by itself, padding included."""
    try:
        whole = b"".join(map(base64.b64decode, _pieces(deltas, key)))
    except ValueError:
        return _joined(deltas, key)
    return base64.b64encode(whole).decode()


def _image(sources: list[Json]) -> Json:
    encoded = _joined_bytes(sources, "bytes")
    if encoded:
        return {"source": {"bytes": encoded}}
    return {"source": sources[-1]} if sources else {}


def _reasoning(deltas: list[Any]) -> Json:
    redacted = _joined_bytes(deltas, "redactedContent")
    if redacted:
        return {"redactedContent": redacted}
    readable = {"text": _joined(deltas, "text")}
    signature = _joined(deltas, "signature")
    if signature:
        readable["signature"] = signature
    return {"reasoningText": readable}
