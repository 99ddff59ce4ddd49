"""Finds what the model went on to use: the names and lines in its next action that stood verbatim in its history."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tierwise.commands.replay.requests import Block, RecordedRequest
from tierwise_core.common.transcript import Call, Part
from tierwise_core.recall.passages import readable_text

_NAME = re.compile(rb"\w[\w./-]{6,}\w")
_UNLIKE_PROSE = re.compile(rb"[\d_/]|[a-z][A-Z]")
_CODE = re.compile(r"```\w*\n(.*?)```", re.DOTALL)
_DIFF_SIGNS_AND_INDENT = b"+- \t"
_SHORTEST_LINE = 30


class Lost(NamedTuple):
    """How many of the names and lines that the model used a prompt no longer held."""

    names: int = 0
    lines: int = 0


class Used(NamedTuple):
    """The names and lines that one answer copied from its history."""

    names: list[bytes]
    lines: list[bytes]

    def missing_from(self, prompt: Sequence[Block]) -> Lost:
        if not self.names and not self.lines:
            return Lost()
        # The newest come first, since most are found there.
        text = b"\n".join([block.text for block in reversed(prompt)])
        names = sum(name not in text for name in self.names)
        lines = sum(line not in text for line in self.lines)
        return Lost(names, lines)


class Evidence:
    """Follows one trace. It keeps each distinct line once, since agents read the same files again and again."""

    def __init__(self, system: bytes) -> None:
        self._messages_read = 0
        self._known: set[bytes] = set()
        self._text = bytearray(system)

    def used_after(self, request: RecordedRequest) -> Used:
        """Returns what the answer to a request copied from the history. Requests must come in order."""
        self._read(request.blocks)
        action = _action(request.answer_parts)
        names = _names(action)
        lines = _long_lines(action) - names
        return Used(
            names=[name for name in names if self._was_seen(name)],
            lines=[line for line in lines if self._was_seen(line)],
        )

    def _read(self, history: Sequence[Block]) -> None:
        for block in history[self._messages_read :]:
            lines = {line.strip() for line in block.text.splitlines()}
            new = lines - self._known
            self._known |= new
            self._text += b"\n" + b"\n".join(new)
        self._messages_read = len(history)

    def _was_seen(self, literal: bytes) -> bool:
        if literal not in self._known and literal in self._text:
            self._known.add(literal)
        return literal in self._known


def _action(answer: Sequence[Part]) -> bytes:
    """Returns the arguments of an answer's calls or, if it made none, the code in its text."""
    calls = [part for part in answer if isinstance(part, Call)]
    if calls:
        text = readable_text(calls)
    else:
        code_blocks = _CODE.findall(readable_text(answer))
        text = "\n".join(code_blocks)
    return text.encode(errors="replace")


def _names(action: bytes) -> set[bytes]:
    words = _NAME.findall(action)
    return {word for word in words if _UNLIKE_PROSE.search(word)}


def _long_lines(action: bytes) -> set[bytes]:
    lines = set()
    for line in action.splitlines():
        bare = line.lstrip(_DIFF_SIGNS_AND_INDENT).rstrip()
        if len(bare) >= _SHORTEST_LINE:
            lines.add(bare)
    return lines
