"""Streamed responses of the Responses API."""

from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.item_streams import ItemStream, Slot
from tierwise_core.apis.replies import Screen, StreamOptions, as_changed, number_at, object_at, objects, with_restored
from tierwise_core.apis.responses.request import BUILT_IN_CALLS, CALL_FIELDS
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps

_OPENING = ("response.created", "response.queued", "response.in_progress")
_CLOSING = ("response.completed", "response.incomplete")
_FAILED = "response.failed"
_ITEM_ADDED = "response.output_item.added"
_ITEM_DONE = "response.output_item.done"
_CALLS = (*CALL_FIELDS, *BUILT_IN_CALLS)


class ResponsesStream(ItemStream):
    """Only the last round's id can be continued from, so the opening events wait until a round shows something.

    If an earlier round does, the client has that round's id, and the engine leads it on to the last.
    """

    def __init__(self, options: StreamOptions) -> None:
        self._opening: Json = {}  # the response as the client was first told of it
        self._sequence_number = 0  # of the client's next event
        self._has_added_events = False
        self._earlier_items: list[Json] = []  # that the client has seen
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._was_opened = bool(self._opening)  # by an earlier round
        self._unsent_opening: list[tuple[sse.Event, Json]] = []
        self._slots_by_id: dict[str, Slot] = {}

    def feed(self, event: sse.Event) -> bytes:
        data = event.json() or {}
        kind = kind_of(data)
        response = object_at(data, "response")
        if kind in _OPENING:
            return self._feed_opening(event, data)
        if kind in _CLOSING:
            self._gather_last(response)
            return self.end_with(event)
        if kind == _FAILED:  # it repeats the request's instructions, which are no part of the error
            self._gather_last(response)
            return self.fail(event, dumps(response.get("error")))
        if kind == "error":
            return self.fail(event)
        return self.lined_up(event, data, self._gather(data))

    def is_call(self, item: Json) -> bool:
        return kind_of(item) in _CALLS

    def is_hidden(self, item: Json, screen: Screen) -> bool:
        return is_hidden(item, screen)

    def written(self, event: sse.Event, data: Json, index: int | None) -> bytes:
        if not kind_of(data):
            return event.raw
        changed = data
        if index is not None and "output_index" in data and not self.verbatim:
            changed = data | {"output_index": index}
        return self._sent_opening() + self._numbered(event, data, changed)

    def end_round(self) -> bytes:
        self._earlier_items += self._visible(self.reply.get("output"))
        return super().end_round()

    def close(self, shown: Json) -> bytes:
        events = [self.rest_of_round(), self._sent_opening()]
        for event in self.closing:
            data = event.json() or {}
            changed = data
            if "response" in data and not self.verbatim:
                changed = data | {"response": self._last_as_shown(object_at(data, "response"), shown)}
            events.append(self._numbered(event, data, changed))
        return b"".join(events)

    def keep_alive(self) -> bytes:
        if self._unsent_opening:
            return self._sent_opening()
        if not self._opening:
            return sse.WAITING
        return self._added("response.in_progress", self._opening)

    def failure(self, error: Json) -> bytes:
        cause = object_at(error, "error")
        code = cause.get("code") or cause.get("type") or "server_error"
        details = {"code": code, "message": cause.get("message")}
        opening = self._sent_opening()
        return opening + self._added(_FAILED, self._opening | {"status": "failed", "error": details})

    # Gathering the whole response

    def _gather(self, data: Json) -> Slot | None:
        """Adds an event to its item, and returns that item's slot. An event may be of no item."""
        kind = kind_of(data)
        if "output_index" not in data and "item_id" not in data and "item" not in data:
            return None
        index = number_at(data, "output_index")
        item = object_at(data, "item")
        item_id = str(item.get("id") or data.get("item_id") or "")
        # Some gateways give several items one index, and others give one item a new id in each event.
        slot = self._slots_by_id.get(item_id)
        if slot is None or slot.index != index:
            slot = self.slot_at(index)
        is_another = kind == _ITEM_ADDED or (kind == _ITEM_DONE and slot is not None and _is_past(slot, item))
        if slot is None or is_another:
            slot = self.open_slot(index, item)
            if item_id:
                self._slots_by_id[item_id] = slot
        if kind == _ITEM_DONE:
            slot.item = item
            slot.is_open = False
            self.reply.setdefault("output", []).append(item)  # for a stream that breaks off
        elif slot.is_open:
            _grow_arguments(slot.item, data)
        return slot

    def _gather_last(self, response: Json) -> None:
        """Some backends leave the output out of the last event, and some items are whole nowhere else."""
        listed = objects(response.get("output"))
        done = [slot for slot in self.slots if not slot.is_open]
        if len(listed) > len(done):
            for index, item in enumerate(listed):
                slot = self.slot_at(index) or self.open_slot(index, item)
                if slot.is_open and kind_of(slot.item) in ("", kind_of(item)):
                    slot.item = item
        in_order = sorted(self.slots, key=lambda slot: slot.index)
        self.reply = response | {"output": [slot.item for slot in in_order if slot.item]}

    # Writing the client's events

    def _feed_opening(self, event: sse.Event, data: Json) -> bytes:
        if self._was_opened:
            return b""
        response = object_at(data, "response")
        may_wait = self.screen is not None and not self._opening
        self._unsent_opening.append((event, data))
        if may_wait and _may_be_continued(response) and not response.get("background"):
            return b""
        return self._sent_opening()

    def _sent_opening(self) -> bytes:
        """Returns the opening events that still wait."""
        events = []
        for event, data in self._unsent_opening:
            self._opening = without_our_tools(object_at(data, "response"), self.screen)
            changed = data | {"response": self._opening} if self._opening else data
            events.append(self._numbered(event, data, changed))
        self._unsent_opening = []
        return b"".join(events)

    def _last_as_shown(self, response: Json, shown: Json) -> Json:
        """Returns the response of a closing event, with the provider's own copies of this round's items."""
        changed = dict(without_our_tools(response, self.screen))
        if response.get("output"):
            changed["output"] = self._earlier_items + self._visible(response["output"])
        if self.round > 1 and not self.error:
            changed |= {name: shown[name] for name in ("usage", "tool_choice") if name in shown}
        if self._was_opened:  # OpenAI's SDK refuses a stream whose id changes
            changed["id"] = self._opening.get("id")
        return changed

    def _visible(self, output: object) -> list[Json]:
        screen = self.screen
        return [item for item in objects(output) if screen is None or not is_hidden(item, screen)]

    def _numbered(self, event: sse.Event, data: Json, changed: Json) -> bytes:
        """Writes one of the provider's events. It keeps its number until we have added an event or left one out."""
        if self.restored and object_at(changed, "response"):
            changed = changed | {"response": with_restored(changed["response"], self.restored)}
        if "sequence_number" in data:
            if self.round > 1 or self.hides_some or self._has_added_events:
                changed = changed | {"sequence_number": self._sequence_number}
            else:
                self._sequence_number = number_at(data, "sequence_number")
        self._sequence_number += 1
        return as_changed(event, data, changed)

    def _added(self, kind: str, response: Json) -> bytes:
        """Writes an event of our own."""
        response = with_restored(response, self.restored)
        data = {"type": kind, "response": response, "sequence_number": self._sequence_number}
        self._has_added_events = True
        self._sequence_number += 1
        return sse.event(data)


def _may_be_continued(response: Json) -> bool:
    return response.get("store") is not False


def _is_past(slot: Slot, item: Json) -> bool:
    """Tells whether a slot was filled by another item than this one."""
    return not slot.is_open and slot.item != item


def _grow_arguments(item: Json, data: Json) -> None:
    """Adds an event to a call's arguments, in case no later event has the whole call."""
    field = CALL_FIELDS.get(kind_of(item))
    if field is None:
        return
    if field in data:
        item[field] = data[field]
    elif isinstance(data.get("delta"), str):
        item[field] = f"{item.get(field) or ''}{data['delta']}"


def is_hidden(item: Json, screen: Screen) -> bool:
    """Tells whether an item of an answer is a call that the client must not see."""
    kind = kind_of(item)
    if kind in CALL_FIELDS:
        arguments = item.get(CALL_FIELDS[kind])
        return screen.hides(str(item.get("name")), str(arguments))
    if kind in BUILT_IN_CALLS:
        is_hosted = kind_of(item.get("environment")).startswith("container")  # so the provider has run it already
        arguments = item.get(BUILT_IN_CALLS[kind])
        return not is_hosted and screen.hides(kind, dumps(arguments).decode())
    return False


def without_our_tools(response: Json, screen: Screen | None) -> Json:
    """Takes our tools out of a response, which repeats all those of its request."""
    if screen is None or not response.get("tools"):
        return response
    kept = []
    for tool in objects(response["tools"]):
        if not screen.is_ours(str(tool.get("name"))):
            kept.append(tool)
    return response | {"tools": kept}


def own_events(reply: Json) -> list[bytes]:
    """Returns a response of our own as a stream."""
    [item] = reply["output"]
    [part] = item["content"]
    text = part["text"]
    new_reply: Json = reply | {"status": "in_progress", "output": [], "usage": None}
    new_item = item | {"status": "in_progress", "content": []}
    new_part = part | {"text": ""}
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    fields_by_type: dict[str, Json] = {
        "response.created": {"response": new_reply},
        "response.output_item.added": {"output_index": 0, "item": new_item},
        "response.content_part.added": place | {"part": new_part},
        "response.output_text.delta": place | {"delta": text, "logprobs": []},
        "response.output_text.done": place | {"text": text, "logprobs": []},
        "response.content_part.done": place | {"part": part},
        "response.output_item.done": {"output_index": 0, "item": item},
        "response.completed": {"response": reply},
    }
    events: list[bytes] = []
    for kind, fields in fields_by_type.items():
        heading = {"type": kind, "sequence_number": len(events)}
        events.append(sse.event(heading | fields))
    return events
