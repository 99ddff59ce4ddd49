"""What the blocks of content have in common, in whichever API."""

import re
from typing import Any

# Gateways let these blocks through in APIs other than their own, so every API reads them.
TEXT_TYPES = ("text", "input_text", "output_text")
THINKING_TYPES = ("thinking", "redacted_thinking")

LONG_BLOB = re.compile(r"[A-Za-z0-9+/=_-]{256,}")


def kind_of(value: Any) -> str:
    """Returns the `type` of a block, an item or an event, which is empty if the value has none."""
    if not isinstance(value, dict):
        return ""
    kind = value.get("type")
    return kind if isinstance(kind, str) else ""
