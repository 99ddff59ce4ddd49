"""Rules of Anthropic Messages."""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from tierwise.simulator.prompt import Json, Prompt, parts_of
from tierwise.simulator.signatures import THINKING_TYPES, Binding, signs_text


def calls_pair_with_results(prompt: Prompt) -> Iterator[str]:
    """The turn after some calls must open with their results, and hold no other result."""
    turns = [[], *_turns(prompt), []]
    for asking, answering in pairwise(turns):
        calls = {call["id"] for call in _of_type("tool_use", asking)}
        results = [result["tool_use_id"] for result in _of_type("tool_result", answering)]
        opening = answering[: len(results)]
        answered = {block.get("tool_use_id") for block in opening}
        missing = calls - answered
        if missing:
            yield f"`tool_use` ids were found without `tool_result` blocks immediately after: {_listed(missing)}"
        orphans = set(results) - calls
        if orphans:
            yield f"unexpected `tool_use_id` found in `tool_result` blocks: {_listed(orphans)}"


def calls_are_well_formed(prompt: Prompt) -> Iterator[str]:
    calls = _of_type("tool_use", _blocks(prompt))
    ids = {call["id"] for call in calls}
    if len(ids) < len(calls):
        yield "`tool_use` ids must be unique"
    for call in calls:
        if not isinstance(call["input"], dict):
            yield "tool_use.input: Input should be a valid dictionary"
        if not re.fullmatch(r"[a-zA-Z0-9_-]+", call["id"]):
            yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'"


def nothing_is_empty(prompt: Prompt) -> Iterator[str]:
    for index, message in enumerate(prompt.messages):
        blocks = parts_of(message["content"])
        if not blocks:
            yield f"messages.{index}: all messages must have non-empty content"
        texts = (block["text"].strip() for block in _of_type("text", blocks))
        if not all(texts):
            yield f"messages.{index}: text content blocks must be non-empty"


def server_tools_are_whole(prompt: Prompt) -> Iterator[str]:
    """A server tool's result must follow its call, and the user may not speak between them."""
    waiting: set[str] = set()
    for _, role, block in _located(prompt):
        kind = block["type"]
        if kind == "server_tool_use":
            waiting.add(block["id"])
        elif kind.endswith("_tool_result"):
            call_id = block["tool_use_id"]
            if call_id not in waiting:
                yield f"unexpected `tool_use_id` found in `{kind}` blocks: {call_id}"
            waiting.discard(call_id)
        elif waiting and role == "user" and kind != "tool_result":
            yield f"only tool results may follow the unresolved server tool {min(waiting)}"


def markers_stay_out_of_results(prompt: Prompt) -> Iterator[str]:
    """No part of a result may be marked. Some reports have this refusal only for a result that is marked twice."""
    for result in _of_type("tool_result", _blocks(prompt)):
        parts = parts_of(result.get("content"))
        if any(part.get("cache_control") for part in parts):
            yield "cache_control may not be specified within `tool_result.content`."


def no_prefill(prompt: Prompt) -> Iterator[str]:
    """The assistant may have the last word only if a server tool paused its turn."""
    if not prompt.messages:
        yield "messages: at least one message is required"
        return
    last_role = prompt.messages[-1]["role"]
    if last_role == "assistant" and prompt.blocks[-1].kind != "server_tool_use":
        yield "This model does not support assistant message prefill."


def system_messages_follow_the_user(prompt: Prompt) -> Iterator[str]:
    roles = [role for role, _ in groupby(prompt.messages, _role)]
    for earlier, later in pairwise(["start", *roles, "end"]):
        starts_badly = later == "system" and earlier != "user"
        ends_badly = earlier == "system" and later not in ("assistant", "end")
        if starts_badly or ends_badly:
            yield "a system message must follow a user message, and be last or followed by an assistant message"


def turn_scoped_messages_are_unmarked(prompt: Prompt) -> Iterator[str]:
    for message in prompt.messages:
        is_marked = any(block.get("cache_control") for block in parts_of(message["content"]))
        if is_marked and message.get("clear_at") == "next_user_message":
            yield "cache_control is not permitted on a turn-scoped system message"


def thinking_is_unaltered(prompt: Prompt) -> Iterator[str]:
    for path, _, block in _located(prompt):
        if block["type"] != "thinking":
            continue
        if not signs_text(block["signature"], block["thinking"]):
            yield f"{path}: Invalid `signature` in `thinking` block."


def thinking_is_bound(prompt: Prompt) -> Iterator[str]:
    """Newer models tie each thinking block to all that came before it."""
    binding = Binding.at_start(prompt.body)
    for path, role, block in _located(prompt):
        if block["type"] in THINKING_TYPES:
            signature = block.get("signature") or block["data"]
            if not binding.holds(signature):
                yield (
                    f"{path}: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
                )
        binding.advance(role, block)


class _Located(NamedTuple):
    path: str  # as the provider writes it in a complaint
    role: str
    block: Json


def _located(prompt: Prompt) -> Iterator[_Located]:
    """Yields every block of every message, with where it stands."""
    for index, message in enumerate(prompt.messages):
        blocks = parts_of(message["content"])
        for position, block in enumerate(blocks):
            path = f"messages.{index}.content.{position}"
            yield _Located(path, message["role"], block)


def _blocks(prompt: Prompt) -> list[Json]:
    return [located.block for located in _located(prompt)]


def _turns(prompt: Prompt) -> Iterator[list[Json]]:
    """Yields the blocks of each turn. The API merges neighbouring messages of one role into a turn."""
    for _, messages in groupby(prompt.messages, _role):
        blocks = []
        for message in messages:
            blocks += parts_of(message["content"])
        yield blocks


def _role(message: Json) -> str:
    role: str = message["role"]
    return role


def _of_type(kind: str, blocks: list[Json]) -> list[Json]:
    return [block for block in blocks if block["type"] == kind]


def _listed(ids: set[str]) -> str:
    return ", ".join(sorted(ids))


COMMON = (
    calls_pair_with_results,
    calls_are_well_formed,
    nothing_is_empty,
    server_tools_are_whole,
    markers_stay_out_of_results,
    no_prefill,
    system_messages_follow_the_user,
    turn_scoped_messages_are_unmarked,
    thinking_is_unaltered,
)
