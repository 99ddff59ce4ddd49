"""tierwise eval"""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tierwise.cli import options

if TYPE_CHECKING:
    from tierwise.commands.evaluation.cases import Case
    from tierwise.commands.evaluation.running import Result, Setup

_FAILED = 1
_NO_VERDICT = 2
_MODEL_FREE_NAME = "simulated"
_WIDEST_NAME = 40
_LONGEST_ANSWER_SHOWN = 300


class _NoVerdict(click.ClickException):
    exit_code = _NO_VERDICT


@click.command("eval")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option("--upstream", metavar="URL", help="The endpoint to ask. Without it, no model is called.")
@click.option("--model", help="The model to ask; needed with --upstream.")
@click.option("--key-env", metavar="NAME", help="The variable that holds the endpoint's key. Default: send none.")
@click.option("--api", type=options.ApiChoice(), default="chat", help="The API to speak. Default: chat.")
@click.option("--turns", type=click.IntRange(1, 500), default=10, metavar="N", help="Turns in a case. Default: 10.")
@click.option("--budget", type=click.IntRange(1000), default=4000, metavar="TOKENS", help="Default: 4000.")
def evaluate(
    files: tuple[Path, ...],
    upstream: str | None,
    model: str | None,
    key_env: str | None,
    api: str,
    turns: int,
    budget: int,
) -> None:
    """Test which details survive a long conversation.

    It runs the shipped cases, or those in the TOML FILES.
    Exits with 0 if no case failed, 1 if one did, and 2 if there is no verdict.
    """
    from tierwise.archive.databases.database import StoreError
    from tierwise.commands.caller import CallError
    from tierwise.commands.evaluation.case_files import CaseError
    from tierwise.commands.evaluation.running import Setup
    from tierwise.settings import SettingsError

    _check_endpoint(upstream, model, key_env)
    setup = Setup(api, model or _MODEL_FREE_NAME, budget, upstream, _key(key_env))
    try:
        verdicts = _run(_cases(files, turns), setup)
    except (CaseError, CallError, SettingsError, StoreError) as error:
        raise _NoVerdict(str(error)) from None

    passed = verdicts["pass"]
    failed = verdicts["FAIL"]
    click.echo(f"\n{passed} passed, {failed} failed, {verdicts['inconclusive']} inconclusive.")
    if failed:
        raise SystemExit(_FAILED)
    if not passed:
        raise _NoVerdict("No case was conclusive. If they are too short, raise --turns or lower --budget.")


def _cases(files: Sequence[Path], turns: int) -> list["Case"]:
    """Returns the cases in the files, or the shipped ones if there are no files, with at least this many turns."""
    from tierwise.commands.evaluation import case_files, probes

    if not files:
        if turns < probes.FEWEST_TURNS:
            raise click.UsageError(f"The shipped cases need --turns {probes.FEWEST_TURNS} or more.")
        return probes.shipped(turns)
    cases = []
    for path in files:
        cases += case_files.read(path)
    return [probes.padded(case, turns) for case in cases]


def _run(cases: Sequence["Case"], setup: "Setup") -> Counter[str]:
    """Prints each case's result as it comes, and counts the verdicts."""
    from tierwise.commands.evaluation import running

    how = "No model: looking for the evidence"
    if setup.upstream:
        how = f"Asking {setup.model!r} directly and through the proxy"
    click.echo(f"{how} ({setup.api} API, budget {setup.budget:,}).\n")

    longest_name = max(len(_shown(case.name)) for case in cases)
    width = min(longest_name, _WIDEST_NAME)
    verdicts: Counter[str] = Counter()
    for result in running.run(cases, setup):
        verdicts[result.verdict] += 1
        _print(result, width)
    return verdicts


def _print(result: "Result", name_width: int) -> None:
    name = _shown(result.case.name).ljust(name_width)
    turns = len(result.case.turn)
    sizes = f"{turns} turns, sent {result.sent:,} of {result.received:,} tokens"
    click.echo(f"{result.verdict:<12}  {name}  {result.finding:<19}  {sizes}")
    if result.answers and result.verdict != "pass":
        direct, proxied = result.answers
        click.echo(f"    direct: {direct[:_LONGEST_ANSWER_SHOWN]!r}")
        click.echo(f"    proxied: {proxied[:_LONGEST_ANSWER_SHOWN]!r}")


def _check_endpoint(upstream: str | None, model: str | None, key_env: str | None) -> None:
    from pydantic import TypeAdapter, ValidationError

    from tierwise.settings import HttpUrl

    if upstream is None:
        if model or key_env:
            raise click.UsageError("--model and --key-env need --upstream: there is no default endpoint.")
        return
    if not model:
        raise click.UsageError("--upstream needs --model.")
    try:
        TypeAdapter(HttpUrl).validate_python(upstream)
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise click.UsageError(f"--upstream: {cause}.") from None


def _key(variable: str | None) -> str:
    """Returns the key that an environment variable holds, or no key if none is named."""
    if variable is None:
        return ""
    key = os.environ.get(variable, "").strip()
    if key and key.isascii() and key.isprintable():
        return key
    # The name is not repeated, since it may be a key given by mistake.
    raise click.UsageError("--key-env takes the name of a variable that holds a key; this one holds none.")


def _shown(text: str) -> str:
    """Escapes text that could steer the terminal."""
    if text.isprintable():
        return text
    return repr(text)
