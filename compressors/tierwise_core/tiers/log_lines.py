"""Writes out a digest's lines, and spares the reader what it has been told: a line, a long path or a folder."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from tierwise_core.agents.actions import Action

_SHORT_FOLDER_CHARS = 12
_PATH = re.compile(r"(?<![\w./@~-])[\w.@~-]*/[\w./@~-]+")


class Line(NamedTuple):
    id: str
    text: str
    paths: tuple[str, ...] = ()  # that it names
    folder: str | None = None  # of a command


class Paths:
    """Remembers the paths and the working folder that a log has named, so that it need not repeat them."""

    def __init__(self) -> None:
        self._written: dict[str, set[str]] = defaultdict(set)  # by their last part
        self._folder: str | None = ""  # None if the reader can't know it

    def shortened(self, line: Line) -> str:
        """Shortens a path to its last part once it has been written in full, unless another path ends the same."""
        heading, newline, rest = line.text.partition("\n")
        mentioned = _PATH.findall(heading)
        for path in line.paths:
            folder, _, name = path.rpartition("/")
            if path in heading:
                mentioned.append(path)
            if len(folder) > _SHORT_FOLDER_CHARS and self._is_only_one(path, name):
                heading = heading.replace(f" {path}", f" …/{name}")
        if line.paths or line.folder is not None:  # what was only said names no file for later lines
            for path in mentioned:
                name = path.rpartition("/")[2]
                self._written[name].add(path)
        return self._move_to(line.folder) + heading + newline + rest

    def pass_over(self, actions: Iterable[Action]) -> None:
        """Takes note of calls that stand between the log's lines, since they may show another folder."""
        for action in actions:
            if action.folder not in (None, self._folder):
                self._folder = None

    def _is_only_one(self, path: str, name: str) -> bool:
        namesakes = self._written[name]
        if not name or path not in namesakes:
            return False
        return all(f"/{path}".endswith(f"/{other}") for other in namesakes)

    def _move_to(self, folder: str | None) -> str:
        if folder is None or folder == self._folder:
            return ""
        self._folder = folder
        return f"(now in {folder or 'the default folder'}) "


def joined(lines: Iterable[Line], paths: Paths | None = None) -> list[str]:
    """Writes lines out. Neighbours that say the same, such as edits of one file, share a line."""
    paths = paths or Paths()
    written = []
    for _, group in groupby(lines, attrgetter("text", "folder")):
        run = list(group)
        ids = dict.fromkeys(line.id for line in run)
        text = paths.shortened(run[0])
        written.append(" ".join([*ids, text]))
    return written
