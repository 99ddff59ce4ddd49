"""What a simulated model can read of a request, in any API."""

import re
from collections.abc import Iterator
from typing import Any

from tierwise.simulator.record import Request


def whole_text(request: Request) -> str:
    """All but the tools' definitions."""
    return "\n".join(_strings({name: value for name, value in request.body.items() if name != "tools"}))


def newest_text(request: Request) -> str:
    body = request.body
    return "\n".join(_strings((body.get("messages") or body["input"])[-1]))


def search_hits(request: Request) -> list[str]:
    """The message ids, best first, if the request ends in a result of context_search."""
    return re.findall(r"(?m)^(m\d+) \(", newest_text(request))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
