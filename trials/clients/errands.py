"""The scripted model's errands at the MCP server: one after the first rewrite, and one when that step is old.

It searches for the tool if it has not been shown it, and only once, so the second errand needs it to be loaded still.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.support.shapes import of_type
from tierwise.simulator import Call, Request

TOOL = "weigh_crate"
AFTER_FILES = (24, 43)


@dataclass(frozen=True)
class Depot:
    """How a client's model reaches the server's tool."""

    use: Callable[[str], Call]
    find: Call | None = None


@dataclass
class Errands:
    depot: Depot
    searched: bool = False
    sent: int = 0
    answered: set[int] = field(default_factory=set)
    unloaded: int = 0
    """The requests after the search in which the model could not have called the tool."""

    def next_call(self, request: Request, files_read: int) -> Call | None:
        if f"did {TOOL} for crate-{self.sent}".encode() in request.raw:
            self.answered.add(self.sent)
        is_loaded = _is_loaded(request)
        if self.searched and not is_loaded:
            self.unloaded += 1
        if self.sent == len(AFTER_FILES) or files_read < AFTER_FILES[self.sent]:
            return None
        if self.depot.find and not is_loaded and not self.searched:
            self.searched = True
            return self.depot.find
        self.sent += 1
        return self.depot.use(f"crate-{self.sent}")


def _is_loaded(request: Request) -> bool:
    """Whether the tool's schema is in the prompt: among the tools, or where a search found it."""
    body = request.body
    declared = [tool for tool in body.get("tools") or [] if tool.get("name", "").endswith(TOOL)]
    if any(not tool.get("defer_loading") for tool in declared):
        return True
    if "messages" in body:
        references = of_type(body["messages"], "tool_reference")
        return any(tool["name"] == reference["tool_name"] for tool in declared for reference in references)
    return TOOL in json.dumps(of_type(body["input"], "tool_search_output"))
