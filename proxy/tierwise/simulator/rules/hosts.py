"""Rules of particular hosts, which serve a model or an API that is not their own."""

import json
from collections.abc import Iterator

from tierwise.simulator.apis.responses import items_of
from tierwise.simulator.prompt import Prompt, parts_of
from tierwise.simulator.rules import Rule

_GROQ_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id"}
_PICTURE_TYPES = ("image", "image_url", "input_image")


def no_breakpoints(prompt: Prompt) -> Iterator[str]:
    """The backend of a ChatGPT sign-in has the same models as the API, without their markers."""
    if any(block.breakpoint for block in prompt.blocks):
        yield "prompt_cache_breakpoint is not supported on this model"


def messages_think_before_calls(prompt: Prompt) -> Iterator[str]:
    """DeepSeek and Kimi, over Messages."""
    for message in prompt.messages:
        kinds = {block["type"] for block in parts_of(message["content"])}
        if "tool_use" in kinds and "thinking" not in kinds:
            yield "The `content[].thinking` in the thinking mode must be passed back to the API."


def items_reason_before_calls(prompt: Prompt) -> Iterator[str]:
    """DeepSeek, over Responses."""
    has_reasoned = False
    for item in items_of(prompt.body):
        kind = item.get("type")
        if kind == "function_call" and not has_reasoned:
            yield "The `reasoning_text` in the thinking mode must be passed back to the API."
        if kind != "function_call" and item.get("role") != "assistant":
            has_reasoned = kind == "reasoning"


def only_known_fields(prompt: Prompt) -> Iterator[str]:
    """Groq refuses a field that it doesn't know, where other servers pass over it."""
    for message in prompt.messages:
        for field in message.keys() - _GROQ_FIELDS:
            yield f"property '{field}' is unsupported"


def spoken_turns_alternate(prompt: Prompt) -> Iterator[str]:
    """Mistral's templates count neither results nor the answers that made the calls."""
    spoken = [each for each in prompt.messages if each["role"] in ("user", "assistant") and not each.get("tool_calls")]
    for number, message in enumerate(spoken):
        if message["role"] != ("assistant" if number % 2 else "user"):
            yield "After the optional system message, conversation roles must alternate user/assistant/user/..."


def call_ids_have_nine_characters(prompt: Prompt) -> Iterator[str]:
    """Mistral's older templates demand this, even of the longer ids that their own server has made."""
    for message in prompt.messages:
        for call in message.get("tool_calls") or []:
            if len(call["id"]) != 9:
                yield "Tool call IDs should be alphanumeric strings with length 9!"


def at_most_pictures(most: int) -> Rule:
    def rule(prompt: Prompt) -> Iterator[str]:
        text = json.dumps(prompt.body)
        if sum(text.count(f'"type": "{kind}"') for kind in _PICTURE_TYPES) > most:
            yield f"At most {most} image(s) may be provided in one request."

    return rule
