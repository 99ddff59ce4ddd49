"""Rules of OpenAI Responses."""

import re
from collections.abc import Iterator
from itertools import pairwise

from tierwise.simulator.apis.responses import items_of
from tierwise.simulator.prompt import Prompt
from tierwise.simulator.signatures import encrypted_reasoning


def calls_pair_with_outputs(prompt: Prompt) -> Iterator[str]:
    if prompt.body.get("previous_response_id") or prompt.body.get("conversation"):
        return  # the calls may be on the server
    waiting: set[str] = set()
    for item in items_of(prompt.body):
        if "call_id" not in item:
            continue
        if not item["type"].endswith("_output"):
            waiting.add(item["call_id"])
        elif item["call_id"] in waiting:
            waiting.remove(item["call_id"])
        else:
            yield f"No tool call found for function call output with call_id {item['call_id']}."
    for call_id in sorted(waiting):
        yield f"No tool output found for function call {call_id}."


def call_ids_have_their_prefix(prompt: Prompt) -> Iterator[str]:
    for item in items_of(prompt.body):
        if item.get("type") == "function_call" and not (item.get("id") or "fc").startswith("fc"):
            yield f"Invalid 'id': '{item['id']}'. Expected an ID that begins with 'fc'."


def reasoning_stays_with_its_siblings(prompt: Prompt) -> Iterator[str]:
    seen = set()
    for item, following in pairwise([*items_of(prompt.body), {}]):
        name = item.get("id") or ""
        if item.get("type") == "reasoning":
            seen.add(name)
            if following.get("role") != "assistant" and not following.get("type", "").endswith(("_call", "program")):
                yield f"Item '{name}' of type 'reasoning' was provided without its required following item."
        elif (reasoning := re.search(r"rs_\d+$", name)) and reasoning[0] not in seen:
            yield f"Item '{name}' was provided without its required 'reasoning' item: '{reasoning[0]}'."


def reasoning_is_unaltered(prompt: Prompt) -> Iterator[str]:
    for item in items_of(prompt.body):
        if item.get("type") != "reasoning":
            continue
        if item.get("encrypted_content"):
            if item["encrypted_content"] != encrypted_reasoning(item["id"]):
                yield f"invalid_encrypted_content: the content of item {item['id']} could not be verified."
        elif prompt.body.get("store") is False:
            yield f"Item '{item['id']}' not found. Items are not persisted when `store` is set to false."


def compaction_trigger_is_last(prompt: Prompt) -> Iterator[str]:
    if any(item.get("type") == "compaction_trigger" for item in items_of(prompt.body)[:-1]):
        yield "A 'compaction_trigger' item must be the last item of the input."


COMMON = (
    compaction_trigger_is_last,
    calls_pair_with_outputs,
    call_ids_have_their_prefix,
    reasoning_stays_with_its_siblings,
    reasoning_is_unaltered,
)
