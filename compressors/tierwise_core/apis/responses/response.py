"""Whole responses of the Responses API."""

from collections.abc import Sequence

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
from tierwise_core.apis.responses.request import CALL_FIELDS
from tierwise_core.apis.responses.stream import ResponsesStream, is_hidden, own_events, without_our_tools
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Usage

# How the ids of our own replies begin. The provider has never seen them.
OWN_RESPONSE = "resp_tierwise"
OWN_ITEM = "msg_tierwise"

_OF_ONE_STEP = ("message", "reasoning", *CALL_FIELDS)  # any other output may come of a tool that the provider ran


class ResponsesReplies(ReplyFormat):
    keeps_answers = True

    def stream(self, options: StreamOptions) -> Stream:
        return ResponsesStream(options)

    def answers(self, reply: Json) -> list[Items]:
        output = _output(reply)
        return [output] if output else []

    def usage(self, reply: Json) -> Usage | None:
        usage = object_at(reply, "usage")
        if not usage:
            return None
        details = object_at(usage, "input_tokens_details")
        output = _output(reply)
        counted = Usage(
            prompt=number_at(usage, "input_tokens"),
            cached=number_at(details, "cached_tokens"),
            written=number_at(details, "cache_write_tokens"),
            output=number_at(usage, "output_tokens"),
            is_size=all(kind_of(item) in _OF_ONE_STEP for item in output),
            long_share=long_share(details.get("cache_write_tokens_details")),
            searches=sum(map(_is_search, output)),
        )
        return as_billed(counted, reply, usage)

    def is_cut_short(self, reply: Json) -> bool:
        return reply.get("status") == "incomplete" or self.is_refused(reply)

    def is_refused(self, reply: Json) -> bool:
        is_filtered = object_at(reply, "incomplete_details").get("reason") == "content_filter"
        if is_filtered or reply.get("status") in ("failed", "cancelled"):
            return True
        for item in _output(reply):
            blocks = objects(item.get("content"))
            if "refusal" in map(kind_of, blocks):
                return True
        return False

    def shown(self, rounds: Sequence[Json], screen: Screen) -> Json:
        shown = dict(rounds[-1])
        if not isinstance(shown.get("output"), list):  # such as an error
            return without_our_tools(shown, screen)
        output = []
        for reply in rounds:
            for item in _output(reply):
                if not is_hidden(item, screen):
                    output.append(item)
        shown["output"] = output
        shown |= summed_output(rounds, "output_tokens")
        first = rounds[0]
        if "tool_choice" in first:  # a later round may have had one of ours
            shown["tool_choice"] = first["tool_choice"]
        return without_our_tools(shown, screen)

    def own_reply(self, text: str, name: str, model: str, prompt_tokens: int) -> Json:
        message = {
            "type": "message",
            "id": OWN_ITEM + name,
            "status": "completed",
            "role": "assistant",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }
        usage = {
            "input_tokens": prompt_tokens,
            "output_tokens": 0,
            "total_tokens": prompt_tokens,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return {
            "id": OWN_RESPONSE + name,
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": "completed",
            "tools": [],
            "tool_choice": "auto",
            "parallel_tool_calls": True,
            "previous_response_id": None,
            "output": [message],
            "usage": usage,
        }

    def with_answer(self, own_reply: Json, answer: Items) -> Json:
        return own_reply | {"output": answer}

    def spelled(self, usage: Usage) -> Json:
        return {
            "input_tokens": usage.prompt,
            "output_tokens": usage.output,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
        }

    def events(self, own_reply: Json) -> list[bytes]:
        return own_events(own_reply)


def _output(reply: Json) -> Items:
    return objects(reply.get("output"))


def _is_search(item: Json) -> bool:
    """Tells whether an item is a billed search of the web. Opening a page that was found is free."""
    return kind_of(item) == "web_search_call" and kind_of(item.get("action")) in ("search", "")
