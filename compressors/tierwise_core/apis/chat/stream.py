"""Streamed responses of Chat Completions."""

from typing import Any

from tierwise_core.apis.replies import Stream, StreamOptions, number_at, object_at, objects
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json

TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "refusal")
_GROWING_FIELDS = (*TEXT_FIELDS, "arguments", "input", "transcript", "data")  # their text comes in fragments
_ENVELOPE_FIELDS = ("id", "object", "created", "model")  # every chunk repeats them


class ChatStream(Stream):
    """Fragments of calls may interleave, so under a screen all calls wait for the end of the answer."""

    def __init__(self, options: StreamOptions) -> None:
        self._envelope: Json = {}  # of the first round, so that the client sees one response
        self._last_round_with: dict[str, int] = {}  # for each text field
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._choices: dict[int, Json] = {}
        self._calls: dict[tuple[int, int], Json] = {}  # by the index of the choice, and that of the call

    @property
    def is_complete(self) -> bool:
        """A finished choice counts as the end too, since some servers send no [DONE]."""
        return self.ended or any(choice["finish_reason"] for choice in self._choices.values())

    def feed(self, event: sse.Event) -> bytes:
        chunk = event.json()
        if chunk is None:
            if event.data.strip() == b"[DONE]":
                return self.end_with(event)
            return event.raw
        if chunk.get("error"):
            return self.fail(event)

        choices = objects(chunk.get("choices"))
        self._gather(chunk, choices)
        if choices and not self.verbatim:
            return self._screened(event, chunk, choices)
        is_usage = not choices and chunk.get("usage")
        if is_usage and (self.hide_usage or not self.verbatim):
            return b""
        return event.raw

    def ending(self, shown: Json) -> bytes:
        chunks = []
        for choice in objects(shown.get("choices")):
            calls = objects(choice["message"].get("tool_calls"))
            for index, call in enumerate(calls):
                delta = {"tool_calls": [call | {"index": index}]}
                chunks.append(self._chunk([_choice(choice["index"], delta)]))
            finish: Json = _without(choice, "message") | {"delta": {}}
            chunks.append(self._chunk([finish]))
        if shown.get("usage") and not self.hide_usage:
            chunks.append(self._chunk([], usage=shown["usage"]))
        return b"".join(chunks) + sse.DONE

    def keep_alive(self) -> bytes:
        if not self._envelope:
            return sse.WAITING
        return self._chunk([_choice(0, {})])

    def failure(self, error: Json) -> bytes:
        return sse.event(error, named=False)

    def _chunk(self, choices: list[Json], **fields: Any) -> bytes:
        chunk = self._envelope | {"choices": choices} | fields
        return sse.event(chunk, named=False)

    # Gathering the whole response

    def _gather(self, chunk: Json, choices: list[Json]) -> None:
        for name, value in chunk.items():
            if value and name != "choices":
                self.reply[name] = value
        for piece in choices:
            self._gather_choice(piece)
        if choices and not self._envelope:
            self._envelope = {name: chunk[name] for name in _ENVELOPE_FIELDS if name in chunk}

    def _gather_choice(self, piece: Json) -> None:
        index = number_at(piece, "index")
        if index not in self._choices:
            self._choices[index] = {"index": index, "message": {}, "finish_reason": None}
            self.reply["choices"] = list(self._choices.values())
        choice = self._choices[index]
        if piece.get("finish_reason"):
            choice |= _without(piece, "delta", "logprobs", "message")

        delta = object_at(piece, "delta")
        if not self.has_output:
            self.has_output = any(_without(delta, "role").values())
        _grow(choice["message"], _without(delta, "tool_calls"))
        for fragment in objects(delta.get("tool_calls")):
            self._gather_call(index, fragment)

    def _gather_call(self, choice_index: int, fragment: Json) -> None:
        key = (choice_index, number_at(fragment, "index"))
        call = self._calls.get(key)
        if call is None or _is_another_call(fragment, call):
            call = {}
            self._calls[key] = call
            message = self._choices[choice_index]["message"]
            message.setdefault("tool_calls", []).append(call)
        _grow(call, _without(fragment, "index"))

    # Choosing what the client sees now

    def _screened(self, event: sse.Event, chunk: Json, choices: list[Json]) -> bytes:
        """Returns a chunk without its calls, finish reasons and usage, which wait for the end."""
        shown = []
        for choice in choices:
            ready = self._ready_part(choice)
            if ready:
                shown.append(ready)
        if not shown:
            return b""
        if shown == choices and self.round == 1 and not chunk.get("usage"):
            return event.raw
        changed = _without(chunk, "usage") | self._envelope | {"choices": shown}
        return sse.event(changed, named=False)

    def _ready_part(self, choice: Json) -> Json | None:
        """Returns what of a streamed choice needn't wait, if anything."""
        original = object_at(choice, "delta")
        delta = _without(original, "tool_calls")
        if self.round > 1:
            delta.pop("role", None)
        self._separate_rounds(delta)
        if delta == original and not choice.get("finish_reason"):
            return choice
        if not any(delta.values()):
            return None
        return choice | {"delta": delta, "finish_reason": None}

    def _separate_rounds(self, delta: Json) -> None:
        """Starts a new paragraph where the text of this round follows that of an earlier one."""
        for field in TEXT_FIELDS:
            text = delta.get(field)
            if not isinstance(text, str) or not text:
                continue
            if self._last_round_with.get(field, self.round) < self.round:
                delta[field] = f"\n\n{text}"
            self._last_round_with[field] = self.round


def own_events(reply: Json) -> list[bytes]:
    """Returns a response of our own as a stream."""
    envelope = reply | {"object": "chat.completion.chunk", "usage": None}
    message = reply["choices"][0]["message"]
    chunks: list[Json] = [
        {"choices": [_choice(0, message)]},
        {"choices": [_choice(0, {}, finish_reason="stop")]},
        {"choices": [], "usage": reply["usage"]},
    ]
    events = [sse.event(envelope | chunk, named=False) for chunk in chunks]
    return [*events, sse.DONE]


def _choice(index: int, delta: Json, finish_reason: str | None = None) -> Json:
    return {"index": index, "delta": delta, "finish_reason": finish_reason}


def _without(fields: Json, *names: str) -> Json:
    kept = dict(fields)
    for name in names:
        kept.pop(name, None)
    return kept


def _is_another_call(fragment: Json, call: Json) -> bool:
    """Tells whether a fragment has a new id. Gemini gives every call the same index, and tells them apart by id."""
    new_id = fragment.get("id")
    return bool(new_id) and call.get("id") not in (None, new_id)


def _grow(whole: Json, piece: Json) -> None:
    """Adds a fragment to what has come so far. Text and lists are appended, and other values replace the old."""
    for name, value in piece.items():
        if value is None:
            continue
        known = whole.get(name)
        if isinstance(value, dict) and isinstance(known, dict | None):
            _grow(whole.setdefault(name, {}), value)
        elif isinstance(value, list) and isinstance(known, list):
            whole[name] = [*known, *value]
        elif name in _GROWING_FIELDS and isinstance(value, str) and isinstance(known, str):
            whole[name] = known + value
        elif value or known is None:
            whole[name] = value
