"""The tools that we add to a request. Every word here is paid for in every request, so there are few."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import dumps
from tierwise_core.common.transcript import Count
from tierwise_core.conversation.view import Tool


class Definition(NamedTuple):
    name: str
    description: str
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()


SEARCH = Definition(
    "context_search",
    "Search the full originals of this conversation's earlier messages, which [tierwise: …] marks show were shortened."
    " Returns ids and snippets.",
    ("query",),
)
READ = Definition(
    "context_read",
    "Get the exact original of message id (m12) or a range (m12-m20). Use it instead of guessing or redoing work, and"
    " never copy a [tierwise: …] mark. Narrow with a regex pattern or a json_path; continue from a character offset.",
    ("id",),
    ("pattern", "json_path", "offset"),
)
ASK = Definition(
    "context_ask",
    "Have a helper search and read earlier messages for you, and answer briefly with ids. For more than you can read.",
    ("question",),
)
SHOW = Definition(
    "show_context", "List this conversation's messages, or a range id, with sizes, tiers and previews.", (), ("id",)
)
RECALL = (SEARCH, READ, ASK, SHOW)

_INTEGERS = ("offset",)


@cache
def rendered(definitions: tuple[Definition, ...], api: Api, count: Count) -> tuple[Tool, ...]:
    return tuple(
        Tool(definition.name, wire := dumps(_wire(definition, api)), count(wire.decode())) for definition in definitions
    )


def updated(frozen: Iterable[Tool], offered: Iterable[Tool]) -> tuple[Tool, ...]:
    """What is on offer, in the wording that the conversation already has."""
    known = {tool.name: tool for tool in frozen}
    return tuple(known.get(tool.name, tool) for tool in offered)


def _wire(definition: Definition, api: Api) -> object:
    names = (*definition.required, *definition.optional)
    properties = {name: {"type": "integer" if name in _INTEGERS else "string"} for name in names}
    required = {"required": definition.required} if definition.required else {}
    return api.tool(definition.name, definition.description, {"type": "object", "properties": properties} | required)
