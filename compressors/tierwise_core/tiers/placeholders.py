"""The marks that stand where something was left out."""

import re
from typing import NamedTuple

MARK = re.compile(r"\[tierwise: [^\]\n]{0,200}")


class Placeholder(NamedTuple):
    """Writes the marks for one message, or for one range of messages."""

    id: str
    readable: bool  # the model has a tool that returns originals

    def __call__(self, what: str) -> str:
        if self.readable:
            return f"[tierwise: {what}; context_read {self.id}]"
        return f"[tierwise: {what}; {self.id}]"


def size_of(text: str) -> str:
    """Says how long a text is: in lines, or in characters if it has few lines."""
    lines = text.strip("\n").count("\n") + 1
    if lines > 2:
        return f"{lines} lines"
    return f"{len(text)} chars"
