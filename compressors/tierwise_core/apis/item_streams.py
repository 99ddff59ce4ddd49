"""Streams whose answer is a list of numbered items, each of which opens, grows and closes."""

from abc import abstractmethod
from collections import deque
from dataclasses import dataclass

from tierwise_core.apis.replies import Screen, Stream, StreamOptions
from tierwise_core.common.exact_json import BadJson, Json, loads
from tierwise_core.common.sse import Event


@dataclass(eq=False)
class Slot:
    """One item of an answer, as far as it has come."""

    index: int  # the provider's
    item: Json
    is_open: bool = True
    is_hidden: bool | None = None  # None until it has been judged


class ItemStream(Stream):
    """Keeps the events in order, and numbers the items with no gap for a hidden one and no restart for a round."""

    def __init__(self, options: StreamOptions) -> None:
        self._first_index = 0  # the client's, for this round's first item
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self.slots: list[Slot] = []
        self._latest_slots: dict[int, Slot] = {}
        self._hidden_indexes: set[int] = set()
        self._waiting: deque[tuple[Event, Json, Slot | None]] = deque()

    @property
    def hides_some(self) -> bool:
        """Whether an event of this round has been left out."""
        return bool(self._hidden_indexes)

    @abstractmethod
    def is_call(self, item: Json) -> bool:
        """Tells whether an item is of a kind that a screen may hide."""

    @abstractmethod
    def is_hidden(self, item: Json, screen: Screen) -> bool:
        """Tells whether a whole item is kept from the client."""

    @abstractmethod
    def written(self, event: Event, data: Json, index: int | None) -> bytes:
        """Returns an event for the client. If it is part of an item, `index` is the client's for that item."""

    def open_slot(self, index: int, item: Json) -> Slot:
        """Begins an item. It is a copy, so that it can grow while its first event waits."""
        slot = Slot(index, dict(item))
        self.slots.append(slot)
        self._latest_slots[index] = slot
        self.has_output = True
        return slot

    def slot_at(self, index: int) -> Slot | None:
        return self._latest_slots.get(index)

    def lined_up(self, event: Event, data: Json, slot: Slot | None = None) -> bytes:
        """Puts an event behind those that wait, and returns all that may go to the client now."""
        self._waiting.append((event, data, slot))
        events = []
        while self._waiting and not self._must_wait(self._waiting[0][2]):
            events.append(self._next_event())
        return b"".join(events)

    def rest_of_round(self) -> bytes:
        events = []
        while self._waiting:
            events.append(self._next_event())
        return b"".join(events)

    def end_round(self) -> bytes:
        waiting = super().end_round()
        self._first_index += sum(not self._hides(slot) for slot in self.slots)
        return waiting

    def _must_wait(self, slot: Slot | None) -> bool:
        return self.screen is not None and slot is not None and slot.is_open and self.is_call(slot.item)

    def _next_event(self) -> bytes:
        event, data, slot = self._waiting.popleft()
        if slot is None:
            return self.written(event, data, None)
        if self._hides(slot):
            self._hidden_indexes.add(slot.index)
            return b""
        gap = sum(index < slot.index for index in self._hidden_indexes)
        return self.written(event, data, self._first_index + slot.index - gap)

    def _hides(self, slot: Slot) -> bool:
        if self.screen is None or not self.is_call(slot.item):
            return False
        if slot.is_hidden is None:
            slot.is_hidden = self.is_hidden(slot.item, self.screen)
        return slot.is_hidden


def parsed_input(text: str) -> object:
    """Parses the arguments of a call, once their fragments are joined."""
    try:
        return loads(text)
    except BadJson:  # cut off by the output limit
        return {"unfinished": text}
