"""Streamed responses of the Responses API."""

from tierwise_core.apis.replies import ClientIndexes, Screen, Stream, StreamOptions, number_at, object_at, objects
from tierwise_core.apis.requests import kind_of
from tierwise_core.apis.responses.request import BUILT_IN_CALLS, CALL_FIELDS
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps

_OPENING = ("response.created", "response.queued", "response.in_progress")
_CLOSING = ("response.completed", "response.incomplete")
_ITEM_DONE = "response.output_item.done"
_CALLS = (*CALL_FIELDS, *BUILT_IN_CALLS)


class ResponsesStream(Stream):
    """Under a screen, each call waits until its item is done, since only all its arguments tell whether to hide it."""

    def __init__(self, options: StreamOptions) -> None:
        self._opening: Json = {}  # the response as the client was first told of it
        self._sequence_number = 0  # of the client's next event
        self._client_indexes = ClientIndexes()
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._client_indexes.begin_round()
        self._items: list[Json] = []
        self._held_events: dict[int, list[Json]] = {}  # by the provider's index of their item

    def feed(self, event: sse.Event) -> bytes:
        data = event.json() or {}
        kind = kind_of(data)
        response = object_at(data, "response")
        if kind == "error":
            return self.fail(event)
        if kind == "response.failed":  # it repeats the request's instructions, which are no part of the error
            return self.fail(event, dumps(response.get("error")))
        if kind in _CLOSING:
            # Some backends leave the output out of the last event.
            output = self._items or response.get("output")
            self.reply = response | {"output": output}
            return self.end_with(event)

        if kind in _OPENING:
            if self.round > 1 and self._opening:
                return b""
            self._opening = without_our_tools(response, self.screen)
            data["response"] = self._opening
        if kind == _ITEM_DONE:  # the copy in `added` may be partial
            self._items.append(object_at(data, "item"))
            self.reply["output"] = self._items
        if "output_index" in data:
            self.has_output = True

        if not kind:
            return event.raw
        if self.verbatim:
            self._sequence_number += 1
            return event.raw
        return b"".join(self._numbered(ready) for ready in self._released(data))

    def ending(self, shown: Json) -> bytes:
        events = []
        for event in self.closing:
            data = event.json() or {}
            data["response"] = shown
            events.append(self._numbered(data))
        return b"".join(events)

    def keep_alive(self) -> bytes:
        if not self._opening:
            return sse.WAITING
        return self._numbered({"type": "response.in_progress", "response": self._opening})

    def failure(self, error: Json) -> bytes:
        cause = object_at(error, "error")
        code = cause.get("code") or cause.get("type") or "server_error"
        details = {"code": code, "message": cause.get("message")}
        response = self._opening | {"status": "failed", "error": details}
        return self._numbered({"type": "response.failed", "response": response})

    def _released(self, data: Json) -> list[Json]:
        """Returns the events that the client may see now that this one has come."""
        if self.screen is None or "output_index" not in data:
            return [data]
        index = number_at(data, "output_index")
        item = object_at(data, "item")
        is_of_call = index in self._held_events or kind_of(item) in _CALLS
        if not is_of_call:
            return [data]
        self._held_events.setdefault(index, []).append(data)
        if data["type"] != _ITEM_DONE or is_hidden(item, self.screen):
            return []
        return self._held_events.pop(index)

    def _numbered(self, data: Json) -> bytes:
        """Writes an event with the numbers that come next for the client."""
        if "output_index" in data:
            index = number_at(data, "output_index")
            data["output_index"] = self._client_indexes.of(index)
        data["sequence_number"] = self._sequence_number
        self._sequence_number += 1
        return sse.event(data)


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
