"""OpenAI Responses, without server-side state."""

from collections.abc import Iterator

from tierwise.simulator.apis.base import Turn, named_event, openai_error, pieces
from tierwise.simulator.prompt import Json, Prompt, parts_of
from tierwise.simulator.signatures import encrypted_reasoning


class Responses:
    name = "responses"

    def read(self, body: Json) -> Prompt:
        prompt = Prompt(body)
        prompt.add("tools", body.get("tools") or [])
        prompt.add("developer", parts_of(body.get("instructions"), "input_text"))
        for item in items_of(body):
            if "role" in item and "content" in item:
                text_type = "output_text" if item["role"] == "assistant" else "input_text"
                prompt.add(item["role"], parts_of(item["content"], text_type))
            elif item["type"].endswith("_output") and isinstance(item.get("output"), str | list):
                prompt.add("tool", [{"call_id": item.get("call_id")}, *parts_of(item["output"], "input_text")])
            else:
                prompt.add("assistant", [{key: value for key, value in item.items() if key not in ("id", "status")}])
        return prompt

    def whole(self, turn: Turn) -> Json:
        usage = turn.usage
        return {
            "id": f"resp_{turn.number}",
            "object": "response",
            "created_at": 0,
            "status": "completed",
            "model": turn.body.get("model"),
            "output": list(_output(turn)),
            "parallel_tool_calls": True,
            "tool_choice": turn.body.get("tool_choice", "auto"),
            "tools": turn.body.get("tools") or [],
            "usage": {
                "input_tokens": usage.prompt,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.written},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.prompt + usage.output,
            },
        }

    def stream(self, turn: Turn) -> Iterator[bytes]:
        for number, event in enumerate(_events(self.whole(turn))):
            yield named_event(event | {"sequence_number": number})

    def error(self, message: str) -> Json:
        return openai_error(message, "input")

    def overflow(self, tokens: int, window: int) -> Json:
        return openai_error("Your input exceeds the context window of this model.", "input", "context_length_exceeded")


def items_of(body: Json) -> list[Json]:
    given = body["input"]
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


def _output(turn: Turn) -> Iterator[Json]:
    answer = turn.answer
    # An item's id ends with that of the reasoning it came with, which lets the rules find siblings.
    stem = f"rs_{turn.number}" if answer.thinking else str(turn.number)
    if answer.thinking:
        summary = [{"type": "summary_text", "text": answer.thinking}]
        yield {"type": "reasoning", "id": stem, "summary": summary, "encrypted_content": encrypted_reasoning(stem)}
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


def _events(response: Json) -> Iterator[Json]:
    opening: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(response["output"]):
        emptied, filling = _split(item)
        yield {"type": "response.output_item.added", "output_index": index, "item": item | emptied}
        for event in filling:
            yield event | {"output_index": index, "item_id": item["id"]}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}


def _split(item: Json) -> tuple[Json, list[Json]]:
    """The fields that start empty, and the events that fill them."""
    if item["type"] == "reasoning":
        return {"summary": [], "encrypted_content": None}, []
    if item["type"] == "function_call":
        kind = "response.function_call_arguments"
        events: list[Json] = [{"type": f"{kind}.delta", "delta": piece} for piece in pieces(item["arguments"])]
        events.append({"type": f"{kind}.done", "name": item["name"], "arguments": item["arguments"]})
        return {"arguments": "", "status": "in_progress"}, events
    part = item["content"][0]
    events = [
        {"type": "response.content_part.added", "part": part | {"text": ""}},
        *({"type": "response.output_text.delta", "delta": piece, "logprobs": []} for piece in pieces(part["text"])),
        {"type": "response.output_text.done", "text": part["text"], "logprobs": []},
        {"type": "response.content_part.done", "part": part},
    ]
    return {"content": [], "status": "in_progress"}, [event | {"content_index": 0} for event in events]
