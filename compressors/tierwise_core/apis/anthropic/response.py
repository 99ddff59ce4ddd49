"""Responses of the Messages API."""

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
from tierwise_core.apis.requests import Items, kind_of, without_nulls
from tierwise_core.common import sse
from tierwise_core.common.exact_json import BadJson, Json, dumps, loads
from tierwise_core.common.usage import Usage


class AnthropicReplies(ReplyFormat):
    def stream(self, options: StreamOptions) -> Stream:
        return AnthropicStream(options)

    def answers(self, reply: Json) -> list[Items]:
        content = objects(reply.get("content"))
        return [[{"role": "assistant", "content": content}]] if content else []

    def usage(self, reply: Json) -> Usage | None:
        if not (usage := object_at(reply, "usage")):
            return None
        steps = objects(usage.get("iterations")) or [usage]
        plain, cached, written, output = (
            sum(number_at(step, f"{name}_tokens") for step in steps)
            for name in ("input", "cache_read_input", "cache_creation_input", "output")
        )
        ran_tools = any(object_at(usage, "server_tool_use").values())
        return Usage(plain + cached + written, cached, written, output, is_size=len(steps) == 1 and not ran_tools)

    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        content = [block for reply in rounds for block in objects(reply.get("content")) if not _hidden(block, screen)]
        shown = rounds[-1] | {"id": rounds[0].get("id"), "content": content} | summed_output(rounds, "output_tokens")
        if shown.get("stop_reason") == "tool_use" and "tool_use" not in map(kind_of, content):
            shown["stop_reason"] = "end_turn"
        return shown

    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        heading = {"id": f"msg_{name}", "type": "message", "role": "assistant", "model": model}
        usage = {"input_tokens": prompt_tokens, "output_tokens": 0}
        content = [{"type": "text", "text": text}]
        return heading | {"content": content, "stop_reason": "end_turn", "stop_sequence": None, "usage": usage}

    def events(self, own_reply: Json) -> list[bytes]:
        delta, stop = (
            own_reply["content"][0] | {"type": "text_delta"},
            {"stop_reason": "end_turn", "stop_sequence": None},
        )
        events: list[Json] = [
            {"type": "message_start", "message": own_reply | {"content": [], "stop_reason": None}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": own_reply["usage"]},
            {"type": "message_stop"},
        ]
        return list(map(sse.event, events))

    def is_cut_short(self, reply: Json) -> bool:
        return reply.get("stop_reason") in ("max_tokens", "refusal", "model_context_window_exceeded")


def _hidden(block: Json, screen: Screen) -> bool:
    return kind_of(block) == "tool_use" and screen.hides(str(block.get("name")), dumps(block.get("input")).decode())


class AnthropicStream(Stream):
    def __init__(self, options: StreamOptions) -> None:
        self._started = False
        self._next_index = 0
        super().__init__(options)

    def begin_round(self) -> None:
        super().begin_round()
        self._blocks: dict[int, Json] = {}
        self._inputs: dict[int, list[str]] = {}
        self._held: dict[int, list[Json]] = {}
        self._indexes: dict[int, int] = {}  # the provider's, and the client's

    def feed(self, event: sse.Event) -> bytes:
        data = event.json() or {}
        kind = kind_of(data)
        if kind == "error":
            return self.fail(event)
        if kind == "message_start":
            self.reply = object_at(data, "message") | {"content": []}
            is_first, self._started = not self._started, True
            return event.raw if is_first or self.verbatim else b""
        if kind in ("message_delta", "message_stop"):
            usage = object_at(self.reply, "usage") | without_nulls(object_at(data, "usage"))
            self.reply |= object_at(data, "delta") | {"usage": usage}
            self.closing.append(event)
            self.ended = kind == "message_stop"
            return b""
        if not kind.startswith("content_block_"):
            return event.raw
        self.has_output = True
        index = number_at(data, "index")
        block = self._gather(kind, index, data)
        if self.screen and kind_of(block) == "tool_use":
            self._held.setdefault(index, []).append(data)
            if kind != "content_block_stop" or _hidden(block, self.screen):
                return b""
            return b"".join(sse.event(held | {"index": self._place(index)}) for held in self._held.pop(index))
        place = index if self.verbatim else self._place(index)
        return event.raw if place == index else sse.event(data | {"index": place})

    def ending(self, shown: Json) -> bytes:
        closing = [event.json() or {} for event in self.closing]
        for data in closing:
            if kind_of(data) == "message_delta":
                data["delta"] = object_at(data, "delta") | {"stop_reason": shown.get("stop_reason")}
                data["usage"] = shown["usage"] if self.round > 1 and "usage" in shown else data.get("usage")
        return b"".join(map(sse.event, closing))

    def keep_alive(self) -> bytes:
        return sse.event({"type": "ping"})

    def failure(self, error: Json) -> bytes:
        return sse.event(error | {"type": "error"})

    def _place(self, index: int) -> int:
        if index not in self._indexes:
            self._indexes[index], self._next_index = self._next_index, self._next_index + 1
        return self._indexes[index]

    def _gather(self, kind: str, index: int, data: Json) -> Json:
        if kind == "content_block_start":
            self._blocks[index] = dict(object_at(data, "content_block"))
            self.reply["content"] = list(self._blocks.values())
        block, delta = self._blocks.get(index, {}), object_at(data, "delta")
        for name, value in delta.items():
            if name == "partial_json":
                self._inputs.setdefault(index, []).append(str(value))
            elif name == "citation":
                block["citations"] = [*objects(block.get("citations")), value]
            elif name != "type":
                known = block.get(name)
                block[name] = known + value if isinstance(known, str) and isinstance(value, str) else value
        if kind == "content_block_stop" and (text := "".join(self._inputs.pop(index, ()))):
            try:
                block["input"] = loads(text)
            except BadJson:  # cut off by the output limit
                block["input"] = {"unfinished": text}
        return block
