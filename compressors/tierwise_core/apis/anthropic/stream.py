"""Streamed responses of the Messages API."""

from tierwise_core.apis.anthropic.citations import renumbered
from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.canonical import without_nulls
from tierwise_core.apis.item_streams import ItemStream, Slot, parsed_input
from tierwise_core.apis.replies import Screen, StreamOptions, as_changed, number_at, object_at, objects
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps

_ENDING_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")


class AnthropicStream(ItemStream):
    def __init__(self, options: StreamOptions) -> None:
        self._started = False
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._input_fragments: dict[Slot, list[str]] = {}

    @property
    def is_complete(self) -> bool:
        """A stop reason counts as the end too, since some servers send no `message_stop`."""
        return self.ended or bool(self.reply.get("stop_reason"))

    def feed(self, event: sse.Event) -> bytes:
        data = event.json() or {}
        kind = kind_of(data)
        if kind == "error":
            self._close_blocks()
            return self.fail(event)
        if kind == "message_start":
            return self._feed_start(event, data)
        if kind in ("message_delta", "message_stop"):
            return self._feed_closing(event, data)
        if kind.startswith("content_block_"):
            return self.lined_up(event, data, self._gather(data))
        if self.closing:
            self.closing.append(event)
            return b""
        return self.lined_up(event, data)

    def is_call(self, item: Json) -> bool:
        return kind_of(item) == "tool_use"

    def is_hidden(self, item: Json, screen: Screen) -> bool:
        return is_hidden(item, screen)

    def written(self, event: sse.Event, data: Json, index: int | None) -> bytes:
        if index is None or self.verbatim:
            return event.raw
        changed = self._with_clients_citations(data)
        if "index" in data:
            changed = changed | {"index": index}
        return as_changed(event, data, changed)

    def close(self, shown: Json) -> bytes:
        events = [self.rest_of_round()]
        if self.verbatim or self.error:
            return b"".join(events + [event.raw for event in self.closing])
        closing = [(event, event.json() or {}) for event in self.closing]
        has_delta = any(kind_of(data) == "message_delta" for _, data in closing)
        if not has_delta and (self.round > 1 or self.hides_some):  # the provider said it all in `message_start`
            delta = {name: shown[name] for name in _ENDING_FIELDS if name in shown}
            events.append(sse.event({"type": "message_delta", "delta": delta, "usage": object_at(shown, "usage")}))
        for event, data in closing:
            events.append(as_changed(event, data, self._closing_as_shown(data, shown)))
        return b"".join(events)

    def keep_alive(self) -> bytes:
        return sse.event({"type": "ping"})

    def failure(self, error: Json) -> bytes:
        return sse.event(error | {"type": "error"})

    def _feed_start(self, event: sse.Event, data: Json) -> bytes:
        """When the provider's code calls a tool, the blocks come whole in this event."""
        message = object_at(data, "message")
        blocks = objects(message.get("content"))
        self.reply = message | {"content": []}
        is_first = self.verbatim or not self._started
        self._started = True
        if is_first and not any(map(self._must_change, blocks)):
            for index, block in enumerate(blocks):
                self._open_block(index, block).is_open = False
            return event.raw

        events = []
        if is_first:
            events.append(sse.event(data | {"message": self.reply}))
        for index, block in enumerate(blocks):
            start = {"type": "content_block_start", "index": index, "content_block": block}
            stop = {"type": "content_block_stop", "index": index}
            events += [self.feed(sse.Event(sse.event(each))) for each in (start, stop)]
        return b"".join(events)

    def _must_change(self, block: Json) -> bool:
        if self.screen is None:
            return False
        return is_hidden(block, self.screen) or renumbered(block, self.screen.cited) != block

    def _feed_closing(self, event: sse.Event, data: Json) -> bytes:
        self._close_blocks()
        new_counts = without_nulls(object_at(data, "usage"))
        usage = object_at(self.reply, "usage") | new_counts
        self.reply |= object_at(data, "delta")
        self.reply["usage"] = usage
        self.closing.append(event)
        self.ended = data["type"] == "message_stop"
        return b""

    def _with_clients_citations(self, data: Json) -> Json:
        if self.screen is None:
            return data
        if "content_block" in data:
            return data | {"content_block": renumbered(data["content_block"], self.screen.cited)}
        delta = object_at(data, "delta")
        if "citation" not in delta:
            return data
        [citation] = renumbered({"citations": [delta["citation"]]}, self.screen.cited)["citations"]
        return data | {"delta": delta | {"citation": citation}}

    def _closing_as_shown(self, data: Json, shown: Json) -> Json:
        """Returns a closing event's data with what hiding calls and joining rounds have changed."""
        if kind_of(data) != "message_delta":
            return data
        delta = dict(object_at(data, "delta"))
        if delta.get("stop_reason"):
            delta["stop_reason"] = shown.get("stop_reason")
        if self.round == 1:
            return data | {"delta": delta}
        if shown.get("container"):
            delta["container"] = shown["container"]
        return data | {"delta": delta, "usage": object_at(shown, "usage")}

    # Gathering the whole response

    def _gather(self, data: Json) -> Slot:
        """Adds an event to its block in the whole response, and returns that block's slot."""
        index = number_at(data, "index")
        if data["type"] == "content_block_start":
            return self._open_block(index, object_at(data, "content_block"))
        slot = self.slot_at(index) or self.open_slot(index, {})
        for name, value in object_at(data, "delta").items():
            if name == "partial_json":
                self._input_fragments.setdefault(slot, []).append(str(value))
            elif name != "type":
                _grow(slot.item, name, value)
        if data["type"] == "content_block_stop":
            self._close_block(slot)
        return slot

    def _open_block(self, index: int, block: Json) -> Slot:
        slot = self.open_slot(index, block)
        content = self.reply.get("content")
        if not isinstance(content, list):
            content = []
            self.reply["content"] = content
        content.append(slot.item)
        return slot

    def _close_block(self, slot: Slot) -> None:
        slot.is_open = False
        text = "".join(self._input_fragments.pop(slot, ()))
        if text:
            slot.item["input"] = parsed_input(text)

    def _close_blocks(self) -> None:
        """Ends the blocks that no event has ended, as when the output limit cuts a call off."""
        for slot in list(self._input_fragments):
            self._close_block(slot)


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
