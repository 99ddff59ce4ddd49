"""What a simulated model can read of a request, in any API."""

import re
from collections.abc import Iterator
from typing import Any

from tierwise.simulator.prompt import without
from tierwise.simulator.record import Request


def whole_text(request: Request) -> str:
    """Returns all the text of a request but its tools' definitions."""
    fields = without(request.expanded or request.body, "tools", "toolConfig")
    return "\n".join(_strings(fields))


def newest_text(request: Request) -> str:
    """Returns the text of a request's last message."""
    body = request.body
    history = body.get("messages") or body.get("contents") or body["input"]
    return "\n".join(_strings(history[-1]))


def search_hits(request: Request) -> list[str]:
    """Returns the message ids, best first, if the request ends in a result of context_search."""
    return re.findall(r"(?m)^(m\d+) \(", newest_text(request))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item)
