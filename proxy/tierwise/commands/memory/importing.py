"""Imports a Markdown file, for the owners that the file and the flags name."""

import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import structs

from tierwise.archive.browse import Filter
from tierwise.archive.text import plain
from tierwise.common.text_files import decoded
from tierwise.memory.admin import MemoryAdmin, as_stored
from tierwise_core.memory import importing
from tierwise_core.memory.facts import Audience, Fact, Owner, Refused
from tierwise_core.memory.ledger import Ledger
from tierwise_core.memory.markdown import reading
from tierwise_core.memory.markdown.reading import Entry


class Imported(NamedTuple):
    ledger: Ledger
    outcomes: Counter[str]  # how many facts were added, changed, known and forgotten


def import_file(admin: MemoryAdmin, file: BinaryIO, share: Audience | None, is_dry: bool) -> Imported:
    """Imports all of a file, or raises Refused and imports nothing."""
    path = Path(getattr(file, "name", "<stdin>"))
    name = plain.one_line(path.name)
    try:
        entries = reading.entries(decoded(file.read()))
        if not entries:
            raise Refused("there are no facts in it")
        _assign_owners(admin, entries, share)
        with admin.editing(_touched_owners(entries), is_dry) as ledger:
            outcomes = importing.take(ledger, entries, name)
    except Refused as error:
        raise Refused(f"{name}: {error}. Nothing was imported.") from None
    return Imported(ledger, outcomes)


def _assign_owners(admin: MemoryAdmin, entries: Sequence[Entry], share: Audience | None) -> None:
    """Lets each flag replace the file's name of that kind. Facts under no owner's heading go where `add` puts them."""
    named = {entry.owner for entry in entries if entry.owner}
    if share and named:
        raise Refused("--share is for files that name no owner")
    names = _names(named)
    for kind, flag in admin.whose._asdict().items():
        count = len(names[kind])
        if flag is not None and count > 1:
            raise Refused(f"--{kind} would merge its {count} {kind}s; export one at a time")
    default = None
    if not all(entry.owner for entry in entries):
        default = admin.owner(share)

    @functools.cache
    def moved(owner: Owner) -> Owner:
        return as_stored(admin.database, _moved(owner, admin.whose, names["user"]))

    def moved_version(fact: Fact) -> Fact:
        speaker = moved(fact.speaker) if fact.speaker else None
        return structs.replace(fact, owner=moved(fact.owner), speaker=speaker)

    for entry in entries:
        entry.owner = moved(entry.owner) if entry.owner else default
        entry.versions = list(map(moved_version, entry.versions))


def _names(owners: set[Owner]) -> dict[str, set[str]]:
    """Returns the names of these owners' tenants, users and projects."""
    tenants = set()
    users = set()
    projects = set()
    for owner in owners:
        tenants.add(owner.tenant)
        if owner.audience == "user":
            users.add(owner.user)
        if owner.audience != "tenant":
            projects.add(owner.project)
    return {"tenant": tenants, "user": users, "project": projects}


def _moved(owner: Owner, flags: Filter, users: set[str]) -> Owner:
    """Returns an owner with the flags' names. A colleague who once had a shared fact is not among the `users`."""
    if flags.tenant:
        owner = owner._replace(tenant=flags.tenant)
    is_named_user = owner.audience == "user" and owner.user in users
    if flags.user is not None and is_named_user:
        owner = owner._replace(user=flags.user)
    if flags.project is not None and owner.audience != "tenant":
        owner = owner._replace(project=flags.project)
    if owner.audience == "project" and not owner.project:
        raise Refused("facts that are shared with a project need its name")
    return owner


def _touched_owners(entries: Sequence[Entry]) -> set[Owner]:
    """Returns the owners of the entries and of their versions, and those that their facts may be shared with."""
    owners: set[Owner] = set()
    for entry in entries:
        if entry.owner:
            owners |= entry.owner.with_wider()
        for fact in entry.versions:
            owners |= fact.owner.with_wider()
    return owners
