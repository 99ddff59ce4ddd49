"""The AGENTS.md files that the settings name: in every request, and with leave open to the model's additions."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from tierwise.common import text_files
from tierwise.settings import Settings
from tierwise_core.common import format1
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import loads
from tierwise_core.common.format1 import digest
from tierwise_core.common.transcript import strings
from tierwise_core.conversation.history import History, preamble_json
from tierwise_core.recall.arguments import ToolError
from tierwise_core.steering.notes import Note, capped

log = logging.getLogger("tierwise")

_MOST_READ = 200_000  # bytes


class NotesFiles:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._read: dict[Path, tuple[object, str]] = {}  # by what the file looked like
        self._sent_by_client: BoundedCache[bytes, bool] = BoundedCache(2000)

    def paths(self, project: str) -> dict[str, Path]:
        named = {"global": self._settings.notes_file, "project": self._settings.project_notes.get(project)}
        return {name: path for name, path in named.items() if path}

    def notes(self, history: History, project: str, tags: Sequence[str]) -> list[Note]:
        """What a view with these tags lacks."""
        found = []
        for name, path in self.paths(project).items():
            text = self._text(path)
            seen = next((tag for tag in reversed(tags) if tag.startswith(f"notes:{name}:")), None)
            if seen != _tag(name, text) and (seen or (text and not self._is_sent_by_client(history, text))):
                found.append(Note(_tag(name, text), _news(name, text, seen)))
        return found

    def add(self, project: str, name: str, note: str) -> None:
        """Appends one line. Blocks."""
        paths = self.paths(project)
        if name not in paths:
            raise ToolError(f"'file' must be {' or '.join(paths) or 'left out, since there is no notes file here'}.")
        try:
            with paths[name].open("a+b") as file:
                file.seek(0)
                raw, line = file.read(_MOST_READ), f"- {' '.join(note.split())}"
                text = text_files.decoded(raw)
                if line in text.split("\n"):
                    return
                if b"\0" in raw or raw.decode(errors="ignore").encode() != raw:
                    raise ToolError("That file is not UTF-8, so it can't be added to.")
                if capped(whole := f"{text.rstrip()}\n{line}") != whole:
                    raise ToolError("That file is full. Tell the user that it needs pruning.")
                newline = b"\r\n" if b"\r\n" in raw else b"\n"
                file.write((b"" if raw.endswith(b"\n") or not raw else newline) + line.encode() + newline)
        except OSError as error:
            raise ToolError(f"That file can't be written: {error.strerror}.") from None

    def _text(self, path: Path) -> str:
        """A file that is missing is empty; one that can't be read stays as it last was."""
        known, text = self._read.get(path, (None, ""))
        try:
            status = os.stat(path)
            if (look := (status.st_mtime_ns, status.st_size, status.st_ino)) != known:
                with path.open("rb") as file:
                    self._read[path] = look, capped(text_files.decoded(file.read(_MOST_READ)).strip())
        except OSError as error:
            if known != error.errno:
                log.warning("The notes file %s can't be read: %s", path, error.strerror)
            self._read[path] = error.errno, "" if isinstance(error, FileNotFoundError) else text
        return self._read[path][1]

    def _is_sent_by_client(self, history: History, text: str) -> bool:
        opening = range(history.opening_end)
        key = digest(history.preamble.identity, *(history.info[index].identity for index in opening), text.encode())
        if (known := self._sent_by_client.get(key)) is None:
            theirs = [
                *strings(loads(preamble_json(history.body))),
                *(p.text for i in opening for p in history.parts(i)),
            ]
            ours = text.partition("\n[tierwise: ")[0]
            known = self._sent_by_client.put(key, " ".join(ours.split()) in " ".join(" ".join(theirs).split()))
        return known


def _tag(name: str, text: str) -> str:
    return format1.notes_tag(name, text)


def _news(name: str, text: str, seen: str | None) -> str:
    """The file, or only its new end if the conversation has the rest."""
    if not text:
        return f"[tierwise: the {name} AGENTS.md above has been emptied, and no longer applies]"
    known = int(seen.split(":")[2]) if seen else 0
    if known and _tag(name, text[:known]) == seen and text[known] == "\n":
        return f"[tierwise: added to the {name} AGENTS.md]{text[known:]}"
    change = ", which replaces the earlier version" if known else ""
    return f"[tierwise: standing notes from the {name} AGENTS.md{change}]\n{text}\n[tierwise: end of the notes]"
