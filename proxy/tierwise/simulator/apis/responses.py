"""OpenAI Responses. What the provider keeps between requests is in `stored.py`."""

from collections.abc import Iterator

from tierwise.simulator.apis.base import Streamed, Turn, named_event, openai_error, pieces
from tierwise.simulator.prompt import Json, Prompt, Usage, count_tokens, parts_of, without
from tierwise.simulator.script import Answer
from tierwise.simulator.signatures import encrypted_reasoning


class Responses:
    name = "responses"

    def read(self, body: Json) -> Prompt:
        prompt = Prompt(body)
        prompt.add("tools", body.get("tools") or [])
        instructions = parts_of(body.get("instructions"), "input_text")
        prompt.add("developer", instructions)
        for item in items_of(body):
            _add_item(prompt, item)
        return prompt

    def whole(self, turn: Turn) -> Json:
        if turn.body.get("background"):
            return finished(turn) | {"status": "queued", "output": [], "usage": None}
        return finished(turn)

    def stream(self, turn: Turn) -> Iterator[bytes]:
        response = finished(turn)
        for number, event in enumerate(_events(response)):
            yield named_event(event | {"sequence_number": number})

    def error(self, message: str) -> Json:
        return openai_error(message, "input")

    def overflow(self, tokens: int, window: int) -> Json:
        return openai_error("Your input exceeds the context window of this model.", "input", "context_length_exceeded")


def finished(turn: Turn) -> Json:
    """Returns a response as it is once the model has ended."""
    repeated: Json = {name: turn.body[name] for name in ("store", "background") if name in turn.body}
    return {
        "id": f"resp_{turn.number}",
        "object": "response",
        "created_at": 0,
        "status": "completed",
        "model": turn.body.get("model"),
        "output": list(_output(turn)),
        "parallel_tool_calls": True,
        "previous_response_id": turn.body.get("previous_response_id"),
        "tool_choice": turn.body.get("tool_choice", "auto"),
        "tools": turn.body.get("tools") or [],
        "usage": _usage(turn.usage, count_tokens(turn.answer.thinking)),
        **repeated,
    }


def items_of(body: Json) -> list[Json]:
    """Returns a request's input as items. A string stands for one message of the user's."""
    given = body.get("input", []) if body.get("previous_response_id") else body["input"]
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    return list(given)


def _add_item(prompt: Prompt, item: Json) -> None:
    if "role" in item and "content" in item:
        role = item["role"]
        text_type = "output_text" if role == "assistant" else "input_text"
        parts = parts_of(item["content"], text_type)
    elif _is_tool_output(item):
        role = "tool"
        parts = [{"call_id": item.get("call_id")}]
        parts += parts_of(item["output"], "input_text")
    else:
        role = "assistant"
        parts = [without(item, "id", "status")]
    prompt.add(role, parts)


def _is_tool_output(item: Json) -> bool:
    if not item["type"].endswith("_output"):
        return False
    return isinstance(item.get("output"), str | list)


def _usage(usage: Usage, reasoning_tokens: int) -> Json:
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
        "total_tokens": usage.prompt + usage.output,
    }


def _output(turn: Turn) -> Iterator[Json]:
    answer = turn.answer
    stem = str(turn.number)
    if answer.thinking:
        # An item's id ends with that of the reasoning it came with, which lets the rules find siblings.
        stem = f"rs_{turn.number}"
        yield _reasoning(stem, answer)
    if answer.text:
        yield {
            "type": "message",
            "id": f"msg_{stem}",
            "role": "assistant",
            "status": "completed",
            "phase": "commentary" if answer.calls else "final_answer",
            "content": [{"type": "output_text", "text": answer.text, "annotations": []}],
        }
    for index, call in enumerate(answer.calls):
        yield {
            "type": "function_call",
            "id": f"fc_{index}_{stem}",
            "call_id": f"call_{turn.number}_{index}",
            "name": call.name,
            "arguments": call.arguments_json,
            "status": "completed",
        }


def _reasoning(item_id: str, answer: Answer) -> Json:
    item: Json = {"type": "reasoning", "id": item_id, "summary": []}
    if not answer.withholds_thinking:
        item["summary"] = [{"type": "summary_text", "text": answer.thinking}]
        item["encrypted_content"] = encrypted_reasoning(item_id)
    return item


def _events(response: Json) -> Iterator[Json]:
    """Yields the events that stream a finished response."""
    opening: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(response["output"]):
        yield from _item_events(index, item)
    yield {"type": "response.completed", "response": response}


def _item_events(index: int, item: Json) -> Iterator[Json]:
    streamed = _STREAMED[item["type"]](item)
    opening = item | streamed.empty_fields
    yield {"type": "response.output_item.added", "output_index": index, "item": opening}
    for delta in streamed.deltas:
        yield delta | {"output_index": index, "item_id": item["id"]}
    yield {"type": "response.output_item.done", "output_index": index, "item": item}


def _streamed_reasoning(item: Json) -> Streamed:
    empty_fields: Json = {"summary": [], "encrypted_content": None}
    return Streamed(empty_fields, deltas=[])


def _streamed_call(item: Json) -> Streamed:
    arguments = item["arguments"]
    events = []
    for piece in pieces(arguments):
        events.append({"type": "response.function_call_arguments.delta", "delta": piece})
    done = {
        "type": "response.function_call_arguments.done",
        "name": item["name"],
        "arguments": arguments,
    }
    events.append(done)
    return Streamed({"arguments": "", "status": "in_progress"}, events)


def _streamed_message(item: Json) -> Streamed:
    [part] = item["content"]
    events = [event | {"content_index": 0} for event in _text_events(part)]
    return Streamed({"content": [], "status": "in_progress"}, events)


def _text_events(part: Json) -> Iterator[Json]:
    text = part["text"]
    opening = part | {"text": ""}
    yield {"type": "response.content_part.added", "part": opening}
    for piece in pieces(text):
        yield {"type": "response.output_text.delta", "delta": piece, "logprobs": []}
    yield {"type": "response.output_text.done", "text": text, "logprobs": []}
    yield {"type": "response.content_part.done", "part": part}


_STREAMED = {
    "reasoning": _streamed_reasoning,
    "function_call": _streamed_call,
    "message": _streamed_message,
}
