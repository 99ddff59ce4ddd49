"""Rules of Bedrock's Converse, beside those of the model behind it."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tierwise.simulator.converse_blocks import as_messages
from tierwise.simulator.prompt import Json, Prompt
from tierwise.simulator.rules import Rule


def behind_it(rules: tuple[Rule, ...]) -> Rule:
    """Returns a rule that holds a request to the rules of Messages, once Bedrock has turned it into that."""

    def model_accepts(prompt: Prompt) -> Iterator[str]:
        turned = Prompt(as_messages(prompt.body), prompt.blocks)
        for rule in rules:
            for complaint in rule(turned):
                yield f"The model returned the following errors: {complaint}"

    return model_accepts


def user_speaks_first(prompt: Prompt) -> Iterator[str]:
    if prompt.messages and prompt.messages[0]["role"] != "user":
        yield "A conversation must start with a user message."


def tool_blocks_have_tools(prompt: Prompt) -> Iterator[str]:
    has_tools = prompt.body.get("toolConfig", {}).get("tools")
    if not has_tools and (_of_kind("toolUse", prompt) or _of_kind("toolResult", prompt)):
        yield "The toolConfig field must be defined when using toolUse and toolResult content blocks."


def fields_are_its_own(prompt: Prompt) -> Iterator[str]:
    choice = prompt.body.get("toolConfig", {}).get("toolChoice", {"auto": {}})
    if list(choice) not in (["auto"], ["any"], ["tool"]):
        yield "toolChoice must set one of auto, any and tool."
    for name in prompt.body.keys() & {"tools", "tool_choice", "max_tokens", "stream_options"}:
        yield f"extraneous key [{name}] is not permitted"


def nothing_is_blank(prompt: Prompt) -> Iterator[str]:
    for text in _of_kind("text", prompt):
        if not text.strip():
            yield "The text field in the ContentBlock object is blank."
    for result in _of_kind("toolResult", prompt):
        if result.get("status") == "error" and not result["content"]:
            yield "The content field of a toolResult cannot be empty when status value is error."


def cache_points_follow_content(prompt: Prompt) -> Iterator[str]:
    for blocks in _lists(prompt):
        for earlier, later in pairwise([{"cachePoint": {}}, *blocks]):
            if "cachePoint" not in later:
                continue
            if "cachePoint" in earlier:
                yield "There is nothing available to cache. Please remove the invalid cache point and try again."
            if "reasoningContent" in earlier:
                yield "Cache point cannot be inserted after reasoning block."


def documents_have_distinct_names(prompt: Prompt) -> Iterator[str]:
    names = [document["name"] for document in _of_kind("document", prompt)]
    if len(set(names)) < len(names):
        yield "Messages can't contain duplicate document names."


# Of models other than Claude


def no_cache_points(prompt: Prompt) -> Iterator[str]:
    if prompt.markers():
        yield "You invoked an unsupported model or your request did not allow prompt caching."


def roles_alternate(prompt: Prompt) -> Iterator[str]:
    for earlier, later in pairwise(prompt.messages):
        if earlier["role"] == later["role"]:
            yield "A conversation must alternate between user and assistant roles."


def results_are_plain_and_alone(prompt: Prompt) -> Iterator[str]:
    for message in prompt.messages:
        if len({"toolResult" in block for block in message["content"]}) > 1:
            yield "Conversation blocks and tool result blocks cannot be provided in the same turn."
    for result in _of_kind("toolResult", prompt):
        if "status" in result:
            yield "This model doesn't support the status field."
        if any("image" in block for block in result["content"]):
            yield "This model doesn't support the image field for user messages."


def _lists(prompt: Prompt) -> Iterator[list[Json]]:
    """Yields each list of blocks in a request, those inside results too."""
    yield prompt.body.get("toolConfig", {}).get("tools", [])
    yield prompt.body.get("system", [])
    for message in prompt.messages:
        yield message["content"]
        for block in message["content"]:
            if "toolResult" in block:
                yield block["toolResult"]["content"]


def _of_kind(kind: str, prompt: Prompt) -> list[Any]:
    return [block[kind] for blocks in _lists(prompt) for block in blocks if kind in block]


COMMON = (
    user_speaks_first,
    tool_blocks_have_tools,
    fields_are_its_own,
    nothing_is_blank,
    cache_points_follow_content,
    documents_have_distinct_names,
)
