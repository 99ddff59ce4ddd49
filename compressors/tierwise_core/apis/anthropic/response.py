"""Whole responses of the Messages API."""

from collections.abc import Sequence

from tierwise_core.apis.anthropic.stream import AnthropicStream, is_hidden, own_events
from tierwise_core.apis.billing import as_billed, long_share
from tierwise_core.apis.blocks import kind_of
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
from tierwise_core.common.usage import Pass, Tokens, Usage

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large", 504: "timeout_error"}


class AnthropicReplies(ReplyFormat):
    def stream(self, options: StreamOptions) -> Stream:
        return AnthropicStream(options)

    def answers(self, reply: Json) -> list[Items]:
        content = objects(reply.get("content"))
        if not content:
            return []
        return [[{"role": "assistant", "content": content}]]

    def usage(self, reply: Json) -> Usage | None:
        usage = object_at(reply, "usage")
        if not usage:
            return None
        steps = objects(usage.get("iterations")) or [usage]
        passes = tuple(map(_pass, steps))
        tools = object_at(usage, "server_tool_use")
        counted = Usage(
            prompt=sum(each.tokens.prompt for each in passes),
            cached=sum(each.tokens.cached for each in passes),
            written=sum(each.tokens.written for each in passes),
            output=sum(each.tokens.output for each in passes),
            is_size=len(steps) == 1 and not any(tools.values()),
            long_share=long_share(*(step.get("cache_creation") for step in steps)),
            searches=number_at(tools, "web_search_requests"),
            passes=passes if len(passes) > 1 else (),
        )
        return as_billed(counted, reply, usage)

    def is_cut_short(self, reply: Json) -> bool:
        return reply.get("stop_reason") in ("max_tokens", "refusal", "model_context_window_exceeded")

    def is_refused(self, reply: Json) -> bool:
        return reply.get("stop_reason") == "refusal"

    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        shown = dict(rounds[-1])
        if not isinstance(shown.get("content"), list):  # such as an error
            return shown
        blocks = []
        for reply in rounds:
            blocks += objects(reply.get("content"))
            if reply.get("container"):  # the client needs it to go on with the files that any round has made
                shown["container"] = reply["container"]
        content = [block for block in blocks if not is_hidden(block, screen)]
        shown["content"] = content
        has_lost_calls = len(content) < len(blocks) and "tool_use" not in map(kind_of, content)
        if shown.get("stop_reason") == "tool_use" and has_lost_calls:
            shown["stop_reason"] = "end_turn"
        return shown | summed_output(rounds, "output_tokens")

    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        return {
            "id": f"msg_{name}",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": prompt_tokens, "output_tokens": 0},
        }

    def with_answer(self, own_reply: Json, answer: Items) -> Json:
        content = []
        for message in answer:
            blocks = message.get("content")
            if isinstance(blocks, str):
                blocks = [{"type": "text", "text": blocks}]
            content += objects(blocks)
        return own_reply | {"content": content}

    def spelled(self, usage: Usage) -> Json:
        return {
            "input_tokens": usage.prompt - usage.cached - usage.written,
            "output_tokens": usage.output,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": usage.written,
        }

    def events(self, own_reply: Json) -> list[bytes]:
        return own_events(own_reply)

    def error(self, status: int, message: str) -> Json:
        general = "invalid_request_error" if status < 500 else "api_error"
        kind = _ERROR_TYPES.get(status, general)
        return {"type": "error", "error": {"type": kind, "message": message}}


def _pass(step: Json) -> Pass:
    cached = number_at(step, "cache_read_input_tokens")
    written = number_at(step, "cache_creation_input_tokens")
    prompt = number_at(step, "input_tokens") + cached + written
    output = number_at(step, "output_tokens")
    tokens = Tokens(prompt, cached, written, output, long_share(step.get("cache_creation")))
    return Pass(tokens, str(step.get("model") or ""))
