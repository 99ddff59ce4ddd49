"""Rules of Gemini's own API."""

from collections.abc import Iterator
from itertools import pairwise

from tierwise.simulator.apis.gemini import Content, camel, contents_of, is_older, listed
from tierwise.simulator.prompt import Json, Prompt
from tierwise.simulator.signatures import is_placeholder, signed_place

_BESIDE_A_CACHE = {"systemInstruction", "tools", "toolConfig"}
_FIELDS = {
    *_BESIDE_A_CACHE,
    *("contents", "generationConfig", "safetySettings", "cachedContent", "labels", "serviceTier", "store"),
    *("model", "stream"),  # which the path has given
}
_NOTHING = Content("user", [])


def fields_are_known(prompt: Prompt) -> Iterator[str]:
    for name in sorted(prompt.body.keys() - _FIELDS):
        yield f'Invalid JSON payload received. Unknown name "{name}": Cannot find field.'


def contents_are_whole(prompt: Prompt) -> Iterator[str]:
    for content in listed(prompt.body["contents"]):
        parts = listed(content.get("parts"))
        if (content.get("role") or "user") not in ("user", "model"):
            yield "Please use a valid role: user, model."
        if not parts:
            yield "contents.parts must not be empty."
        if not all(parts):
            yield "required oneof field 'data' must have one initialized field"


def values_are_objects(prompt: Prompt) -> Iterator[str]:
    for content in contents_of(prompt.body):
        values = [call.get("args", {}) for call in content.all_of("functionCall")]
        values += [result["response"] for result in content.all_of("functionResponse")]
        if not all(isinstance(value, dict) for value in values):
            yield "Invalid value (type.googleapis.com/google.protobuf.Struct)"


def results_follow_calls(prompt: Prompt) -> Iterator[str]:
    """Where both a call and its result have an id, the ids must agree. The others pair by name."""
    contents = contents_of(prompt.body)
    if contents[0].all_of("functionCall"):
        yield "Please ensure that function call turn comes immediately after a user turn or a function response turn."
    for earlier, later in pairwise([_NOTHING, *contents]):
        calls = earlier.all_of("functionCall")
        results = later.all_of("functionResponse")
        if results and not calls:
            yield "Please ensure that function response turn comes immediately after a function call turn."
        if _names(calls) != _names(results) or (_ids(calls) and not _ids(results) <= _ids(calls)):
            yield "Please ensure that the number of function response parts is equal to the number of function calls."


def nested_parts_are_media(prompt: Prompt) -> Iterator[str]:
    for content in contents_of(prompt.body):
        for result in content.all_of("functionResponse"):
            if any("text" in part for part in listed(result.get("parts"))):
                yield "Invalid JSON payload received. Unknown name \"text\" at 'function_response.parts'."


def current_turn_is_signed(prompt: Prompt) -> Iterator[str]:
    """From Gemini 3 on, the first call of each answer since the user last spoke needs its signature."""
    if is_older(prompt.body):
        return
    for content in reversed(contents_of(prompt.body)):
        if content.role == "user" and not content.all_of("functionResponse"):
            return
        calls = [part for part in content.parts if "functionCall" in part]
        if calls and not calls[0].get("thoughtSignature"):
            yield "Function call is missing a thought_signature in functionCall parts."


def signatures_are_unaltered(prompt: Prompt) -> Iterator[str]:
    if any(signed_place(signature) is None for _, signature in _signatures(prompt)):
        yield "Corrupted thought signature."


def signatures_are_bound(prompt: Prompt) -> Iterator[str]:
    """Nobody has confirmed that Gemini ties a signature to the history before it. This is how it would refuse."""
    if any(signed_place(signature) != place for place, signature in _signatures(prompt)):
        yield "Corrupted thought signature."


def explicit_cache_has_the_preamble(prompt: Prompt) -> Iterator[str]:
    if prompt.body.get("cachedContent") and prompt.body.keys() & _BESIDE_A_CACHE:
        yield "CachedContent can not be used with a request setting system_instruction, tools or tool_config."


def older_models_have_one_kind_of_tool(prompt: Prompt) -> Iterator[str]:
    tools = [camel(tool) for tool in listed(prompt.body.get("tools"))]
    has_functions = any("functionDeclarations" in tool for tool in tools)
    if is_older(prompt.body) and has_functions and sum(map(len, tools)) > 1:
        yield "Multiple tools are supported only when they are all search tools."


def _names(calls: list[Json]) -> list[str]:
    return sorted(call["name"] for call in calls)


def _ids(calls: list[Json]) -> set[str]:
    return {call["id"] for call in calls if call.get("id")}


def _signatures(prompt: Prompt) -> Iterator[tuple[int, str]]:
    for place, content in enumerate(contents_of(prompt.body)):
        for part in content.parts:
            signature = part.get("thoughtSignature")
            if signature and not is_placeholder(signature):
                yield place, signature


COMMON = (
    fields_are_known,
    contents_are_whole,
    values_are_objects,
    results_follow_calls,
    nested_parts_are_media,
    current_turn_is_signed,
    signatures_are_unaltered,
    explicit_cache_has_the_preamble,
    older_models_have_one_kind_of_tool,
)
