"""tierwise archive list, show, search, export and erase: the commands that work on chosen conversations."""

import itertools
import shlex
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tierwise.cli import options
from tierwise.cli.archive.flags import with_archive
from tierwise.cli.archive.listing import table
from tierwise.cli.printing import inert
from tierwise.common.amounts import counted

if TYPE_CHECKING:
    from tierwise.archive.browse import Archive, Conversation, Filter, Hit, Node

_SHOWN_BEFORE_ERASING = 10

_ids = click.argument("ids", nargs=-1, metavar="[ID]...")
_limit = click.option(
    "--limit",
    type=click.IntRange(0, 10**9),
    default=50,
    metavar="N",
    help="At most this many; 0 for all. Default: 50.",
)


@click.command("list")
@with_archive
@_limit
@options.as_json
def list_(archive: "Archive", whose: "Filter", limit: int, as_json: bool) -> None:
    """List conversations and what was saved, newest first."""
    from tierwise.archive.reports import totals
    from tierwise.archive.text import export

    if limit:
        found = archive.conversations(whose, limit + 1)  # one more tells whether there are more
        shown = found[:limit]
    else:
        found = shown = archive.conversations(whose)

    if as_json:
        sums = totals.of_keys(archive.database, "conversation", [each.id for each in shown])
        for conversation in shown:
            _print(export.json_line(export.overview(conversation, sums.get(conversation.id, totals.Totals()))))
    elif shown:
        click.echo(table(archive.database, shown))
    else:
        click.echo("No conversations.")
    if len(found) > len(shown):
        click.echo("There are more; see --limit.", err=True)


@click.command()
@click.argument("prefix", metavar="ID")
@click.argument("messages", nargs=-1, metavar="[MESSAGE]...")
@with_archive
@options.as_json
def show(archive: "Archive", whose: "Filter", prefix: str, messages: Sequence[str], as_json: bool) -> None:
    """Print a conversation, or some of its messages. A MESSAGE is an id such as m12."""
    from tierwise.archive.text import export, sections

    conversation = archive.find(prefix, whose)
    if not messages:
        render = export.json_lines if as_json else sections.as_text
        for piece in render(archive, conversation):
            _print(piece)
        return

    nodes = _named_nodes(archive, conversation, messages)
    for message in archive.messages(conversation, nodes):
        if as_json:
            _print(export.message_line(conversation, message))
        else:
            _print(sections.indented(sections.of_message(message)))


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="WORD...")
@with_archive
@_limit
@options.as_json
def search(archive: "Archive", whose: "Filter", words: Sequence[str], limit: int, as_json: bool) -> None:
    """Find messages that hold all the words, in any case. Exits with 1 if there are none."""
    words = " ".join(words).split()
    if not words:
        raise click.UsageError("give a word to search for")

    hits = archive.search(words, whose)
    count = 0
    for hit in itertools.islice(hits, limit or None):
        _print_hit(hit, as_json)
        count += 1
    if count == 0:
        click.echo("No message holds all of these words.", err=True)
        raise SystemExit(1)
    if count == limit:
        click.echo("There may be more; see --limit.", err=True)


@click.command("export")
@_ids
@with_archive
@click.option("--format", "form", type=click.Choice(["jsonl", "markdown"]), default="jsonl", help="Default: jsonl.")
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A new file. Default: standard output.")
def export_(archive: "Archive", whose: "Filter", ids: Sequence[str], form: str, output: Path | None) -> None:
    """Write out these conversations, or all that pass the filters."""
    from tierwise.archive.text import export, sections

    render = export.json_lines if form == "jsonl" else sections.as_markdown
    chosen = archive.chosen(whose, ids)
    pieces = itertools.chain.from_iterable(render(archive, conversation) for conversation in chosen)
    if output:
        _write_new_file(output, pieces)
        return
    for piece in pieces:
        _print(piece)


@click.command("erase")
@_ids
@with_archive
@click.option("--yes", is_flag=True, help="Don't ask first.")
def erase_(archive: "Archive", whose: "Filter", ids: Sequence[str], yes: bool) -> None:
    """Erase conversations for good.

    Name them by ID, or give a tenant, user or project, whose facts go too. Exits with 1 if nothing matches.
    """
    from tierwise.memory.erasing import Erasure

    if not ids and not any(whose):
        raise click.UsageError("name what to erase: an ID, --tenant, --user or --project")
    erasure = Erasure(archive, whose, ids)
    if not yes:
        _confirm_erasing(archive, erasure.conversations, len(erasure.facts()), erasure.hashes())

    erased = erasure.carry_out(time.time())  # even with no match, it finishes what an interrupted run left
    if not any(erased):
        flags = [f"--{kind} {shlex.quote(inert(name))}" for kind, name in whose._asdict().items() if name is not None]
        raise click.ClickException(f"nothing was erased: no conversation or fact matches {' '.join([*ids, *flags])}")
    click.echo(f"Erased {_amount(*erased)}.")


def _confirm_erasing(archive: "Archive", conversations: "Sequence[Conversation]", facts: int, hashes: int) -> None:
    if conversations:
        click.echo(table(archive.database, conversations[:_SHOWN_BEFORE_ERASING]))
    if conversations or facts or hashes:
        click.confirm(f"Erase {_amount(len(conversations), facts, hashes)} for good?", abort=True)


def _amount(conversations: int, facts: int, hashes: int) -> str:
    amount = counted(conversations, "conversation")
    if facts:
        amount += f", and {facts} of the facts in memory"
    if hashes:
        amount += ", and the hashes that bar forgotten facts"
    return amount


def _named_nodes(archive: "Archive", conversation: "Conversation", message_ids: Sequence[str]) -> "list[Node]":
    nodes = [node for node in archive.nodes(conversation) if node.id in message_ids]
    unknown = set(message_ids) - {node.id for node in nodes}
    if unknown:
        raise click.ClickException(f"no message {min(unknown)!r}; there are m1 to m{conversation.length}")
    return nodes


def _print_hit(hit: "Hit", as_json: bool) -> None:
    from tierwise.archive.text import export, plain

    conversation, message, snippet = hit
    if not as_json:
        click.echo(f"{conversation.id} {message.heading}: {plain.one_line(snippet)}")
        return
    record = {
        "conversation": conversation.id,
        "id": message.node.id,
        "on_path": message.node.on_path,
        "role": message.role,
        "snippet": snippet,
    }
    _print(export.json_line(record))


def _write_new_file(path: Path, pieces: Iterable[str]) -> None:
    from tierwise.archive.text.mirror_files import open_owner_only

    try:
        with open(path, "xb", opener=open_owner_only) as file:
            for piece in pieces:
                file.write(piece.encode())
    except OSError as error:
        raise click.ClickException(f"can't write {path}: {error.strerror}") from None


def _print(text: str) -> None:
    """Prints as UTF-8, whatever the locale."""
    click.echo(text.encode(), nl=False)


COMMANDS = [list_, show, search, export_, erase_]
