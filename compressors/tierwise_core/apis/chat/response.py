"""Whole responses of Chat Completions."""

from collections.abc import Sequence
from typing import Any

from tierwise_core.apis.billing import as_billed, long_share
from tierwise_core.apis.chat.joining import joined, messages_of
from tierwise_core.apis.chat.stream import ChatStream, is_hidden, own_events
from tierwise_core.apis.messages import Items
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
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Usage

# What DeepSeek, Kimi, Mistral and gateways to Claude call the tokens that were read from the cache.
_READ_FIELDS = ("prompt_cache_hit_tokens", "cached_tokens", "num_cached_tokens", "cache_read_input_tokens")

_NOT_ECHOED = ("role", "annotations", "channel", "executed_tools", "token_id")


class ChatReplies(ReplyFormat):
    def stream(self, options: StreamOptions) -> Stream:
        return ChatStream(options)

    def answers(self, reply: Json) -> list[Items]:
        return [[_as_input(message)] for message in messages_of([reply]) if message]

    def usage(self, reply: Json) -> Usage | None:
        usage = object_at(reply, "usage") or object_at(reply.get("x_groq"), "usage")
        if not usage:
            return None
        details = object_at(usage, "prompt_tokens_details") or object_at(usage, "prompt_token_details")
        reads = [number_at(usage, field) for field in _READ_FIELDS if usage.get(field) is not None]
        cached = max(number_at(details, "cached_tokens"), number_at(reply.get("timings"), "cache_n"), *reads)
        counted = Usage(
            prompt=number_at(usage, "prompt_tokens"),
            cached=cached,
            written=number_at(details, "cache_write_tokens") or number_at(usage, "cache_creation_input_tokens"),
            output=number_at(usage, "completion_tokens"),
            reports_cache=bool(cached or details or reads),
            long_share=long_share(details.get("cache_creation_token_details") or usage.get("cache_creation")),
        )
        return as_billed(counted, reply, usage)

    def is_cut_short(self, reply: Json) -> bool:
        reasons = [choice.get("finish_reason") for choice in objects(reply.get("choices"))]
        return "length" in reasons or self.is_refused(reply)

    def is_refused(self, reply: Json) -> bool:
        for choice in objects(reply.get("choices")):
            if choice.get("finish_reason") in ("content_filter", "error"):
                return True
            if object_at(choice, "message").get("refusal"):
                return True
        return False

    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        shown = dict(rounds[-1])
        choices = objects(shown.get("choices"))
        if choices:
            earlier = messages_of(rounds[:-1])
            shown["choices"] = [_shown_choice(choice, earlier, screen) for choice in choices]
        return shown | summed_output(rounds, "completion_tokens")

    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        message = {"role": "assistant", "content": text}
        return {
            "id": f"chatcmpl-{name}",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 0, "total_tokens": prompt_tokens},
        }

    def with_answer(self, own_reply: Json, answer: Items) -> Json:
        choices = [{"index": 0, "message": message, "finish_reason": "stop"} for message in answer]
        return own_reply | {"choices": choices}

    def spelled(self, usage: Usage) -> Json:
        return {
            "prompt_tokens": usage.prompt,
            "completion_tokens": usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
        }

    def events(self, own_reply: Json) -> list[bytes]:
        return own_events(own_reply)

    def usage_option(self, current: Any) -> Json:
        if not isinstance(current, dict):
            current = {}
        if current.get("include_usage"):
            return {}
        return {"stream_options": current | {"include_usage": True}}


def _as_input(message: Json) -> Json:
    """Returns an answer as a client would send it back, without the fields that only a response has."""
    echoed: Json = {"role": "assistant", "content": ""}
    if message.get("tool_calls"):
        echoed["content"] = None
    for name, value in message.items():
        is_empty = value in (None, [])
        if not is_empty and name not in _NOT_ECHOED:
            echoed[name] = value
    return echoed


def _shown_choice(choice: Json, earlier: list[Json], screen: Screen) -> Json:
    """Returns a choice of the last round, with the text of the earlier rounds and without the hidden calls."""
    message = object_at(choice, "message")
    calls = objects(message.get("tool_calls"))
    visible = [call for call in calls if not is_hidden(call, screen)]
    if not earlier and visible == calls:
        return choice

    message = joined([*earlier, message])
    shown = choice | {"message": message}
    if visible:
        message["tool_calls"] = visible
    elif calls:
        del message["tool_calls"]
        message["content"] = message.get("content") or ""
        if choice.get("finish_reason") == "tool_calls":
            shown["finish_reason"] = "stop"
    return shown
