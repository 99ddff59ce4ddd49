"""Conversations as folders of plain files, kept up to date off the request path.

A file's name holds the hash of what it shows, and a file appears whole or not at all. So a folder's listing tells
what it lacks, and catching up after a kill needs no state of its own.
"""

import contextlib
import logging
import math
import os
import re
import shutil
import threading
import time
from collections.abc import Set
from pathlib import Path

from tierwise.archive import export
from tierwise.archive.browse import Archive, Conversation, Node
from tierwise.archive.database import Database, StoreError
from tierwise.archive.locks import Lock
from tierwise_core.conversation.history import digest

log = logging.getLogger("tierwise")

_PAUSE = 0.2  # seconds between rounds, so that a busy conversation is listed once for several requests
_RETRY_PAUSE = 5.0
_CATCH_UP_AT_EXIT = 5.0  # seconds; the next start does the rest
_LOCK_TIMEOUT = 60.0
_META_PREFIX = "mirror:"
_MESSAGE_FILE = re.compile(r"m\d+\.[0-9a-f]{8}(\.other)?\.txt")


class Mirror:
    def __init__(self, database: Database, root: Path) -> None:
        self._database, self._archive, self._root = database, Archive(database), root.absolute()
        self._changed: set[str] = set()
        self._backlog: list[str] | None = None  # None until the archive has been listed
        self._stopping = threading.Event()
        self._deadline = math.inf
        self._complaint = ""
        self._thread = threading.Thread(target=self._run, name="mirror", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def note(self, conversation: str) -> None:
        """All that a request does for the mirror."""
        self._changed.add(conversation)

    def stop(self) -> None:
        """Waits until what has changed is written."""
        self._deadline = time.monotonic() + _CATCH_UP_AT_EXIT
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._stopping.wait(_PAUSE if self._round() else _RETRY_PAUSE)
        self._round()

    def _round(self) -> bool:
        """Returns whether all went well. What failed is tried again, and holds up nothing else."""
        try:
            if self._backlog is None:
                self._backlog = self._open()
        except Exception as error:
            self._complain(error)
            return False
        failed = set()
        while self._changed or (self._backlog and time.monotonic() < self._deadline):
            conversation = (self._changed or self._backlog).pop()
            try:
                self._update(conversation)
            except Exception as error:
                self._complain(error)
                failed.add(conversation)
        self._changed.update(failed)
        return not failed

    def _open(self) -> list[str]:
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Recorded, so that erasing finds this mirror whatever settings it is run with.
        with self._database.write() as db:
            db.execute("INSERT INTO meta VALUES (?, '') ON CONFLICT DO NOTHING", [f"{_META_PREFIX}{self._root}"])
        _sweep(self._database, self._root)
        return [conversation.id for conversation in reversed(self._archive.conversations())]

    def _update(self, conversation_id: str) -> None:
        with _lock(self._database):
            if (conversation := self._archive.get(conversation_id)) is None:
                return
            folder = _made_folder(self._root, conversation)
            present = set(os.listdir(folder))
            for preamble in self._archive.preambles(conversation):
                if (name := f"system.{preamble.key.hex()[:8]}.txt") not in present:
                    _write(folder / name, export.preamble_section(self._archive, conversation, preamble))
            wanted = {_file_name(node): node for node in self._archive.nodes(conversation)}
            missing = [node for name, node in wanted.items() if name not in present]
            for message in self._archive.messages(conversation, missing):
                _write(folder / _file_name(message.node), export.message_section(message))
            for name in filter(_MESSAGE_FILE.fullmatch, present - wanted.keys()):
                (folder / name).unlink()
            _write(folder / "about.txt", export.about(conversation))

    def _complain(self, error: Exception) -> None:
        if (complaint := getattr(error, "strerror", None) or str(error)) != self._complaint:
            self._complaint = complaint
            expected = isinstance(error, OSError | StoreError)
            log.error("mirror_dir: can't update %s: %s", self._root, complaint, exc_info=None if expected else error)


def remove_erased(database: Database) -> None:
    """Removes the folders of erased conversations from every mirror that this archive has had."""
    remove_changed(database, set())


def remove_changed(database: Database, changed: Set[str]) -> None:
    """Also those of these conversations, which a server writes anew at their next request or its next start."""
    with database.read() as db:
        names = db.execute("SELECT name FROM meta WHERE name LIKE ?", [f"{_META_PREFIX}%"]).fetchall()
    try:
        for (name,) in names:
            _sweep(database, Path(name.removeprefix(_META_PREFIX)), changed)
    except OSError as error:
        raise StoreError(f"erased from the archive, but not from its mirror: {error}") from None


def _sweep(database: Database, root: Path, changed: Set[str] = frozenset()) -> None:
    with database.read() as db:
        erased = {conversation for (conversation,) in db.execute("SELECT conversation FROM tombstones").fetchall()}
    with _lock(database):
        for folder in [folder for folder in root.glob("*/*/*") if folder.name in erased or folder.name in changed]:
            shutil.rmtree(folder)
            with contextlib.suppress(OSError):  # the user's and the tenant's names go with their last conversation
                folder.parent.rmdir()
                folder.parent.parent.rmdir()


def _lock(database: Database) -> contextlib.AbstractContextManager[None]:
    """Across processes, so that no worker writes a folder again after it has been erased."""
    database.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Lock(database.directory / "mirror.lock").held(_LOCK_TIMEOUT)


def _made_folder(root: Path, conversation: Conversation) -> Path:
    folder = root
    for name in ("", _safe_name(conversation.tenant), _safe_name(conversation.user), conversation.id):
        folder /= name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _safe_name(name: str) -> str:
    """One path component that differs for each name, also on a file system that ignores case."""
    slug = re.sub(r"[^a-z0-9_.@-]+", "-", name.lower())[:64].strip("._-")
    return (name or "_") if slug == name else f"{slug or '_'}~{digest(name.encode()).hex()[:16]}"


def _file_name(node: Node) -> str:
    return f"m{node.position:05}.{node.key.hex()[:8]}{'' if node.on_path else '.other'}.txt"


def _write(path: Path, section: tuple[str, str]) -> None:
    partial = path.with_name(".partial")
    with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write("\n".join([*section, ""]).encode())
    partial.replace(path)
