"""Responses of Chat Completions."""

from collections.abc import Sequence
from typing import Any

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
from tierwise_core.apis.requests import Items
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Usage

_TEXT_FIELDS = ("content", "reasoning_content", "reasoning", "refusal")
_GROWING_FIELDS = (*_TEXT_FIELDS, "arguments", "input", "transcript", "data")


class ChatReplies(ReplyFormat):
    def stream(self, options: StreamOptions) -> Stream:
        return ChatStream(options)

    def answers(self, reply: Json) -> list[Items]:
        messages = (object_at(choice, "message") for choice in objects(reply.get("choices")))
        return [[_as_input(message)] for message in messages if message]

    def usage(self, reply: Json) -> Usage | None:
        if not (usage := object_at(reply, "usage")):
            return None
        details = usage.get("prompt_tokens_details")
        cached = number_at(details, "cached_tokens") or number_at(usage, "prompt_cache_hit_tokens")
        written = number_at(details, "cache_write_tokens") or number_at(usage, "cache_creation_input_tokens")
        cached = cached or number_at(usage, "cached_tokens") or number_at(reply.get("timings"), "cache_n")
        prompt, output = number_at(usage, "prompt_tokens"), number_at(usage, "completion_tokens")
        reports = bool(cached or details or "prompt_cache_hit_tokens" in usage)
        return Usage(prompt, cached, written, output, reports_cache=reports)

    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        earlier = [object_at(choice, "message") for reply in rounds[:-1] for choice in objects(reply.get("choices"))]
        choices = [_shown_choice(choice, earlier, screen) for choice in objects(rounds[-1].get("choices"))]
        first_id = {"id": rounds[0]["id"]} if "id" in rounds[0] else {}
        return rounds[-1] | first_id | {"choices": choices} | summed_output(rounds, "completion_tokens")

    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 0, "total_tokens": prompt_tokens}
        heading = {"id": f"chatcmpl-{name}", "object": "chat.completion", "created": 0, "model": model}
        return heading | {"choices": [choice], "usage": usage}

    def events(self, own_reply: Json) -> list[bytes]:
        envelope = own_reply | {"object": "chat.completion.chunk", "usage": None}
        chunks: list[Json] = [
            {"choices": [{"index": 0, "delta": own_reply["choices"][0]["message"], "finish_reason": None}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
            {"choices": [], "usage": own_reply["usage"]},
        ]
        return [*(sse.event(envelope | chunk, named=False) for chunk in chunks), sse.DONE]

    def is_cut_short(self, reply: Json) -> bool:
        return any(
            choice.get("finish_reason") in ("length", "content_filter") or object_at(choice, "message").get("refusal")
            for choice in objects(reply.get("choices"))
        )

    def usage_option(self, current: Any) -> Json:
        current = current if isinstance(current, dict) else {}
        return {} if current.get("include_usage") else {"stream_options": current | {"include_usage": True}}


def _as_input(message: Json) -> Json:
    kept = {name: value for name, value in message.items() if value not in (None, []) and name != "annotations"}
    return {"role": "assistant", "content": None if kept.get("tool_calls") else ""} | kept | {"role": "assistant"}


def _shown_choice(choice: Json, earlier: list[Json], screen: Screen) -> Json:
    message = dict(object_at(choice, "message"))
    for field in _TEXT_FIELDS if earlier else ():
        if texts := [text for said in (*earlier, message) if isinstance(text := said.get(field), str) and text]:
            message[field] = "\n\n".join(texts)
    calls = objects(message.get("tool_calls"))
    visible = [call for call in calls if not _is_hidden(call, screen)]
    if calls and not visible:
        del message["tool_calls"]
        reason = "length" if choice.get("finish_reason") == "length" else "stop"
        return choice | {"message": message | {"content": message.get("content") or ""}, "finish_reason": reason}
    return choice | {"message": message | ({"tool_calls": visible} if calls else {})}


def _is_hidden(call: Json, screen: Screen) -> bool:
    inner = object_at(call, "function") or object_at(call, "custom")
    return screen.hides(str(inner.get("name")), str(inner.get("arguments") or inner.get("input") or ""))


class ChatStream(Stream):
    """Fragments of calls may interleave, so under a screen all calls wait for the end of the answer."""

    def __init__(self, options: StreamOptions) -> None:
        self._envelope: Json = {}  # the fields that every chunk repeats
        self._said: dict[str, int] = {}  # for each text field, the last round that had any
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._choices: dict[int, Json] = {}
        self._calls: dict[tuple[int, Any], Json] = {}

    @property
    def is_complete(self) -> bool:
        """Some servers send no [DONE]."""
        return self.ended or any(choice["finish_reason"] for choice in self._choices.values())

    def feed(self, event: sse.Event) -> bytes:
        if (chunk := event.json()) is None:
            if event.data.strip() != b"[DONE]":
                return event.raw
            self.ended, self.closing = True, [event]
            return b""
        if chunk.get("error"):
            return self.fail(event)
        choices = objects(chunk.get("choices"))
        self.reply |= {name: value for name, value in chunk.items() if value and name != "choices"}
        for choice in choices:
            self._gather(choice)
        if not self._envelope and choices:
            self._envelope = {name: chunk[name] for name in ("id", "object", "created", "model") if name in chunk}
        if not choices and chunk.get("usage"):
            return event.raw if self.verbatim and not self.hide_usage else b""
        if self.verbatim or not choices:
            return event.raw
        shown = [part for choice in choices if (part := self._now(choice))]
        if shown == choices and self.round == 1 and not chunk.get("usage"):
            return event.raw
        rest = {name: value for name, value in chunk.items() if name != "usage"}
        return sse.event(rest | self._envelope | {"choices": shown}, named=False) if shown else b""

    def ending(self, shown: Json) -> bytes:
        chunks = []
        for choice in objects(shown.get("choices")):
            place = {name: value for name, value in choice.items() if name != "message"}
            for index, call in enumerate(objects(choice["message"].get("tool_calls"))):
                delta = {"tool_calls": [call | {"index": index}]}
                chunks.append(self._chunk([{"index": place["index"], "delta": delta, "finish_reason": None}]))
            chunks.append(self._chunk([place | {"delta": {}}]))
        if shown.get("usage") and not self.hide_usage:
            chunks.append(self._chunk([], usage=shown["usage"]))
        return b"".join(chunks) + sse.DONE

    def keep_alive(self) -> bytes:
        return self._chunk([{"index": 0, "delta": {}, "finish_reason": None}]) if self._envelope else b": waiting\n\n"

    def failure(self, error: Json) -> bytes:
        return sse.event(error, named=False)

    def _chunk(self, choices: list[Json], **fields: Any) -> bytes:
        return sse.event(self._envelope | {"choices": choices} | fields, named=False)

    def _gather(self, piece: Json) -> None:
        index, delta = number_at(piece, "index"), object_at(piece, "delta")
        choice = self._choices.setdefault(index, {"index": index, "message": {}, "finish_reason": None})
        self.reply["choices"] = list(self._choices.values())
        if piece.get("finish_reason"):
            choice |= {name: value for name, value in piece.items() if name not in ("delta", "logprobs", "message")}
        self.has_output |= any(value for name, value in delta.items() if name != "role")
        _grow(choice["message"], {name: value for name, value in delta.items() if name != "tool_calls"})
        for fragment in objects(delta.get("tool_calls")):
            key = index, number_at(fragment, "index")
            call = self._calls.get(key)
            # Gemini gives every call the same index, and tells them apart by id.
            if call is None or (fragment.get("id") and call.get("id") not in (None, fragment["id"])):
                call = self._calls[key] = {}
                choice["message"].setdefault("tool_calls", []).append(call)
            _grow(call, {name: value for name, value in fragment.items() if name != "index"})

    def _now(self, choice: Json) -> Json | None:
        """What of a choice's delta needn't wait."""
        original = object_at(choice, "delta")
        delta = {name: value for name, value in original.items() if name != "tool_calls"}
        if self.round > 1:
            delta.pop("role", None)
        for field in _TEXT_FIELDS:
            text = delta.get(field)
            if isinstance(text, str) and text and self._said.setdefault(field, self.round) < self.round:
                delta[field], self._said[field] = f"\n\n{text}", self.round
        if delta == original and not choice.get("finish_reason"):
            return choice
        return choice | {"delta": delta, "finish_reason": None} if any(delta.values()) else None


def _grow(whole: Json, piece: Json) -> None:
    for name, value in piece.items():
        known = whole.get(name)
        if isinstance(value, dict) and isinstance(known, dict | None):
            _grow(whole.setdefault(name, {}), value)
        elif isinstance(value, list) and isinstance(known, list):
            whole[name] = [*known, *value]
        elif name in _GROWING_FIELDS and isinstance(value, str) and isinstance(known, str):
            whole[name] = known + value
        elif value or (known is None and value is not None):
            whole[name] = value
