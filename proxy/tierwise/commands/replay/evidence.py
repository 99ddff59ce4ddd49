"""What the model went on to use: the names and lines in its next action that stood verbatim in its history."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tierwise.commands.replay.requests import Block, Request
from tierwise_core.common.transcript import Call, Part
from tierwise_core.tiers.glossary import readable_text

_NAME = re.compile(rb"\w[\w./-]{6,}\w")
_UNLIKE_PROSE = re.compile(rb"[\d_/]|[a-z][A-Z]")
_CODE = re.compile(r"```\w*\n(.*?)```", re.DOTALL)
_SHORTEST_LINE = 30


class Used(NamedTuple):
    names: list[bytes]
    lines: list[bytes]

    def missing_from(self, prompt: Sequence[Block]) -> tuple[int, int]:
        if not self.names and not self.lines:
            return 0, 0
        text = b"\n".join([block.text for block in reversed(prompt)])  # most are found in the newest
        return sum(name not in text for name in self.names), sum(line not in text for line in self.lines)


class Evidence:
    """Follows one trace. Keeps each distinct line once, since agents read the same files again and again."""

    def __init__(self, system: bytes) -> None:
        self._length = 0
        self._known: set[bytes] = set()
        self._text = bytearray(system)

    def used_after(self, request: Request) -> Used:
        whole, length = request.whole, len(request.history)
        for block in whole.blocks[self._length : length]:
            new = {line.strip() for line in block.text.splitlines()} - self._known
            self._known |= new
            self._text += b"\n" + b"\n".join(new)
        self._length = length
        action = _action(whole.history.parts(length)) if length < len(whole.history) else b""
        names = {name for name in _NAME.findall(action) if _UNLIKE_PROSE.search(name)}
        lines = {line.lstrip(b"+- \t").rstrip() for line in action.splitlines()} - names
        long_lines = [line for line in lines if len(line) >= _SHORTEST_LINE]
        return Used(list(filter(self._was_seen, names)), list(filter(self._was_seen, long_lines)))

    def _was_seen(self, literal: bytes) -> bool:
        if literal not in self._known and literal in self._text:
            self._known.add(literal)
        return literal in self._known


def _action(answer: Sequence[Part]) -> bytes:
    """Its calls' arguments, or failing those the code in its text."""
    calls = [part for part in answer if isinstance(part, Call)]
    text = readable_text(calls) if calls else "\n".join(_CODE.findall(readable_text(answer)))
    return text.encode(errors="replace")
