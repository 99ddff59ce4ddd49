"""tierwise memory dream and ingest: the two that ask a model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tierwise.cli import options
from tierwise.cli.memory import flags, printing
from tierwise.cli.memory.flags import Command, Date, with_memory
from tierwise.cli.memory.printing import say
from tierwise.common.amounts import counted
from tierwise_core.memory.facts import Audience

if TYPE_CHECKING:
    from tierwise.memory.admin import MemoryAdmin
    from tierwise_core.memory.dreaming import Edit


def _asks_a_model(command: Command) -> Command:
    api = options.ApiChoice()
    for option in (
        options.as_json,
        click.option("--dry-run", is_flag=True, help="Ask the model and show its edits, but keep none."),
        click.option("--api", type=api, help="Default: the conversation's, or else by the model's name."),
        click.option("--model", help="Default: side_model, or for dream each conversation's own."),
        options.upstream,
    ):
        command = option(command)
    return command


@click.command()
@with_memory()
@_asks_a_model
def dream(admin: "MemoryAdmin", model: str | None, api: str | None, dry_run: bool, as_json: bool) -> None:
    """Have a model find facts in the messages not yet read.

    The key comes from the API's usual variable, such as OPENAI_API_KEY, or from a route's key_env.
    """
    import asyncio

    from tierwise.commands.memory import compiling

    report = _Report(dry_run, as_json)
    read = asyncio.run(compiling.dream(admin, model or admin.settings.side_model, api, dry_run, report))
    report.close(counted(read, "conversation"))


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@with_memory(create=True)
@click.option("--trusted", is_flag=True, help="Their facts needn't wait for sign-off.")
@click.option("--date", type=Date(), help="For text that has no date of its own. Default: the file's time.")
@flags.share
@_asks_a_model
def ingest(
    admin: "MemoryAdmin",
    paths: Sequence[Path],
    trusted: bool,
    date: float | None,
    share: Audience | None,
    model: str | None,
    api: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Have a model find facts in text and Markdown files.

    A PATH may be a folder.
    The key comes from the API's usual variable, such as OPENAI_API_KEY, or from a route's key_env.
    """
    import asyncio

    from tierwise.commands.memory import compiling, documents

    chosen = model or admin.settings.side_model
    if not chosen:
        raise click.UsageError("name a model with --model")
    owner = admin.owner(share)
    records = documents.records(paths, "document" if trusted else "untrusted", date)
    report = _Report(dry_run, as_json)
    read = asyncio.run(compiling.ingest(admin, owner, records, chosen, api, dry_run, report))
    report.close(counted(read, "document"))


class _Report:
    """Prints each edit and failure as it comes, and their counts at the end."""

    def __init__(self, is_dry: bool, as_json: bool) -> None:
        self._is_dry = is_dry
        self._as_json = as_json
        self._outcomes: Counter[str] = Counter()
        self._has_failed = False

    def add(self, source: str, edits: "Iterable[Edit]") -> None:
        for outcome, detail in edits:
            self._outcomes[outcome] += 1
            if self._as_json:
                printing.say_json([{"source": source, "outcome": outcome, "detail": detail}])
            else:
                say(f"{source} {outcome}: {detail}")

    def skip(self, source: str, why: str) -> None:
        say(f"{source}: skipped, since {why}", err=True)

    def fail(self, source: str, problem: object) -> None:
        self._has_failed = True
        say(f"Error: {source}: {problem}", err=True)

    def close(self, read: str) -> None:
        counts = [f"{count} {outcome}" for outcome, count in self._outcomes.items()]
        edits = ", ".join(counts) or "no edits"
        summary = f"Read {read}: {edits}."
        if self._is_dry:
            summary += f" {printing.DRY_RUN}"
        elif self._outcomes["pending"]:
            summary += " See `tierwise memory list --pending`."
        say(summary, err=self._as_json)
        if self._has_failed:
            raise SystemExit(1)


COMMANDS = [dream, ingest]
