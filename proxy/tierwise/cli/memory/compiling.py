"""tierwise memory dream and ingest: the two that ask a model."""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tierwise.cli import options
from tierwise.cli.memory import flags, printing
from tierwise.cli.memory.flags import Command, Date, opened
from tierwise.cli.memory.printing import say
from tierwise.cli.printing import counted
from tierwise_core.memory.facts import Audience, Origin

if TYPE_CHECKING:
    from tierwise.memory.admin import MemoryAdmin
    from tierwise_core.memory.dreaming import Edit

_BATCH_CHARS = 4000  # documents are denser than talk, and an answer holds only so many facts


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
@opened()
@_asks_a_model
def dream(admin: "MemoryAdmin", model: str | None, api: str | None, dry_run: bool, as_json: bool) -> None:
    """Compile the messages that memory has not seen yet into facts.

    The key comes from the API's usual variable, such as OPENAI_API_KEY, or from a route's key_env.
    """
    import asyncio

    from tierwise.commands.dreaming import on_command
    from tierwise.common.errors import SideError
    from tierwise.common.scope import Scope
    from tierwise.memory.dreamer import PASS_SECONDS, CapReached, Unusable, job_name
    from tierwise.memory.store import personal

    # A scope leaves this set when its model fails, since later conversations wait for earlier ones.
    scopes = {scope for scope in admin.known() if personal(scope, admin.settings.single_user)}
    report = _Report(dry_run, as_json)
    model = model or admin.settings.side_model

    async def run() -> None:
        async with on_command(admin.settings, admin.database) as parts:
            for each in parts.dreamer.unseen():
                scope = Scope(each.tenant, each.user, each.project)
                if scope not in scopes:
                    continue
                way = parts.side_model(each.tenant, model or each.model, api or (None if model else each.api))
                line = parts.dreamer.borrowed(each, way)
                if line is None:
                    say(f"{each.id}: skipped, since this call can't keep its app's rules for data", err=True)
                    continue
                job = job_name(scope)
                if not parts.jobs.claim(job, time.time(), PASS_SECONDS):
                    say(f"{each.id}: skipped, since another process is dreaming for this user", err=True)
                    continue
                try:
                    async for edit in parts.dreamer.dream(each, line, dry_run):
                        report.add(each.id, [edit])
                    report.read += 1
                except Unusable as error:
                    report.fail(each.id, error)
                except CapReached as error:
                    report.fail(each.id, error)
                    scopes.difference_update([other for other in scopes if other.tenant == scope.tenant])
                except SideError as error:
                    report.fail(each.id, error)
                    scopes.remove(scope)
                finally:
                    parts.jobs.release(job)

    asyncio.run(run())
    report.close("conversation")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@opened(create=True)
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
    """Compile text and Markdown files, or folders of them, into quoted facts.

    The key comes from the API's usual variable, such as OPENAI_API_KEY, or from a route's key_env.
    """
    import asyncio

    from tierwise.commands.dreaming import on_command
    from tierwise.commands.memory import documents
    from tierwise.common.errors import SideError
    from tierwise.common.scope import Scope
    from tierwise.memory.dreamer import Unusable
    from tierwise.memory.store import owners
    from tierwise_core.memory import dreaming

    chosen = model or admin.settings.side_model
    if not chosen:
        raise click.UsageError("name a model with --model")
    owner = admin.owner(share)
    report = _Report(dry_run, as_json)
    scope = Scope(owner.tenant, owner.user, owner.project)
    seen = owners(scope, admin.settings.single_user and not share)
    origin: Origin = "document" if trusted else "untrusted"
    records = documents.records(paths, origin, date)

    async def run() -> None:
        async with on_command(admin.settings, admin.database) as parts:
            line = parts.side_model(owner.tenant, chosen, api)
            chars = min(_BATCH_CHARS, line.profile.window or _BATCH_CHARS)
            for record in records:
                name = record[0].source.document
                try:
                    for batch in dreaming.batches(record, chars):
                        report.add(name, await parts.dreamer.compile(owner, seen, batch, "", line, dry_run))
                except Unusable as error:
                    report.fail(name, error)
                    continue
                except SideError as error:
                    report.fail(name, f"{error}; this file and newer ones are still to be read")
                    return
                report.read += 1

    asyncio.run(run())
    report.close("document")


class _Report:
    """Prints each edit and failure as it comes, and their counts at the end."""

    def __init__(self, is_dry: bool, as_json: bool) -> None:
        self.read = 0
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

    def fail(self, source: str, problem: object) -> None:
        self._has_failed = True
        say(f"Error: {source}: {problem}", err=True)

    def close(self, noun: str) -> None:
        counts = [f"{count} {outcome}" for outcome, count in self._outcomes.items()]
        edits = ", ".join(counts) or "no edits"
        summary = f"Read {counted(self.read, noun)}: {edits}."
        if self._is_dry:
            summary += f" {printing.DRY_RUN}"
        elif self._outcomes["pending"]:
            summary += " See `tierwise memory list --pending`."
        say(summary, err=self._as_json)
        if self._has_failed:
            raise SystemExit(1)


COMMANDS = [dream, ingest]
