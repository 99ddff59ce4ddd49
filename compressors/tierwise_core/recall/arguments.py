"""Reads the arguments that a model passes to our tools. A mistake gets an error that says how to mend it."""

import re

from tierwise_core.common.exact_json import BadJson, loads, printable
from tierwise_core.common.transcript import span_id
from tierwise_core.recall.tools import Definition

_SPAN = re.compile(r"\s*m?(\d{1,9})\s*(?:(?:-|\u2013|\.\.|to)\s*m?(\d{1,9}))?\s*", re.IGNORECASE)
_QUOTED_CHARS = 40  # of a wrong argument, in an error


class ToolError(Exception):
    """A call of one of our tools can't be carried out. The message is for the model."""


def parsed(definition: Definition, text: str) -> dict[str, str]:
    """Checks a call's arguments against its tool's definition, and returns those that were given, each as text."""
    usage = _usage(definition)
    try:
        given = loads(text or "{}", exact=False)
    except BadJson:
        given = None
    if not isinstance(given, dict):
        raise ToolError(f"The arguments must be a JSON object. {usage}")

    arguments = {}
    for name, value in given.items():
        if value is None or not str(value).strip():
            continue
        if name not in definition.arguments:
            raise ToolError(f"There is no argument {name[:_QUOTED_CHARS]!r}. {usage}")
        if isinstance(value, dict | list):
            raise ToolError(f"'{name}' must be a single value.")
        arguments[name] = printable(str(value))
    for name in definition.required:
        if name not in arguments:
            raise ToolError(f"'{name}' is missing. {usage}")
    return arguments


def span(text: str, length: int) -> range:
    """Returns the indexes of the messages that an id such as m12-m20 names, in a history of this length."""
    found = _SPAN.fullmatch(text)
    if found:
        first = int(found[1])
        last = int(found[2] or first)
        last = min(last, length)
        if 1 <= first <= last:
            return range(first - 1, last)
    quoted = text[:_QUOTED_CHARS]
    whole = span_id(0, length)
    raise ToolError(
        f"There is no message {quoted!r}. This conversation has {whole}; an id looks like m12, or"
        " m12-m20 for a range. context_search and show_context give ids."
    )


def _usage(definition: Definition) -> str:
    optional = [f"{name} (optional)" for name in definition.optional]
    names = ", ".join([*definition.required, *optional])
    return f"{definition.name} takes: {names}."
