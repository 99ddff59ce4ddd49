"""What the memory commands share: their flags, and how facts are printed."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tierwise import settings as configuration
from tierwise.cli import options
from tierwise.cli.printing import aligned
from tierwise_core.memory.facts import Fact, Owner, Refused, day, moment

if TYPE_CHECKING:
    from tierwise_core.memory.ledger import Ledger

Command = Callable[..., None]

ids = click.argument("ids", nargs=-1, required=True, metavar="ID...")
audiences = click.Choice(["project", "tenant"])
share = click.option("--share", type=audiences, help="For everyone in the project or the tenant, not one user.")


class Date(click.ParamType):  # type: ignore[type-arg]  # click 8.2 takes no type argument
    name = "date"

    def __init__(self, end_of_day: bool = False) -> None:
        self._end_of_day = end_of_day

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return moment(value, self._end_of_day)
        except Refused as error:
            self.fail(str(error), param, ctx)


def opened(create: bool = False) -> Callable[[Command], Command]:
    """Adds the flags that all these commands take, and passes a Desk in their place."""

    def decorate(command: Command) -> Command:
        @options.data_dir
        @options.store
        @options.config
        @click.option("--tenant", help="Whose memory: the tenant,")
        @click.option("--user", help="the end user,")
        @click.option("--project", help="and the project.")
        @functools.wraps(command)
        def run(data_dir: Path | None, store: str | None, config: Path | None, **flags: Any) -> None:
            from tierwise.archive import plain
            from tierwise.archive.browse import Filter
            from tierwise.archive.opening import open_database
            from tierwise.memory.admin import MemoryAdmin
            from tierwise_core.common.exact_json import printable

            names = (flags.pop(name) for name in Filter._fields)
            whose = Filter(*(name and printable(name) for name in names))
            with options.plain_errors():
                settings = configuration.load(
                    config, data_dir=data_dir, store=store, upstream=flags.pop("upstream", None)
                )
                with contextlib.closing(open_database(settings, create)) as database:
                    try:
                        command(MemoryAdmin(settings, database, whose), **flags)
                    except Refused as error:
                        raise click.ClickException(plain.one_line(str(error))) from None

        return run

    return decorate


def say(text: str, err: bool = False) -> None:
    """One line that a terminal won't obey, as UTF-8 whatever the locale."""
    from tierwise.archive import plain

    click.echo(plain.one_line(text).encode(), err=err)


def say_json(records: Iterable[dict[str, Any]]) -> None:
    from tierwise.archive import export

    for each in records:
        click.echo(export.json_line(each).encode(), nl=False)


def record(fact: Fact) -> dict[str, Any]:
    from tierwise.archive import plain

    source = fact.source
    place = {"conversation": source.conversation, "message": f"m{source.position}"} if source.conversation else {}
    place_or_line = {"document": source.document, "line": source.position} if source.document else place
    times = {"since": fact.true_from, "until": fact.true_until, "recorded": fact.recorded, "retired": fact.retired}
    return {
        "id": fact.id,
        **fact.owner._asdict(),
        **{name: getattr(fact, name) for name in ("subject", "attribute", "value", "quote", "origin", "state", "why")},
        **{name: None if at is None else plain.moment(at) for name, at in times.items()},
        "source": place_or_line,
        "edit": f"e{fact.edit}",
    }


def whose(owner: Owner) -> str:
    if owner.audience != "user":
        return f"all of {owner.tenant}" + (f"/{owner.project}" if owner.project else "")
    return f"{owner.user or 'the user'} of {owner.tenant}" + (f"/{owner.project}" if owner.project else "")


def statement(fact: Fact) -> str:
    until = "" if fact.true_until is None else f" until {day(fact.true_until)}"
    return f"{fact.id} {fact.subject} {fact.attribute}: {fact.value} (since {day(fact.true_from)}{until})"


def status(fact: Fact, now: float) -> str:
    if fact.state != "active":
        return fact.state
    return "current" if fact.is_true(now) else "future" if fact.true_from > now else "closed"


def show_table(facts: Sequence[Fact], now: float | None = None) -> None:
    """With `now`, each fact's state too."""
    from tierwise.archive import plain

    rows = [["ID", "WHOSE", "SINCE", "UNTIL", *(["STATE"] if now else []), "SUBJECT", "ATTRIBUTE", "VALUE"]]
    for fact in facts:
        times = [day(fact.true_from), "-" if fact.true_until is None else day(fact.true_until)]
        cells = [fact.id, whose(fact.owner), *times, *([status(fact, now)] if now else [])]
        rows.append([*map(plain.one_line, [*cells, fact.subject, fact.attribute, fact.value])])
    for line in aligned(rows):
        say(line)


def show_changes(ledger: "Ledger", as_json: bool) -> None:
    """Every version that was recorded, with the edit by which to undo it."""
    changed = [fact for _, fact in sorted(ledger.changed.items()) if fact.retired is None]
    if as_json:
        say_json(map(record, changed))
    for fact in () if as_json else changed:
        say(f"e{fact.edit} {status(fact, ledger.now)}: {statement(fact)}, for {whose(fact.owner)}; {fact.why}")
