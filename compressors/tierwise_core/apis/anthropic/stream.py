"""Streamed responses of the Messages API."""

from tierwise_core.apis.replies import ClientIndexes, Screen, Stream, StreamOptions, number_at, object_at, objects
from tierwise_core.apis.requests import kind_of, without_nulls
from tierwise_core.common import sse
from tierwise_core.common.exact_json import BadJson, Json, dumps, loads


class AnthropicStream(Stream):
    """Under a screen, each call waits until its block ends, since only its whole input tells whether to hide it."""

    def __init__(self, options: StreamOptions) -> None:
        self._started = False
        self._client_indexes = ClientIndexes()
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._client_indexes.begin_round()
        # These go by the provider's index of a block.
        self._blocks: dict[int, Json] = {}
        self._input_fragments: dict[int, list[str]] = {}
        self._held_events: dict[int, list[sse.Event]] = {}

    def feed(self, event: sse.Event) -> bytes:
        data = event.json() or {}
        kind = kind_of(data)
        if kind == "error":
            return self.fail(event)
        if kind == "message_start":
            return self._feed_start(event, data)
        if kind in ("message_delta", "message_stop"):
            return self._feed_closing(event, data)
        if kind.startswith("content_block_"):
            return self._feed_block(event, data)
        return event.raw

    def ending(self, shown: Json) -> bytes:
        return b"".join(self._closing_as_shown(event, shown) for event in self.closing)

    def keep_alive(self) -> bytes:
        return sse.event({"type": "ping"})

    def failure(self, error: Json) -> bytes:
        return sse.event(error | {"type": "error"})

    def _feed_start(self, event: sse.Event, data: Json) -> bytes:
        self.reply = object_at(data, "message") | {"content": []}
        if self._started and not self.verbatim:
            return b""
        self._started = True
        return event.raw

    def _feed_closing(self, event: sse.Event, data: Json) -> bytes:
        new_counts = without_nulls(object_at(data, "usage"))
        usage = object_at(self.reply, "usage") | new_counts
        self.reply |= object_at(data, "delta")
        self.reply["usage"] = usage
        self.closing.append(event)
        self.ended = data["type"] == "message_stop"
        return b""

    def _feed_block(self, event: sse.Event, data: Json) -> bytes:
        self.has_output = True
        index = number_at(data, "index")
        block = self._gather(index, data)
        if self.verbatim:
            return event.raw
        if self.screen and kind_of(block) == "tool_use":
            self._held_events.setdefault(index, []).append(event)
            if data["type"] != "content_block_stop" or is_hidden(block, self.screen):
                return b""
            held = self._held_events.pop(index)
            return b"".join(self._renumbered(each, index) for each in held)
        return self._renumbered(event, index)

    def _renumbered(self, event: sse.Event, index: int) -> bytes:
        """Returns a block's event under the client's index, and as it came if that is the provider's too."""
        client_index = self._client_indexes.of(index)
        if client_index == index:
            return event.raw
        data = event.json() or {}
        return sse.event(data | {"index": client_index})

    def _closing_as_shown(self, event: sse.Event, shown: Json) -> bytes:
        """Returns a closing event with the shown stop reason and usage, and as it came if it has them already."""
        data = event.json() or {}
        if kind_of(data) != "message_delta":
            return event.raw
        stop = {"stop_reason": shown.get("stop_reason")}
        changed = data | {"delta": object_at(data, "delta") | stop}
        if self.round > 1 and "usage" in shown:
            changed["usage"] = shown["usage"]
        if changed == data:
            return event.raw
        return sse.event(changed)

    def _gather(self, index: int, data: Json) -> Json:
        """Adds an event to its block in the whole response, and returns that block."""
        if data["type"] == "content_block_start":
            self._blocks[index] = dict(object_at(data, "content_block"))
            self.reply["content"] = list(self._blocks.values())
        block = self._blocks.get(index, {})
        for name, value in object_at(data, "delta").items():
            if name == "partial_json":
                self._input_fragments.setdefault(index, []).append(str(value))
            elif name != "type":
                _grow(block, name, value)
        if data["type"] == "content_block_stop":
            text = "".join(self._input_fragments.pop(index, ()))
            if text:
                block["input"] = _parsed_input(text)
        return block


def is_hidden(block: Json, screen: Screen) -> bool:
    """Tells whether a block of an answer is a call that the client must not see."""
    if kind_of(block) != "tool_use":
        return False
    arguments = dumps(block.get("input")).decode()
    return screen.hides(str(block.get("name")), arguments)


def own_events(reply: Json) -> list[bytes]:
    """Returns a response of our own as a stream."""
    [block] = reply["content"]
    unfinished: Json = reply | {"content": [], "stop_reason": None}
    stop = {"stop_reason": "end_turn", "stop_sequence": None}
    events: list[Json] = [
        {"type": "message_start", "message": unfinished},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": block | {"type": "text_delta"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": reply["usage"]},
        {"type": "message_stop"},
    ]
    return [sse.event(data) for data in events]


def _grow(block: Json, name: str, value: object) -> None:
    """Adds one field of a delta to a block. Text and citations are appended, and other values replace the old."""
    known = block.get(name)
    if name == "citation":
        block["citations"] = [*objects(block.get("citations")), value]
    elif isinstance(known, str) and isinstance(value, str):
        block[name] = known + value
    else:
        block[name] = value


def _parsed_input(text: str) -> object:
    try:
        return loads(text)
    except BadJson:  # cut off by the output limit
        return {"unfinished": text}
