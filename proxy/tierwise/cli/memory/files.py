"""tierwise memory export and import"""

from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from tierwise.cli import options
from tierwise.cli.memory import flags, printing
from tierwise.cli.memory.flags import with_memory
from tierwise.cli.memory.printing import say
from tierwise.common.amounts import counted
from tierwise_core.memory.facts import Audience

if TYPE_CHECKING:
    from tierwise.memory.admin import MemoryAdmin


@click.command("export")
@with_memory()
@click.option("--output", "-o", type=click.Path(path_type=Path), help="A new file. Default: standard output.")
@click.option("--wiki", type=click.Path(path_type=Path), metavar="DIR", help="One user's pages, in a new folder.")
def export_(admin: "MemoryAdmin", output: Path | None, wiki: Path | None) -> None:
    """Write a tenant's facts and their history as Markdown. `import` reads it back."""
    from tierwise.commands.memory import exporting

    if output and wiki:
        raise click.UsageError("give --output or --wiki, not both")
    if wiki:
        pages = counted(exporting.write_wiki(admin, wiki), "page")
        say(f"Wrote {pages}; start at {wiki / 'index.md'}.")
    elif output:
        facts = counted(exporting.write_export(admin, output), "fact")
        say(f"Wrote {facts} to {output}.")
    else:
        text = exporting.export_text(admin)
        click.echo(text.encode(), nl=False)


@click.command("import")
@click.argument("file", type=click.File("rb"))
@with_memory(create=True)
@flags.share
@click.option("--dry-run", is_flag=True, help="Only say what would happen.")
@options.as_json
def import_(admin: "MemoryAdmin", file: BinaryIO, share: Audience | None, dry_run: bool, as_json: bool) -> None:
    """Read an export, with what was edited or added by hand. A bad file changes nothing."""
    from tierwise.commands.memory.importing import import_file

    ledger, outcomes = import_file(admin, file, share, dry_run)
    if as_json or dry_run:
        printing.show_changes(ledger, as_json)
    counts = [
        f"{outcomes['added']} added",
        f"{outcomes['changed']} changed",
        f"{outcomes['known']} already known",
    ]
    if outcomes["forgotten"]:
        counts.append(f"{outcomes['forgotten']} left out as forgotten")
    summary = ", ".join(counts) + "."
    if dry_run:
        summary += f" {printing.DRY_RUN}"
    say(summary, err=as_json)


COMMANDS = [export_, import_]
