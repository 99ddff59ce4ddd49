"""The tools that we add to a request. Every word here is paid for in every request, so there are few."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import dumps
from tierwise_core.common.transcript import Count
from tierwise_core.conversation.view import Tool


class Definition(NamedTuple):
    """A tool of ours, before it is put in any API's form."""

    name: str
    description: str
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()

    @property
    def arguments(self) -> tuple[str, ...]:
        return self.required + self.optional


SEARCH = Definition(
    "context_search",
    "Search the originals of earlier messages that [tierwise: …] marks show were shortened.",
    required=("query",),
)
READ = Definition(
    "context_read",
    "Get the original of message id (m12 or m12-m20) instead of guessing or redoing work. Never copy a [tierwise: …]"
    " mark. pattern is a regex.",
    required=("id",),
    optional=("pattern", "json_path", "offset"),
)
ASK = Definition(
    "context_ask",
    "Have a helper answer from many earlier messages.",
    required=("question",),
)
SHOW = Definition(
    "show_context",
    "List earlier messages, or a range id.",
    optional=("id",),
)
RECALL = (SEARCH, READ, ASK, SHOW)

_ARGUMENT_TYPES = {"offset": "integer"}  # all others are strings


@cache
def rendered(definitions: tuple[Definition, ...], api: Api, count: Count) -> tuple[Tool, ...]:
    """Puts each definition in the API's wire format, and counts its tokens."""
    tools = []
    for definition in definitions:
        schema = _schema(definition)
        wire = dumps(api.tool(definition.name, definition.description, schema))
        tokens = count(wire.decode())
        tools.append(Tool(definition.name, wire, tokens))
    return tuple(tools)


def updated(frozen: Iterable[Tool], offered: Iterable[Tool]) -> tuple[Tool, ...]:
    """Returns the tools on offer, each in the wording that the conversation already has, so that its cache holds."""
    known = {tool.name: tool for tool in frozen}
    return tuple(known.get(tool.name, tool) for tool in offered)


def _schema(definition: Definition) -> dict[str, Any]:
    properties = {}
    for name in definition.arguments:
        properties[name] = {"type": _ARGUMENT_TYPES.get(name, "string")}
    schema: dict[str, Any] = {"type": "object", "properties": properties}
    if definition.required:
        schema["required"] = definition.required
    return schema
