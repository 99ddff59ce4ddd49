"""The marks that stand where something was left out."""

import re
from typing import NamedTuple

MARK = re.compile(r"\[tierwise: [^\]\n]{0,200}")


class Placeholder(NamedTuple):
    """Writes the marks for one message or span."""

    id: str
    readable: bool  # the model has a tool that returns originals

    def __call__(self, what: str) -> str:
        return f"[tierwise: {what}; context_read {self.id}]" if self.readable else f"[tierwise: {what}; {self.id}]"


def size_of(text: str) -> str:
    lines = text.count("\n") + 1
    return f"{lines} lines" if lines > 2 else f"{len(text)} chars"
