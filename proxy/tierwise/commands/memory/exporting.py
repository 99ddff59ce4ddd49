"""Writes memory to Markdown files that only their owner can read."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tierwise.archive.text.mirror_files import open_owner_only
from tierwise.memory.admin import MemoryAdmin
from tierwise.memory.store import owners
from tierwise_core.memory import wiki
from tierwise_core.memory.facts import Fact, Refused, believed
from tierwise_core.memory.markdown.wiki_files import wiki_files
from tierwise_core.memory.markdown.writing import written


def export_text(admin: MemoryAdmin) -> str:
    return written(_histories(admin))


def write_export(admin: MemoryAdmin, path: Path) -> int:
    """Writes an export to a new file, and returns how many facts it has."""
    histories = _histories(admin)
    with _writing(path):
        _create(path, written(histories))
    return len(histories)


def write_wiki(admin: MemoryAdmin, folder: Path) -> int:
    """Writes one user's wiki to an empty folder, and returns how many pages it has."""
    admin.known()  # refuses a name that the archive doesn't have
    whose = owners(admin.scope(), admin.settings.single_user)
    facts = believed(admin.store.versions(whose))
    pages = wiki.pages(facts, admin.now)
    with _writing(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise Refused(f"{folder} is not empty; name a new folder, so that no old page outlives its facts")
        for name, text in wiki_files(pages).items():
            _create(folder / name, text)
    return len(pages)


def _histories(admin: MemoryAdmin) -> list[list[Fact]]:
    """Returns the versions of each fact within the flags, oldest first."""
    versions = admin.versions()
    if not versions:
        return []
    tenant = admin.scope("tenant").tenant
    histories: dict[int, list[Fact]] = {}
    for fact in believed(versions):
        if fact.owner.tenant == tenant:
            histories[fact.number] = []
    # A shared fact's first versions are its first owner's, who may be outside the flags.
    everyone = [owner for owner in admin.store.all_owners() if owner.tenant == tenant]
    for owner in everyone:
        for fact in admin.store.versions([owner]):
            if fact.number in histories:
                histories[fact.number].append(fact)
    for history in histories.values():
        history.sort(key=lambda fact: fact.version)
    return list(histories.values())


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused(f"can't write {error.filename or path}: {error.strerror}") from None


def _create(path: Path, text: str) -> None:
    with open(path, "xb", opener=open_owner_only) as file:
        file.write(text.encode())
