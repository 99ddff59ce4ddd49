"""Reads the AGENTS.md files that the settings name, and adds the model's notes to them where that is allowed."""

import logging
from pathlib import Path
from typing import NamedTuple

from tierwise.common import text_files
from tierwise.settings import Settings
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import loads
from tierwise_core.common.format1 import digest
from tierwise_core.common.transcript import strings
from tierwise_core.conversation.history import History, preamble_json
from tierwise_core.recall.arguments import ToolError
from tierwise_core.steering.notes import capped
from tierwise_core.steering.notes_files import NotesFile

log = logging.getLogger("tierwise")

_MOST_READ = 200_000  # bytes


class _LastRead(NamedTuple):
    stamp: object = None  # what the file looked like, or why it could not be read
    text: str = ""


class NotesFiles:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._last_read: dict[Path, _LastRead] = {}
        self._sent_by_client: BoundedCache[bytes, bool] = BoundedCache(2000)

    def paths(self, project: str) -> dict[str, Path]:
        named = {
            "global": self._settings.notes_file,
            "project": self._settings.project_notes.get(project),
        }
        return {name: path for name, path in named.items() if path}

    def read(self, history: History, project: str) -> tuple[NotesFile, ...]:
        """Returns a project's files as they are now."""
        files = []
        for name, path in self.paths(project).items():
            text = self._text(path)
            files.append(NotesFile(name, text, self._is_sent_by_client(history, text)))
        return tuple(files)

    def add(self, project: str, name: str, note: str) -> None:
        """Appends one line to a file. Blocks."""
        paths = self.paths(project)
        if name not in paths:
            choices = " or ".join(paths) or "left out, since there is no notes file here"
            raise ToolError(f"'file' must be {choices}.")
        line = "- " + " ".join(note.split())
        try:
            with paths[name].open("a+b") as file:
                file.seek(0)
                file.write(_addition(file.read(_MOST_READ), line))
        except OSError as error:
            raise ToolError(f"That file can't be written: {error.strerror}.") from None

    def _text(self, path: Path) -> str:
        """Returns a file's text. One that is missing is empty, and one that can't be read stays as it last was."""
        last = self._last_read.get(path, _LastRead())
        try:
            status = path.stat()
            stamp = status.st_mtime_ns, status.st_size, status.st_ino
            if stamp != last.stamp:
                last = _LastRead(stamp, _read(path))
        except OSError as error:
            if last.stamp != error.errno:
                log.warning("The notes file %s can't be read: %s", path, error.strerror)
            is_gone = isinstance(error, FileNotFoundError)
            last = _LastRead(error.errno, "" if is_gone else last.text)
        self._last_read[path] = last
        return last.text

    def _is_sent_by_client(self, history: History, text: str) -> bool:
        opening = [message.identity for message in history.info[: history.opening_end]]
        key = digest(history.preamble.identity, *opening, text.encode())
        known = self._sent_by_client.get(key)
        if known is not None:
            return known
        without_cut_notice = text.partition("\n[tierwise: ")[0]
        is_sent = _one_line(without_cut_notice) in _one_line(_clients_own_text(history))
        return self._sent_by_client.put(key, is_sent)


def _read(path: Path) -> str:
    with path.open("rb") as file:
        text = text_files.decoded(file.read(_MOST_READ))
    return capped(text.strip())


def _addition(raw: bytes, line: str) -> bytes:
    """Returns the bytes that add a line to a file with this content, in its own kind of line ending."""
    text = text_files.decoded(raw)
    if line in text.split("\n"):
        return b""
    if b"\0" in raw or raw.decode(errors="ignore").encode() != raw:
        raise ToolError("That file is not UTF-8, so it can't be added to.")
    whole = f"{text.rstrip()}\n{line}"
    if capped(whole) != whole:
        raise ToolError("That file is full. Tell the user that it needs pruning.")
    newline = b"\r\n" if b"\r\n" in raw else b"\n"
    if raw and not raw.endswith(b"\n"):
        return newline + line.encode() + newline
    return line.encode() + newline


def _clients_own_text(history: History) -> str:
    texts = list(strings(loads(preamble_json(history.body))))
    for index in range(history.opening_end):
        texts += [part.text for part in history.parts(index)]
    return " ".join(texts)


def _one_line(text: str) -> str:
    return " ".join(text.split())
