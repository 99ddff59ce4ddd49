"""tierwise memory export and import"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from tierwise.cli import options
from tierwise.cli.memory import common
from tierwise.cli.memory.common import opened, say
from tierwise.cli.printing import counted
from tierwise_core.memory.facts import Audience, Fact, Owner, Refused, believed

if TYPE_CHECKING:
    from tierwise.memory.admin import MemoryAdmin
    from tierwise_core.memory.markdown import Entry


@click.command("export")
@opened()
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A new file. Default: standard output.")
@click.option("--wiki", type=click.Path(path_type=Path), metavar="DIR", help="One user's pages, in a new folder.")
def export_(admin: "MemoryAdmin", output: Path | None, wiki: Path | None) -> None:
    """Write a tenant's facts and their history as Markdown that import reads back."""
    from tierwise_core.memory import markdown

    if output and wiki:
        raise click.UsageError("give --output or --wiki, not both")
    versions = admin.versions()
    try:
        if wiki:
            _write_wiki(admin, wiki)
            return
        tenant = admin.scope("tenant").tenant if versions else None
        histories: dict[int, list[Fact]] = {f.number: [] for f in believed(versions) if f.owner.tenant == tenant}
        for owner in admin.store.all_owners():  # a shared fact's first versions are its first owner's
            for fact in admin.store.versions([owner]) if owner.tenant == tenant else ():
                histories.get(fact.number, []).append(fact)
        text = markdown.written([sorted(each, key=lambda fact: fact.version) for each in histories.values()])
        if output:
            _write(output, text)
            say(f"Wrote {counted(len(histories), 'fact')} to {output}.")
            return
    except OSError as error:
        raise Refused(f"can't write {error.filename or output or wiki}: {error.strerror}") from None
    click.echo(text.encode(), nl=False)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@opened(create=True)
@common.share
@click.option("--dry-run", is_flag=True, help="Only say what would happen.")
@options.as_json
def import_(admin: "MemoryAdmin", file: BinaryIO, share: Audience | None, dry_run: bool, as_json: bool) -> None:
    """Read an export, with what was edited or added by hand. A bad file changes nothing."""
    from tierwise.archive import plain
    from tierwise.common.text_files import decoded
    from tierwise_core.memory import markdown

    name = plain.one_line(Path(getattr(file, "name", "<stdin>")).name)
    try:
        if not (entries := markdown.entries(decoded(file.read()))):
            raise Refused("there are no facts in it")
        owners = _assign_owners(admin, entries, share)
        wider = {
            owner.widened(to) for owner in owners for to in ("project", "tenant") if owner.project or to == "tenant"
        }
        with admin.editing(owners | wider, dry_run) as ledger:
            outcomes = ledger.take(entries, name)
    except Refused as error:
        raise Refused(f"{name}: {error}. Nothing was imported.") from None
    if as_json or dry_run:
        common.show_changes(ledger, as_json)
    counts = f"{outcomes['added']} added, {outcomes['changed']} changed, {outcomes['known']} already known"
    forgotten = f", {outcomes['forgotten']} left out as forgotten" if outcomes["forgotten"] else ""
    say(f"{counts}{forgotten}.{' A dry run: nothing was kept.' if dry_run else ''}", err=as_json)


def _assign_owners(admin: "MemoryAdmin", entries: "Sequence[Entry]", share: Audience | None) -> set[Owner]:
    """A flag replaces the file's name of that kind. Facts under no owner's heading go where `add` would put them."""
    from msgspec import structs

    named = {entry.owner for entry in entries if entry.owner}
    if share and named:
        raise Refused("--share is for files that name no owner")
    tenant, user, project = admin.whose
    in_file = {
        "tenant": {owner.tenant for owner in named},
        "user": {owner.user for owner in named if owner.audience == "user"},
        "project": {owner.project for owner in named if owner.audience != "tenant"},
    }
    for (kind, names), flag in zip(in_file.items(), admin.whose, strict=True):
        if flag is not None and len(names) > 1:
            raise Refused(f"--{kind} would merge its {len(names)} {kind}s; export one at a time")

    def moved(owner: Owner) -> Owner:
        owner = owner._replace(tenant=tenant or owner.tenant)
        if owner.audience == "user" and user is not None and owner.user in in_file["user"]:
            owner = owner._replace(user=user)
        if owner.audience != "tenant" and project is not None:
            owner = owner._replace(project=project)
        if owner.audience == "project" and not owner.project:
            raise Refused("facts that are shared with a project need its name")
        return owner

    default = None if all(entry.owner for entry in entries) else admin.owner(share)
    for entry in entries:
        entry.owner = moved(entry.owner) if entry.owner else default
        entry.versions = [structs.replace(fact, owner=moved(fact.owner)) for fact in entry.versions]
    return {owner for entry in entries for owner in (entry.owner, *(f.owner for f in entry.versions)) if owner}


def _write_wiki(admin: "MemoryAdmin", folder: Path) -> None:
    from tierwise.memory.store import owners
    from tierwise_core.memory import markdown, wiki

    pages = wiki.pages(believed(admin.store.versions(owners(admin.scope(), admin.settings.single_user))), admin.now)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise Refused(f"{folder} is not empty; name a new folder, so that no old page outlives its facts")
    for name, text in markdown.wiki_files(pages).items():
        _write(folder / name, text)
    say(f"Wrote {counted(len(pages), 'page')}; start at {folder / 'index.md'}.")


def _write(path: Path, text: str) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text.encode())


COMMANDS = [export_, import_]
