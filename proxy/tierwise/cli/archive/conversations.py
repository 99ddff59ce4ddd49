"""tierwise archive list, show, search, export and erase: the commands that work on chosen conversations."""

import functools
import itertools
import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tierwise.archive.database import Database
from tierwise.cli import options
from tierwise.cli.archive.common import opened, table
from tierwise.cli.printing import counted

if TYPE_CHECKING:
    from tierwise.archive.browse import Archive, Conversation, Filter

_SHOWN_BEFORE_ERASING = 10

_ids = click.argument("ids", nargs=-1, metavar="[ID]...")
_limit = click.option(
    "--limit", type=click.IntRange(0, 10**9), default=50, metavar="N", help="At most this many; 0 for all. Default: 50."
)


def _opened(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the filters, and passes the archive and the filter in their place."""

    @opened
    @click.option("--tenant", help="Only this tenant's conversations.")
    @click.option("--user", help="Only this end user's.")
    @click.option("--project", help="Only this project's.")
    @functools.wraps(command)
    def run(database: Database, **flags: Any) -> None:
        from tierwise.archive.browse import Archive, Filter

        whose = Filter(*(flags.pop(name) for name in Filter._fields))
        command(Archive(database), whose, **flags)

    return run


@click.command("list")
@_opened
@_limit
@options.as_json
def list_(stored: "Archive", whose: "Filter", limit: int, as_json: bool) -> None:
    """List conversations and what was saved, newest first."""
    from tierwise.archive import export

    found = stored.conversations(whose, limit + 1 if limit else None)
    shown = found[: limit or None]
    if as_json:
        _print(export.json_line(export.summary(conversation)) for conversation in shown)
    else:
        click.echo(table(shown) if shown else "No conversations.")
    if len(found) > len(shown):
        click.echo("There are more; see --limit.", err=True)


@click.command()
@click.argument("prefix", metavar="ID")
@click.argument("messages", nargs=-1, metavar="[MESSAGE]...")
@_opened
@options.as_json
def show(stored: "Archive", whose: "Filter", prefix: str, messages: Sequence[str], as_json: bool) -> None:
    """Print a conversation, or only some of its messages, such as m12."""
    from tierwise.archive import export

    conversation = stored.find(prefix, whose)
    if not messages:
        _print((export.json_lines if as_json else export.text)(stored, conversation))
        return
    nodes = [node for node in stored.nodes(conversation) if node.id in messages]
    if unknown := set(messages) - {node.id for node in nodes}:
        raise click.ClickException(f"no message {min(unknown)!r}; there are m1 to m{conversation.length}")
    for message in stored.messages(conversation, nodes):
        section = export.message_section(message)
        _print([export.message_line(conversation, message) if as_json else export.indented(section)])


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="WORD...")
@_opened
@_limit
@options.as_json
def search(stored: "Archive", whose: "Filter", words: Sequence[str], limit: int, as_json: bool) -> None:
    """Find messages that hold all the words, in any case. Exits with 1 if there are none."""
    from tierwise.archive import export, plain

    if not (words := " ".join(words).split()):
        raise click.UsageError("give a word to search for")
    hits, count = stored.search(words, whose), 0
    for conversation, message, snippet in itertools.islice(hits, limit or None):
        count += 1
        if as_json:
            place = {"conversation": conversation.id, "id": message.node.id, "on_path": message.node.on_path}
            _print([export.json_line(place | {"role": message.role, "snippet": snippet})])
        else:
            click.echo(f"{conversation.id} {message.heading}: {plain.one_line(snippet)}")
    if not count:
        click.echo("No message holds all of these words.", err=True)
        raise SystemExit(1)
    if count == limit:
        click.echo("There may be more; see --limit.", err=True)


@click.command("export")
@_ids
@_opened
@click.option("--format", "form", type=click.Choice(["jsonl", "markdown"]), default="jsonl", help="Default: jsonl.")
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A new file. Default: standard output.")
def export_(stored: "Archive", whose: "Filter", ids: Sequence[str], form: str, output: Path | None) -> None:
    """Write out these conversations, or all that pass the filters."""
    from tierwise.archive import export

    render = export.json_lines if form == "jsonl" else export.markdown
    chosen = _chosen(stored, whose, ids)
    pieces = (piece for conversation in chosen for piece in render(stored, conversation))
    if output is None:
        _print(pieces)
        return
    try:
        with open(output, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(piece.encode() for piece in pieces)
    except OSError as error:
        raise click.ClickException(f"can't write {output}: {error.strerror}") from None


@click.command("erase")
@_ids
@_opened
@click.option("--yes", is_flag=True, help="Don't ask first.")
def erase_(stored: "Archive", whose: "Filter", ids: Sequence[str], yes: bool) -> None:
    """Erase these conversations, or all of a tenant, user or project, for good."""
    from tierwise.archive.erase import erase
    from tierwise.memory.forgetting import forget_erased

    if not ids and not any(whose):
        raise click.UsageError("name what to erase: an ID, --tenant, --user or --project")
    chosen = _chosen(stored, whose, ids)
    if chosen and not yes:
        click.echo(table(chosen[:_SHOWN_BEFORE_ERASING]))
        click.confirm(f"Erase {counted(len(chosen), 'conversation')} for good?", abort=True)
    doomed = {conversation.id for conversation in chosen}
    facts = forget_erased(stored.database, doomed, None if ids else whose)
    erased = erase(stored.database, doomed, time.time())
    also = f", and {facts} of the facts in memory" if facts else ""
    click.echo(f"Erased {counted(erased, 'conversation')}{also}.")


def _chosen(stored: "Archive", whose: "Filter", ids: Sequence[str]) -> "list[Conversation]":
    named = {found.id: found for found in (stored.find(prefix, whose) for prefix in ids)}
    return list(named.values()) if ids else stored.conversations(whose)


def _print(pieces: Iterable[str]) -> None:
    """As UTF-8, whatever the locale."""
    for piece in pieces:
        click.echo(piece.encode(), nl=False)


COMMANDS = [list_, show, search, export_, erase_]
