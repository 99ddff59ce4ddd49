"""Streamed responses of the Converse API. An event's kind is in its name, and not in its data."""

from tierwise_core.apis.converse.blocks import answer_blocks, apps_call, output
from tierwise_core.apis.converse.citations import renumbered
from tierwise_core.apis.converse.gathering import Gathering
from tierwise_core.apis.item_streams import ItemStream, Slot
from tierwise_core.apis.replies import Screen, StreamOptions, number_at, object_at, without
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps

_INDEX = "contentBlockIndex"
_PADDING = "p"  # Bedrock adds it to each event, to hide the length of the tokens


class ConverseStream(ItemStream):
    def __init__(self, options: StreamOptions) -> None:
        self._started = False
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._slots_by_index: dict[int, Slot] = {}
        self._gatherings: dict[Slot, Gathering] = {}

    @property
    def is_complete(self) -> bool:
        """The answer is whole at `messageStop`, though its usage comes after that."""
        return self.ended or "stopReason" in self.reply

    def feed(self, event: sse.Event) -> bytes:
        name = event.name
        data = event.json() or {}
        if name.endswith("Exception"):
            self._close_blocks()
            return self.fail(event)
        if name == "messageStart":
            return self._feed_start(event)
        if name in ("messageStop", "metadata"):
            return self._feed_closing(event, data)
        if name.startswith("contentBlock"):
            return self.lined_up(event, data, self._gather(name, data))
        if self.closing:
            self.closing.append(event)
            return b""
        return self.lined_up(event, data)

    def is_call(self, item: Json) -> bool:
        return apps_call(item) is not None

    def is_hidden(self, item: Json, screen: Screen) -> bool:
        return is_hidden(item, screen)

    def written(self, event: sse.Event, data: Json, index: int | None) -> bytes:
        if index is None or self.verbatim:
            return event.raw
        return _as_changed(event, data, self._with_clients_citation(data) | {_INDEX: index})

    def close(self, shown: Json) -> bytes:
        events = [self.rest_of_round()]
        for event in self.closing:
            if self.verbatim or self.error:
                events.append(event.raw)
                continue
            data = event.json() or {}
            joined = {name: shown[name] for name in ("stopReason", "usage") if name in data and name in shown}
            events.append(_as_changed(event, data, data | joined))
        return b"".join(events)

    def keep_alive(self) -> bytes:
        return sse.WAITING

    def failure(self, error: Json) -> bytes:
        return sse.named_event("internalServerException", error)

    def _feed_start(self, event: sse.Event) -> bytes:
        is_first = self.verbatim or not self._started
        self._started = True
        return event.raw if is_first else b""

    def _feed_closing(self, event: sse.Event, data: Json) -> bytes:
        self._close_blocks()
        self.reply |= without(data, _PADDING)
        self.closing.append(event)
        self.ended = "stopReason" in self.reply and "usage" in self.reply
        return b""

    def _with_clients_citation(self, data: Json) -> Json:
        citation = object_at(object_at(data, "delta"), "citation")
        if self.screen is None or not citation:
            return data
        return data | {"delta": {"citation": renumbered(citation, self.screen.cited)}}

    # Gathering the whole response

    def _gather(self, name: str, data: Json) -> Slot:
        """Adds an event to its block, and returns that block's slot."""
        index = number_at(data, _INDEX)
        slot = self._slots_by_index.get(index)
        if slot is None or name == "contentBlockStart":
            slot = self._open_block(object_at(data, "start"))
            self._slots_by_index[index] = slot
        if name == "contentBlockStop":
            self._close_block(slot)
        elif "delta" in data:
            self._gatherings[slot].add(data["delta"])
        return slot

    def _open_block(self, start: Json) -> Slot:
        """Slots are numbered by their order, since Bedrock skips the index of a block that stays empty."""
        slot = self.open_slot(len(self.slots), start)
        self._gatherings[slot] = Gathering(start)
        return slot

    def _close_block(self, slot: Slot) -> None:
        slot.is_open = False
        slot.item = self._gatherings[slot].block()

    def _close_blocks(self) -> None:
        """Ends all blocks, also those that no event has ended, and puts them into the response."""
        for slot in self.slots:
            if slot.is_open:
                self._close_block(slot)
        self.reply |= output([slot.item for slot in self.slots])


def is_hidden(block: Json, screen: Screen) -> bool:
    """Tells whether a block of an answer is a call that the client must not see."""
    call = apps_call(block)
    if call is None:
        return False
    return screen.hides(str(call.get("name")), dumps(call.get("input")).decode())


def own_events(reply: Json) -> list[bytes]:
    """Returns a response of our own as a stream."""
    [block] = answer_blocks(reply)
    events: Json = {
        "messageStart": {"role": "assistant"},
        "contentBlockDelta": {_INDEX: 0, "delta": block},
        "contentBlockStop": {_INDEX: 0},
        "messageStop": {"stopReason": reply["stopReason"]},
        "metadata": {"usage": reply["usage"], "metrics": reply["metrics"]},
    }
    return [sse.named_event(name, data) for name, data in events.items()]


def _as_changed(event: sse.Event, data: Json, changed: Json) -> bytes:
    return event.raw if changed == data else sse.named_event(event.name, changed)
