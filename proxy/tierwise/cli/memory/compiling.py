"""tierwise memory dream and ingest: the two that ask a model."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tierwise.cli import options
from tierwise.cli.memory import common
from tierwise.cli.memory.common import Command, Date, opened, say
from tierwise.cli.printing import counted
from tierwise_core.memory.facts import Audience, Origin, Refused

if TYPE_CHECKING:
    from tierwise.memory.admin import MemoryAdmin
    from tierwise_core.memory.dreaming import Edit
    from tierwise_core.memory.evidence import Said

_SUFFIXES = (".md", ".markdown", ".txt", ".text")
_MOST_BYTES = 5_000_000
_BATCH_CHARS = 4000  # documents are denser than talk, and an answer holds only so many facts


def _asks_a_model(command: Command) -> Command:
    api = click.Choice(["chat", "responses", "anthropic"])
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

    The key comes from OPENAI_API_KEY, ANTHROPIC_API_KEY or a route's key_env.
    """
    import asyncio

    from tierwise.commands.dreaming import on_command
    from tierwise.common.scope import Scope
    from tierwise.jobs.side_calls import SideError
    from tierwise.memory.dreamer import PASS_SECONDS, CapReached, Unusable
    from tierwise.memory.store import personal

    scopes, report, model = set(admin.known()), _Report(dry_run, as_json), model or admin.settings.side_model

    async def run() -> None:
        stopped = set[Scope]()  # later conversations wait for earlier ones
        async with on_command(admin.settings, admin.database) as parts:
            for each in parts.dreamer.unseen():
                scope = Scope(each.tenant, each.user, each.project)
                if scope not in scopes or scope in stopped or not personal(scope, admin.settings.single_user):
                    continue
                line = parts.line(each.tenant, model or each.model, api or (None if model else each.api))
                if not parts.jobs.claim(job := f"dream:{scope.key.hex()}", time.time(), PASS_SECONDS):
                    say(f"{each.id}: skipped, since another process is dreaming for this user", err=True)
                    continue
                try:
                    async for edit in parts.dreamer.dream(each, line, dry_run):
                        report.add(each.id, [edit])
                    report.read += 1
                except Unusable as error:
                    report.fail(each.id, error)
                except SideError as error:
                    report.fail(each.id, error)
                    stopped |= {s for s in scopes if s.tenant == scope.tenant and isinstance(error, CapReached)} | {
                        scope
                    }
                finally:
                    parts.jobs.release(job)

    asyncio.run(run())
    report.close("conversation")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@opened(create=True)
@click.option("--trusted", is_flag=True, help="Their facts needn't wait for sign-off.")
@click.option("--date", type=Date(), help="For text that has no date of its own. Default: the file's time.")
@common.share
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

    The key comes from OPENAI_API_KEY, ANTHROPIC_API_KEY or a route's key_env.
    """
    import asyncio

    from tierwise.commands.dreaming import on_command
    from tierwise.common.scope import Scope
    from tierwise.jobs.side_calls import SideError
    from tierwise.memory.dreamer import Unusable
    from tierwise.memory.store import owners
    from tierwise_core.memory import dreaming

    if not (chosen := model or admin.settings.side_model):
        raise click.UsageError("name a model with --model")
    owner, report = admin.owner(share), _Report(dry_run, as_json)
    seen = owners(Scope(owner.tenant, owner.user, owner.project), admin.settings.single_user and not share)
    records = [
        _record(path, name, "document" if trusted else "untrusted", date) for path, name in _files(paths).items()
    ]

    async def run() -> None:
        async with on_command(admin.settings, admin.database) as parts:
            line = parts.line(owner.tenant, chosen, api)
            for record in sorted(filter(None, records), key=lambda record: record[0].at):
                name = record[0].source.document
                try:
                    for batch in dreaming.batches(record, min(_BATCH_CHARS, line.profile.window or _BATCH_CHARS)):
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
    def __init__(self, is_dry: bool, as_json: bool) -> None:
        self._is_dry, self._as_json, self._outcomes = is_dry, as_json, Counter[str]()
        self.read, self._has_failed = 0, False

    def add(self, source: str, edits: "Iterable[Edit]") -> None:
        for edit in edits:
            self._outcomes[edit.outcome] += 1
            if self._as_json:
                common.say_json([{"source": source, "outcome": edit.outcome, "detail": edit.detail}])
            else:
                say(f"{source} {edit.outcome}: {edit.detail}")

    def fail(self, source: str, problem: object) -> None:
        self._has_failed = True
        say(f"Error: {source}: {problem}", err=True)

    def close(self, noun: str) -> None:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self._outcomes.items()) or "no edits"
        waiting = " See `tierwise memory list --pending`." if self._outcomes["pending"] else ""
        note = " A dry run: nothing was kept." if self._is_dry else waiting
        say(f"Read {counted(self.read, noun)}: {counts}.{note}", err=self._as_json)
        if self._has_failed:
            raise SystemExit(1)


def _files(paths: Sequence[Path]) -> dict[Path, str]:
    """Each with the name that its facts will cite, which shows no folder above the one that was given."""
    found: dict[Path, str] = {}
    for path in paths:
        inside = list(_documents_in(path)) if path.is_dir() else [path]
        if not inside:
            raise Refused(f"{path} holds no {', '.join(_SUFFIXES)} files")
        for each in inside:
            name = Path(path.resolve().name, each.relative_to(path)).as_posix() if path.is_dir() else path.name
            found.setdefault(each.resolve(), name)
    return found


def _documents_in(folder: Path) -> Iterator[Path]:
    """Without hidden files, and without links, which could lead out of the folder."""
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in _SUFFIXES and path.is_file() and not path.is_symlink() and not is_hidden:
            yield path


def _record(path: Path, name: str, origin: Origin, date: float | None) -> "list[Said]":
    from tierwise.archive import plain
    from tierwise.common.text_files import decoded
    from tierwise_core.memory import documents

    try:
        with path.open("rb") as file:
            raw = file.read(_MOST_BYTES + 1)
        if len(raw) > _MOST_BYTES:
            raise Refused(f"it is larger than {_MOST_BYTES // 10**6} MB; split it")
        if "\0" in (text := decoded(raw)) or raw.startswith((b"%PDF", b"{\\rtf")):
            raise Refused("it is not plain text; save it as text or Markdown, in UTF-8")
        now = time.time()
        return documents.record(plain.one_line(name), text, origin, date, min(now, path.stat().st_mtime), now)
    except (OSError, Refused) as error:
        raise Refused(f"{name}: {getattr(error, 'strerror', error)}. Nothing was ingested.") from None


COMMANDS = [dream, ingest]
