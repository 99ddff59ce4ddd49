"""Rules of Chat Completions: those of every provider, then those of a few."""

import json
from collections.abc import Iterator
from itertools import pairwise

from tierwise.simulator.prompt import Json, Prompt
from tierwise.simulator.signatures import thought_signature

INSTRUCTIONS = ("system", "developer")
_MAY_FOLLOW = {
    "start": ["user"],
    "user": ["assistant"],
    "assistant": ["user", "tool"],
    "tool": ["tool", "assistant"],
}
_MOST_TOOLS = 128
_UNCHECKED_SIGNATURE = "skip_thought_signature_validator"


def has_messages(prompt: Prompt) -> Iterator[str]:
    if not prompt.messages:
        yield "Invalid 'messages': empty array."


def calls_pair_with_results(prompt: Prompt) -> Iterator[str]:
    waiting: list[str] = []
    for message in [*prompt.messages, {"role": "end"}]:
        if message["role"] != "tool":
            if waiting:
                yield (
                    "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
                    f"'tool_call_id'. These have no response: {', '.join(waiting)}"
                )
            waiting = [call["id"] for call in _calls(message)]
        elif message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            yield "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'."


def nothing_is_empty(prompt: Prompt) -> Iterator[str]:
    for message in prompt.messages:
        if message.get("tool_calls") == []:
            yield "Invalid 'tool_calls': empty array."
        content = message.get("content")
        if content == []:
            yield "Invalid 'content': empty array."
        makes_calls = _calls(message) or message.get("function_call")
        if content is None and not makes_calls:
            yield "Invalid value for 'content': expected a string, got null."


def tools_are_few(prompt: Prompt) -> Iterator[str]:
    """OpenAI has this limit. Other servers of the API have higher ones."""
    if len(prompt.body.get("tools") or []) > _MOST_TOOLS:
        yield "Invalid 'tools': array too long."


def limit_has_its_new_name(prompt: Prompt) -> Iterator[str]:
    """OpenAI's reasoning models refuse the old name of the output limit."""
    if "max_tokens" in prompt.body:
        yield "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."


def tools_go_without_reasoning(prompt: Prompt) -> Iterator[str]:
    """GPT-5.6 takes tools only from a request that turns its reasoning off."""
    if prompt.body.get("tools") and prompt.body.get("reasoning_effort") != "none":
        yield f"Function tools with reasoning_effort are not supported for {prompt.body['model']}."


def arguments_are_json(prompt: Prompt) -> Iterator[str]:
    """Ollama parses the arguments of past calls."""
    for message in prompt.messages:
        for call in _calls(message):
            if "function" not in call:
                continue
            if not _is_json_object(call["function"]["arguments"]):
                yield "invalid tool call arguments"


def roles_alternate(prompt: Prompt) -> Iterator[str]:
    """In a strict chat template the user opens, no role speaks twice, and only the model follows a tool."""
    roles = [message["role"] for message in prompt.messages]
    while roles and roles[0] in INSTRUCTIONS:
        del roles[0]
    for earlier, later in pairwise(["start", *roles]):
        if later not in _MAY_FOLLOW.get(earlier, []):
            yield f"Conversation roles must alternate user/assistant/user/assistant/...: '{later}' follows '{earlier}'"


def every_answer_has_reasoning(prompt: Prompt) -> Iterator[str]:
    """DeepSeek wants the reasoning of every answer back, when it is in thinking mode and has tools."""
    if not prompt.body.get("tools"):
        return
    thinking = prompt.body.get("thinking") or {}
    if thinking.get("type") == "disabled":
        return
    for message in prompt.messages:
        if message["role"] == "assistant" and not message.get("reasoning_content"):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."


def calls_have_reasoning(prompt: Prompt) -> Iterator[str]:
    """Kimi wants the reasoning back in every message that makes calls."""
    for index, message in enumerate(prompt.messages):
        if _calls(message) and not message.get("reasoning_content"):
            yield f"thinking is enabled but reasoning_content is missing in tool call message {index}"


def current_turn_is_signed(prompt: Prompt) -> Iterator[str]:
    """Gemini checks the first call of each step since the user last spoke."""
    for message in reversed(prompt.messages):
        if message["role"] == "user":
            return
        for call in _calls(message)[:1]:
            signature = _signature(call)
            if not signature:
                yield "Function call is missing a thought_signature in functionCall parts."
            elif signature not in (thought_signature(call["id"]), _UNCHECKED_SIGNATURE):
                yield "Corrupted thought signature."


def calls_follow_input(prompt: Prompt) -> Iterator[str]:
    """Gemini allows calls only after a user's message or a tool's result."""
    earlier_role = None
    for message in prompt.messages:
        if _calls(message) and earlier_role not in ("user", "tool"):
            yield "A function call turn comes immediately after a user turn or after a function response turn."
        earlier_role = message["role"]


def _calls(message: Json) -> list[Json]:
    return message.get("tool_calls") or []


def _signature(call: Json) -> object:
    extra = call.get("extra_content", {})
    return extra.get("google", {}).get("thought_signature")


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


COMMON = (has_messages, calls_pair_with_results, nothing_is_empty)
