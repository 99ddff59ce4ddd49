"""Whole responses of the Converse API."""

from collections.abc import Sequence

from tierwise_core.apis.converse.blocks import answer_blocks, apps_call, blocks_of, is_blank, output
from tierwise_core.apis.converse.stream import ConverseStream, is_hidden, own_events
from tierwise_core.apis.messages import Items
from tierwise_core.apis.replies import ReplyFormat, Screen, Stream, StreamOptions, number_at, object_at, objects
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Usage

_REFUSALS = ("guardrail_intervened", "content_filtered", "refusal")
_BREAKS = ("max_tokens", "model_context_window_exceeded", "malformed_model_output", "malformed_tool_use")


class ConverseReplies(ReplyFormat):
    def stream(self, options: StreamOptions) -> Stream:
        return ConverseStream(options)

    def answers(self, reply: Json) -> list[Items]:
        content = [block for block in answer_blocks(reply) if not is_blank(block)]
        if not content:
            return []
        return [[{"role": "assistant", "content": content}]]

    def usage(self, reply: Json) -> Usage | None:
        usage = object_at(reply, "usage")
        if not usage:
            return None
        cached = number_at(usage, "cacheReadInputTokens")
        written = number_at(usage, "cacheWriteInputTokens")
        tier = object_at(reply, "serviceTier").get("type")
        return Usage(
            prompt=number_at(usage, "inputTokens") + cached + written,
            cached=cached,
            written=written,
            output=number_at(usage, "outputTokens"),
            is_size=not any("toolResult" in block for block in answer_blocks(reply)),
            long_share=_long_share(objects(usage.get("cacheDetails"))),
            terms=(tier,) if isinstance(tier, str) else (),
        )

    def is_cut_short(self, reply: Json) -> bool:
        return reply.get("stopReason") in (*_BREAKS, *_REFUSALS)

    def is_refused(self, reply: Json) -> bool:
        return reply.get("stopReason") in _REFUSALS

    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        last = rounds[-1]
        if "output" not in last:  # such as an error
            return dict(last)
        blocks = [block for reply in rounds for block in answer_blocks(reply)]
        content = [block for block in blocks if not is_hidden(block, screen)]
        shown = last | output(content)
        has_lost_calls = len(content) < len(blocks) and not any(map(apps_call, content))
        if shown.get("stopReason") == "tool_use" and has_lost_calls:
            shown["stopReason"] = "end_turn"
        if object_at(last, "usage"):
            shown["usage"] = _with_output_of(rounds[:-1], last["usage"])
        return shown

    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        usage = {"inputTokens": prompt_tokens, "outputTokens": 0, "totalTokens": prompt_tokens}
        return output([{"text": text}]) | {"stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 0}}

    def with_answer(self, own_reply: Json, answer: Items) -> Json:
        return own_reply | output([block for message in answer for block in blocks_of(message)])

    def spelled(self, usage: Usage) -> Json:
        return {
            "inputTokens": usage.prompt - usage.cached - usage.written,
            "outputTokens": usage.output,
            "totalTokens": usage.prompt + usage.output,
            "cacheReadInputTokens": usage.cached,
            "cacheWriteInputTokens": usage.written,
        }

    def events(self, own_reply: Json) -> list[bytes]:
        return own_events(own_reply)

    def error(self, status: int, message: str) -> Json:
        return {"message": message}


def _long_share(writes: list[Json]) -> float | None:
    total = sum(number_at(write, "inputTokens") for write in writes)
    long = sum(number_at(write, "inputTokens") for write in writes if write.get("ttl") == "1h")
    return long / total if total else None


def _with_output_of(earlier: Sequence[Json], usage: Json) -> Json:
    added = sum(number_at(reply.get("usage"), "outputTokens") for reply in earlier)
    sums = {name: number_at(usage, name) + added for name in ("outputTokens", "totalTokens") if name in usage}
    return usage | sums
