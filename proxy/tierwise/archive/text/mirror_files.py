"""The mirror on disk: a folder of plain files for each conversation.

A file's name holds the hash of what it shows, and a file appears whole or not at all. So a folder's listing tells
what it lacks, and catching up after a kill needs no state of its own.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Set
from pathlib import Path

from tierwise.archive.browse import Archive, Conversation, Node
from tierwise.archive.databases.database import Database, StoreError, column
from tierwise.archive.databases.locks import Lock
from tierwise.archive.text import sections
from tierwise.archive.text.sections import Section
from tierwise_core.common import format1

_LOCK_TIMEOUT = 60.0  # seconds
_META_PREFIX = "mirror:"
_MESSAGE_FILE = re.compile(r"m\d+\.[0-9a-f]{8}(\.other)?\.txt")


def prepare(database: Database, root: Path) -> None:
    """Makes a mirror's folder, and records it so that erasing finds it whatever settings it is run with."""
    _make_folder(root)
    with database.write() as db:
        db.execute("INSERT INTO meta VALUES (?, '') ON CONFLICT DO NOTHING", [f"{_META_PREFIX}{root}"])
    _remove_folders(database, root, also=_misplaced(database, root))


def update(archive: Archive, root: Path, conversation_id: str) -> None:
    """Brings a conversation's folder up to date, unless the conversation has been erased."""
    with _locked(archive.database):
        conversation = archive.get(conversation_id)
        if conversation is None:
            return
        folder = _folder_of(conversation, root)
        present = set(os.listdir(folder))
        _update_preambles(archive, conversation, folder, present)
        _update_messages(archive, conversation, folder, present)
        _write(folder / "about.txt", sections.of_conversation(archive, conversation))


def remove(database: Database, changed: Set[str] = frozenset()) -> None:
    """Removes the folders of erased and of `changed` conversations from every mirror that this archive has had.

    A server writes a changed one anew at its next request, or when it starts.
    """
    try:
        for root in roots(database):
            _remove_folders(database, root, also=changed)
    except OSError as error:
        raise StoreError(f"erased from the archive, but not from its mirror: {error}") from None


def roots(database: Database) -> list[Path]:
    """Returns the folder of every mirror that this archive has had."""
    with database.read() as db:
        names = column(db, "SELECT name FROM meta WHERE name LIKE ?", [f"{_META_PREFIX}%"])
    return [Path(name.removeprefix(_META_PREFIX)) for name in names]


def open_owner_only(path: str, flags: int) -> int:
    """Serves as the `opener` of a file that only its owner may read."""
    return os.open(path, flags, 0o600)


def _update_preambles(archive: Archive, conversation: Conversation, folder: Path, present: Set[str]) -> None:
    for preamble in archive.preambles(conversation):
        name = f"system.{_short(preamble.key)}.txt"
        if name not in present:
            _write(folder / name, sections.of_preamble(archive, conversation, preamble))


def _update_messages(archive: Archive, conversation: Conversation, folder: Path, present: Set[str]) -> None:
    nodes = archive.nodes(conversation)
    missing = [node for node in nodes if _file_name(node) not in present]
    for message in archive.messages(conversation, missing):
        _write(folder / _file_name(message.node), sections.of_message(message))

    wanted = set(map(_file_name, nodes))
    for name in present - wanted:
        if _MESSAGE_FILE.fullmatch(name):  # an answer that has left the path, or come back to it
            (folder / name).unlink()


def _misplaced(database: Database, root: Path) -> set[str]:
    """Returns the conversations that have a folder under a name which an upgrade has mended since."""
    with database.read() as db:
        rows = db.execute("SELECT id, tenant, end_user FROM conversations").fetchall()
    places = {id: tuple(map(format1.mirror_folder, names)) for id, *names in rows}
    folders = [folder for folder in root.glob("*/*/*") if folder.name in places]
    return {folder.name for folder in folders if folder.parts[-3:-1] != places[folder.name]}


def _remove_folders(database: Database, root: Path, also: Set[str]) -> None:
    with database.read() as db:
        erased = column(db, "SELECT conversation FROM tombstones")
    doomed = {*erased, *also}
    with _locked(database):
        for folder in list(root.glob("*/*/*")):
            if folder.name not in doomed:
                continue
            shutil.rmtree(folder)
            with contextlib.suppress(OSError):  # the user's and the tenant's names go with their last conversation
                folder.parent.rmdir()
                folder.parent.parent.rmdir()


def _locked(database: Database) -> contextlib.AbstractContextManager[None]:
    """Locks across processes, so that no worker writes a folder again after it has been erased."""
    _make_folder(database.directory)
    return Lock(database.directory / "mirror.lock").held(_LOCK_TIMEOUT)


def _folder_of(conversation: Conversation, root: Path) -> Path:
    """Returns a conversation's folder. It makes each level by itself, since `mkdir` gives parents no mode."""
    tenant = root / format1.mirror_folder(conversation.tenant)
    user = tenant / format1.mirror_folder(conversation.user)
    folder = user / conversation.id
    for level in (root, tenant, user, folder):
        _make_folder(level)
    return folder


def _make_folder(path: Path) -> None:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)


def _file_name(node: Node) -> str:
    suffix = ".txt" if node.on_path else ".other.txt"
    return f"m{node.position:05}.{_short(node.key)}{suffix}"


def _short(key: bytes) -> str:
    return key[:4].hex()


def _write(path: Path, section: Section) -> None:
    text = f"{section.heading}\n{section.body}\n"
    partial = path.with_name(".partial")
    with open(partial, "wb", opener=open_owner_only) as file:
        file.write(text.encode())
    partial.replace(path)
