"""Responses of the Responses API."""

from collections.abc import Sequence

from tierwise_core.apis.replies import (
    ReplyFormat,
    Screen,
    Stream,
    StreamOptions,
    number_at,
    object_at,
    objects,
    summed_output,
)
from tierwise_core.apis.requests import Items, kind_of
from tierwise_core.apis.responses.request import BUILT_IN_CALLS, CALL_FIELDS
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.usage import Usage

_OPENING = ("response.created", "response.queued", "response.in_progress")
_CLOSING = ("response.completed", "response.incomplete")


class ResponsesReplies(ReplyFormat):
    def stream(self, options: StreamOptions) -> Stream:
        return ResponsesStream(options)

    def answers(self, reply: Json) -> list[Items]:
        output = objects(reply.get("output"))
        return [output] if output else []

    def usage(self, reply: Json) -> Usage | None:
        if not (usage := object_at(reply, "usage")):
            return None
        details = usage.get("input_tokens_details")
        kinds = {kind_of(item) for item in objects(reply.get("output"))}
        return Usage(
            number_at(usage, "input_tokens"),
            number_at(details, "cached_tokens"),
            number_at(details, "cache_write_tokens"),
            number_at(usage, "output_tokens"),
            is_size=kinds <= {"message", "reasoning", *CALL_FIELDS},
        )

    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        output = [item for reply in rounds for item in objects(reply.get("output")) if not _hidden(item, screen)]
        shown = rounds[-1] | {"id": rounds[0].get("id"), "output": output} | summed_output(rounds, "output_tokens")
        if "tool_choice" in rounds[0]:
            shown["tool_choice"] = rounds[0]["tool_choice"]
        return _without_our_tools(shown, screen)

    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        item = {"type": "message", "id": f"msg_{name}", "status": "completed", "role": "assistant", "content": content}
        usage = {"input_tokens": prompt_tokens, "output_tokens": 0, "total_tokens": prompt_tokens}
        details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        heading = {"id": f"resp_{name}", "object": "response", "created_at": 0, "model": model, "status": "completed"}
        options = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
        return heading | options | {"output": [item], "usage": usage | details}

    def events(self, own_reply: Json) -> list[bytes]:
        [item] = own_reply["output"]
        [part], place = item["content"], {"item_id": item["id"], "output_index": 0, "content_index": 0}
        events: list[tuple[str, Json]] = [
            ("created", {"response": own_reply | {"status": "in_progress", "output": [], "usage": None}}),
            ("output_item.added", {"output_index": 0, "item": item | {"status": "in_progress", "content": []}}),
            ("content_part.added", place | {"part": part | {"text": ""}}),
            ("output_text.delta", place | {"delta": part["text"], "logprobs": []}),
            ("output_text.done", place | {"text": part["text"], "logprobs": []}),
            ("content_part.done", place | {"part": part}),
            ("output_item.done", {"output_index": 0, "item": item}),
            ("completed", {"response": own_reply}),
        ]
        return [
            sse.event({"type": f"response.{kind}", "sequence_number": number} | fields)
            for number, (kind, fields) in enumerate(events)
        ]

    def is_cut_short(self, reply: Json) -> bool:
        parts = (part for item in objects(reply.get("output")) for part in objects(item.get("content")))
        return reply.get("status") in ("incomplete", "failed") or "refusal" in map(kind_of, parts)


def _hidden(item: Json, screen: Screen) -> bool:
    if field := BUILT_IN_CALLS.get(kind_of(item)):
        is_hosted = kind_of(item.get("environment")).startswith("container")
        return not is_hosted and screen.hides(kind_of(item), dumps(item.get(field)).decode())
    field = CALL_FIELDS.get(kind_of(item))
    return field is not None and screen.hides(str(item.get("name")), str(item.get(field)))


def _without_our_tools(response: Json, screen: Screen | None) -> Json:
    if screen is None or not response.get("tools"):
        return response
    return response | {"tools": [t for t in objects(response["tools"]) if not screen.is_ours(str(t.get("name")))]}


class ResponsesStream(Stream):
    def __init__(self, options: StreamOptions) -> None:
        self._opening: Json = {}
        self._sequence = 0
        self._next_index = 0
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._items: list[Json] = []
        self._held: dict[int, list[Json]] = {}
        self._indexes: dict[int, int] = {}  # the provider's, and the client's

    def feed(self, event: sse.Event) -> bytes:
        data = event.json() or {}
        kind = kind_of(data)
        if kind == "error":
            return self.fail(event)
        if kind == "response.failed":  # it repeats the request's instructions, which are no part of the error
            return self.fail(event, dumps(object_at(data, "response").get("error")))
        if kind in _CLOSING:
            # Some backends leave the output out of the last event.
            response = object_at(data, "response")
            self.reply = response | {"output": self._items or response.get("output")}
            self.ended, self.closing = True, [event]
            return b""
        if kind in _OPENING:
            if self.round > 1 and self._opening:
                return b""
            self._opening = data["response"] = _without_our_tools(object_at(data, "response"), self.screen)
        if kind == "response.output_item.done":  # the copy in `added` may be partial
            self._items.append(object_at(data, "item"))
            self.reply["output"] = self._items
        self.has_output |= "output_index" in data
        if self.verbatim or not kind:
            self._sequence += bool(kind)
            return event.raw
        return b"".join(map(self._numbered, self._released(kind, data)))

    def ending(self, shown: Json) -> bytes:
        return b"".join(self._numbered((event.json() or {}) | {"response": shown}) for event in self.closing)

    def keep_alive(self) -> bytes:
        if not self._opening:
            return b": waiting\n\n"
        return self._numbered({"type": "response.in_progress", "response": self._opening})

    def failure(self, error: Json) -> bytes:
        cause = object_at(error, "error")
        details = {"code": cause.get("code") or cause.get("type") or "server_error", "message": cause.get("message")}
        response = self._opening | {"status": "failed", "error": details}
        return self._numbered({"type": "response.failed", "response": response})

    def _released(self, kind: str, data: Json) -> list[Json]:
        index, item = number_at(data, "output_index"), object_at(data, "item")
        if self.screen is None or "output_index" not in data:
            return [data]
        if index not in self._held and kind_of(item) not in (*CALL_FIELDS, *BUILT_IN_CALLS):
            return [data]
        self._held.setdefault(index, []).append(data)
        return self._held.pop(index) if kind == "response.output_item.done" and not _hidden(item, self.screen) else []

    def _numbered(self, data: Json) -> bytes:
        if "output_index" in data:
            if (index := number_at(data, "output_index")) not in self._indexes:
                self._indexes[index], self._next_index = self._next_index, self._next_index + 1
            data["output_index"] = self._indexes[index]
        data["sequence_number"], self._sequence = self._sequence, self._sequence + 1
        return sse.event(data)
