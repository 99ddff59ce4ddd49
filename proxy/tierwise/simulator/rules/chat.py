"""Rules of Chat Completions: those of every provider, then those of a few."""

import json
from collections.abc import Iterator
from itertools import pairwise

from tierwise.simulator.prompt import Json, Prompt
from tierwise.simulator.signatures import thought_signature

INSTRUCTIONS = ("system", "developer")


def has_messages(prompt: Prompt) -> Iterator[str]:
    if not prompt.body["messages"]:
        yield "Invalid 'messages': empty array."


def calls_pair_with_results(prompt: Prompt) -> Iterator[str]:
    waiting: list[str] = []
    for message in [*prompt.body["messages"], {"role": "end"}]:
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
    for message in prompt.body["messages"]:
        if message.get("tool_calls") == []:
            yield "Invalid 'tool_calls': empty array."
        if message.get("content") == []:
            yield "Invalid 'content': empty array."
        if message.get("content") is None and not (_calls(message) or message.get("function_call")):
            yield "Invalid value for 'content': expected a string, got null."


def arguments_are_json(prompt: Prompt) -> Iterator[str]:
    """Ollama parses the arguments of past calls."""
    for message in prompt.body["messages"]:
        for call in _calls(message):
            if "function" in call and not _is_json_object(call["function"]["arguments"]):
                yield "invalid tool call arguments"


def roles_alternate(prompt: Prompt) -> Iterator[str]:
    """Strict chat templates: the user opens, no role speaks twice, and only the model follows a tool."""
    roles = [message["role"] for message in prompt.body["messages"]]
    while roles and roles[0] in INSTRUCTIONS:
        del roles[0]
    may_follow = {
        "start": ["user"],
        "user": ["assistant"],
        "assistant": ["user", "tool"],
        "tool": ["tool", "assistant"],
    }
    for earlier, later in pairwise(["start", *roles]):
        if later not in may_follow.get(earlier, []):
            yield f"Conversation roles must alternate user/assistant/user/assistant/...: '{later}' follows '{earlier}'"


def every_answer_has_reasoning(prompt: Prompt) -> Iterator[str]:
    """DeepSeek in thinking mode, when the request has tools."""
    if not prompt.body.get("tools") or (prompt.body.get("thinking") or {}).get("type") == "disabled":
        return
    for message in prompt.body["messages"]:
        if message["role"] == "assistant" and not message.get("reasoning_content"):
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."


def calls_have_reasoning(prompt: Prompt) -> Iterator[str]:
    """Kimi."""
    for index, message in enumerate(prompt.body["messages"]):
        if _calls(message) and not message.get("reasoning_content"):
            yield f"thinking is enabled but reasoning_content is missing in tool call message {index}"


def current_turn_is_signed(prompt: Prompt) -> Iterator[str]:
    """Gemini checks the first call of each step since the user last spoke."""
    for message in reversed(prompt.body["messages"]):
        if message["role"] == "user":
            return
        for call in _calls(message)[:1]:
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            if not signature:
                yield "Function call is missing a thought_signature in functionCall parts."
            elif signature not in (thought_signature(call["id"]), "skip_thought_signature_validator"):
                yield "Corrupted thought signature."


def calls_follow_input(prompt: Prompt) -> Iterator[str]:
    """Gemini."""
    for earlier, later in pairwise([{"role": "start"}, *prompt.body["messages"]]):
        if _calls(later) and earlier["role"] not in ("user", "tool"):
            yield "A function call turn comes immediately after a user turn or after a function response turn."


def _calls(message: Json) -> list[Json]:
    return message.get("tool_calls") or []


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


COMMON = (has_messages, calls_pair_with_results, nothing_is_empty)
