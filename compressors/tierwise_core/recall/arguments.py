"""What a model passes to our tools. A mistake gets an error that says how to mend it."""

import re

from tierwise_core.common.exact_json import BadJson, loads, printable
from tierwise_core.common.transcript import span_id
from tierwise_core.recall.tools import Definition

_SPAN = re.compile(r"\s*m?(\d{1,9})\s*(?:(?:-|\u2013|\.\.|to)\s*m?(\d{1,9}))?\s*", re.IGNORECASE)


class ToolError(Exception):
    """The message is for the model."""


def parsed(definition: Definition, text: str) -> dict[str, str]:
    """The arguments that were given, each as text."""
    usage = ", ".join([*definition.required, *(f"{name} (optional)" for name in definition.optional)])
    try:
        value = loads(text or "{}", exact=False)
    except BadJson:
        value = None
    if not isinstance(value, dict):
        raise ToolError(f"The arguments must be a JSON object. {definition.name} takes: {usage}.")
    given = {name: inner for name, inner in value.items() if inner is not None and str(inner).strip()}
    for name, inner in given.items():
        if name not in (*definition.required, *definition.optional):
            raise ToolError(f"There is no argument {name[:40]!r}. {definition.name} takes: {usage}.")
        if isinstance(inner, dict | list):
            raise ToolError(f"'{name}' must be a single value.")
    if missing := [name for name in definition.required if name not in given]:
        raise ToolError(f"'{missing[0]}' is missing. {definition.name} takes: {usage}.")
    return {name: printable(str(inner)) for name, inner in given.items()}


def span(text: str, length: int) -> range:
    """The messages that an id names, in a history of this length."""
    found = _SPAN.fullmatch(text)
    first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not 1 <= first <= min(last, length):
        raise ToolError(
            f"There is no message {text[:40]!r}. This conversation has {span_id(0, length)}; an id looks like m12, or"
            " m12-m20 for a range. context_search and show_context give ids."
        )
    return range(first - 1, min(last, length))
