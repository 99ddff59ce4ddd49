"""Rules of OpenAI Responses."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from tierwise.simulator.apis.responses import items_of
from tierwise.simulator.prompt import Json, Prompt
from tierwise.simulator.signatures import encrypted_reasoning


def calls_pair_with_outputs(prompt: Prompt) -> Iterator[str]:
    body = prompt.body
    if body.get("conversation"):
        return  # the calls may be on the server
    waiting: set[str] = set()
    for item in items_of(body):
        if "call_id" not in item:
            continue
        call_id = item["call_id"]
        if not item["type"].endswith("_output"):
            waiting.add(call_id)
        elif call_id in waiting:
            waiting.remove(call_id)
        else:
            yield f"No tool call found for function call output with call_id {call_id}."
    for call_id in sorted(waiting):
        yield f"No tool output found for function call {call_id}."


def call_ids_have_their_prefix(prompt: Prompt) -> Iterator[str]:
    for call in _of_type("function_call", items_of(prompt.body)):
        item_id = call.get("id")
        if item_id and not item_id.startswith("fc"):
            yield f"Invalid 'id': '{item_id}'. Expected an ID that begins with 'fc'."


def ids_are_unique(prompt: Prompt) -> Iterator[str]:
    counts = Counter(item.get("id") for item in items_of(prompt.body))
    for item_id, count in counts.items():
        if item_id and count > 1:
            yield f"Duplicate item found with id {item_id}."


def reasoning_stays_with_its_siblings(prompt: Prompt) -> Iterator[str]:
    """A reasoning item needs the output that it led to, and that output needs the reasoning."""
    seen = set()
    items = items_of(prompt.body)
    for item, following in pairwise([*items, {}]):
        item_id = item.get("id") or ""
        if item.get("type") == "reasoning":
            seen.add(item_id)
            if not _is_output(following):
                yield f"Item '{item_id}' of type 'reasoning' was provided without its required following item."
            continue
        reasoning = re.search(r"rs_\d+$", item_id)
        if reasoning and reasoning[0] not in seen:
            yield f"Item '{item_id}' was provided without its required 'reasoning' item: '{reasoning[0]}'."


def reasoning_is_unaltered(prompt: Prompt) -> Iterator[str]:
    for item in _of_type("reasoning", items_of(prompt.body)):
        content = item.get("encrypted_content")
        if content:
            if content != encrypted_reasoning(item["id"]):
                yield f"invalid_encrypted_content: the content of item {item['id']} could not be verified."
        elif prompt.body.get("store") is False:
            yield f"Item '{item['id']}' not found. Items are not persisted when `store` is set to false."


def compaction_trigger_is_last(prompt: Prompt) -> Iterator[str]:
    all_but_last = items_of(prompt.body)[:-1]
    if _of_type("compaction_trigger", all_but_last):
        yield "A 'compaction_trigger' item must be the last item of the input."


def _of_type(kind: str, items: list[Json]) -> list[Json]:
    return [item for item in items if item.get("type") == kind]


def _is_output(item: Json) -> bool:
    """Tells whether the model wrote an item: a message of its own, a call or a program."""
    if item.get("role") == "assistant":
        return True
    kind: str = item.get("type", "")
    return kind.endswith(("_call", "program"))


COMMON = (
    compaction_trigger_is_last,
    calls_pair_with_outputs,
    call_ids_have_their_prefix,
    ids_are_unique,
    reasoning_stays_with_its_siblings,
    reasoning_is_unaltered,
)
