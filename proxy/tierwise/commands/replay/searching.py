"""Looks for what an agent needs in the text of a prompt. No policy is asked what it kept."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from tierwise.commands.replay.requests import Block

_LINE_NUMBER = re.compile(rb"^ *\d+(?:\t|:|\xe2\x86\x92)", re.MULTILINE)  # the last is an arrow
_START_OF_A_DIFF = re.compile(rb"^(?:@@|\*\*\* Begin Patch)", re.MULTILINE)
_REMOVED_LINE_OR_PLUS = re.compile(rb"^(?:-.*|\+)", re.MULTILINE)
_WORD_FOR_A_CHANGE = re.compile(rb"edit|writ|wrote|patch|updat|chang|creat|replac|add file", re.IGNORECASE)


class Readable:
    """The text of one block, in the forms in which it is searched."""

    def __init__(self, text: bytes) -> None:
        self.text = text

    @cached_property
    def flat(self) -> bytes:
        """The text without its layout. A diff is followed by the text that it leaves in its file."""
        flat = _flattened(self.text)
        if _START_OF_A_DIFF.search(self.text):
            applied = _REMOVED_LINE_OR_PLUS.sub(b"", self.text)
            flat += b"\n" + _flattened(applied)
        return flat


Readables = Mapping[object, Readable]  # the blocks of a prompt, by their keys


class Shelf:
    """Keeps each block's readable forms, since most blocks are sent again and again."""

    def __init__(self) -> None:
        self._readables: dict[object, Readable] = {}

    def readables(self, blocks: Sequence[Block]) -> Readables:
        for block in blocks:
            if block.key not in self._readables:
                self._readables[block.key] = Readable(block.text)
        return {block.key: self._readables[block.key] for block in blocks}


class Need:
    """Something that one block of a prompt should show. It searches each block only once."""

    def __init__(self, kind: str, is_shown_by: Callable[[Readable], bool]) -> None:
        self.kind = kind
        self._is_shown_by = is_shown_by
        self._holders: set[object] = set()
        self._searched: set[object] = set()

    def note_holder(self, key: object) -> None:
        """Notes a block that is known to show it."""
        self._holders.add(key)

    def is_met(self, prompt: Readables) -> bool:
        if any(key in prompt for key in self._holders):
            return True
        for key in prompt.keys() - self._searched:
            self._searched.add(key)
            if self._is_shown_by(prompt[key]):
                self._holders.add(key)
                return True
        return False


def need_for_texts(kind: str, *texts: str) -> Need:
    """Returns a need that is met where each text stands in one piece, whatever its spacing and line numbers."""
    wanted = [_flattened(text.encode(errors="replace")) for text in texts]

    def is_shown_by(block: Readable) -> bool:
        return all(text in block.flat for text in wanted)

    return Need(kind, is_shown_by)


def need_for_change(kind: str, file_name: str) -> Need:
    """Returns a need that is met by a line that names a file and speaks of a change. The name alone is too little."""
    name = file_name.encode(errors="replace")

    def is_shown_by(block: Readable) -> bool:
        if name not in block.text:
            return False
        naming = [line for line in block.text.splitlines() if name in line]
        return any(_WORD_FOR_A_CHANGE.search(line.replace(name, b"")) for line in naming)

    return Need(kind, is_shown_by)


def _flattened(text: bytes) -> bytes:
    words = _LINE_NUMBER.sub(b"", text).split()
    return b" ".join(words)
