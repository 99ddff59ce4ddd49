"""Rules of Anthropic Messages."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from tierwise.simulator.prompt import Json, Prompt, parts_of
from tierwise.simulator.signatures import THINKING_TYPES, Binding, signs_text


def calls_pair_with_results(prompt: Prompt) -> Iterator[str]:
    for asked, answered in pairwise([[], *_turns(prompt), []]):
        calls = {block["id"] for block in asked if block["type"] == "tool_use"}
        results = [block["tool_use_id"] for block in answered if block["type"] == "tool_result"]
        leading = {block.get("tool_use_id") for block in answered[: len(results)]}
        if missing := sorted(calls - leading):
            yield f"`tool_use` ids were found without `tool_result` blocks immediately after: {', '.join(missing)}"
        if orphans := sorted(set(results) - calls):
            yield f"unexpected `tool_use_id` found in `tool_result` blocks: {', '.join(orphans)}"


def calls_are_well_formed(prompt: Prompt) -> Iterator[str]:
    calls = [block for turn in _turns(prompt) for block in turn if block["type"] == "tool_use"]
    if any(count > 1 for count in Counter(call["id"] for call in calls).values()):
        yield "`tool_use` ids must be unique"
    for call in calls:
        if not isinstance(call["input"], dict):
            yield "tool_use.input: Input should be a valid dictionary"
        if not re.fullmatch(r"[a-zA-Z0-9_-]+", call["id"]):
            yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"


def nothing_is_empty(prompt: Prompt) -> Iterator[str]:
    for index, message in enumerate(prompt.body["messages"]):
        blocks = parts_of(message["content"])
        if not blocks:
            yield f"messages.{index}: all messages must have non-empty content"
        if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield f"messages.{index}: text content blocks must be non-empty"


def server_tools_are_whole(prompt: Prompt) -> Iterator[str]:
    waiting: set[str] = set()
    for message in prompt.body["messages"]:
        for block in parts_of(message["content"]):
            if block["type"] == "server_tool_use":
                waiting.add(block["id"])
            elif block["type"].endswith("_tool_result"):
                if block["tool_use_id"] not in waiting:
                    yield f"unexpected `tool_use_id` found in `{block['type']}` blocks: {block['tool_use_id']}"
                waiting.discard(block["tool_use_id"])
            elif waiting and message["role"] == "user" and block["type"] != "tool_result":
                yield f"only tool results may follow the unresolved server tool {min(waiting)}"


def markers_stay_out_of_results(prompt: Prompt) -> Iterator[str]:
    """The strict reading: some reports have this refusal only for a result that is marked twice."""
    for block in (block for turn in _turns(prompt) for block in turn if block["type"] == "tool_result"):
        if any(part.get("cache_control") for part in parts_of(block.get("content"))):
            yield "cache_control may not be specified within `tool_result.content`."


def no_prefill(prompt: Prompt) -> Iterator[str]:
    if not prompt.body["messages"]:
        yield "messages: at least one message is required"
    elif prompt.body["messages"][-1]["role"] == "assistant" and prompt.blocks[-1].kind != "server_tool_use":
        yield "This model does not support assistant message prefill."


def system_messages_follow_the_user(prompt: Prompt) -> Iterator[str]:
    roles = ["start", *(role for role, _ in groupby(message["role"] for message in prompt.body["messages"])), "end"]
    for earlier, role, later in zip(roles, roles[1:], roles[2:], strict=False):
        if role == "system" and (earlier != "user" or later not in ("assistant", "end")):
            yield "a system message must follow a user message, and be last or followed by an assistant message"


def thinking_is_unaltered(prompt: Prompt) -> Iterator[str]:
    for index, message in enumerate(prompt.body["messages"]):
        for position, block in enumerate(parts_of(message["content"])):
            if block["type"] == "thinking" and not signs_text(block["signature"], block["thinking"]):
                yield f"messages.{index}.content.{position}: Invalid `signature` in `thinking` block."


def thinking_is_bound(prompt: Prompt) -> Iterator[str]:
    """Newer models tie each thinking block to all that came before it."""
    binding = Binding.at_start(prompt.body)
    for index, message in enumerate(prompt.body["messages"]):
        for position, block in enumerate(parts_of(message["content"])):
            if block["type"] in THINKING_TYPES and not binding.holds(block.get("signature") or block["data"]):
                yield (
                    f"messages.{index}.content.{position}: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )
            binding.advance(message["role"], block)


def _turns(prompt: Prompt) -> list[list[Json]]:
    """The blocks of each turn, as the API merges neighbouring messages of one role."""
    runs = groupby(prompt.body["messages"], key=lambda message: message["role"])
    return [[block for message in run for block in parts_of(message["content"])] for _, run in runs]


COMMON = (
    calls_pair_with_results,
    calls_are_well_formed,
    nothing_is_empty,
    server_tools_are_whole,
    markers_stay_out_of_results,
    no_prefill,
    system_messages_follow_the_user,
    thinking_is_unaltered,
)
