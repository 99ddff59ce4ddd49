"""tierwise eval"""

import os
from collections import Counter
from pathlib import Path

import click

_FAILED, _NO_VERDICT = 1, 2
_MODEL_FREE_NAME = "simulated"


class _NoVerdict(click.ClickException):
    exit_code = _NO_VERDICT


@click.command("eval")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option("--upstream", metavar="URL", help="The endpoint to ask. Without it, no model is called.")
@click.option("--model", help="The model to ask; needed with --upstream.")
@click.option("--key-env", metavar="NAME", help="The variable that holds the endpoint's key. Default: send none.")
@click.option("--api", type=click.Choice(["chat", "anthropic", "responses"]), default="chat", show_default=True)
@click.option("--turns", type=click.IntRange(1, 500), default=10, metavar="N", help="Turns to load. Default: 10.")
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
    """Test what survives a long conversation, on the shipped cases or those in FILES.

    Exits with 0 if no case failed, 1 if one did, and 2 if there is no verdict.
    """
    from tierwise.archive.database import StoreError
    from tierwise.commands.caller import CallError
    from tierwise.commands.evaluation import cases, probes, running
    from tierwise.settings import SettingsError

    _check_endpoint(upstream, model, key_env)
    if not files and turns < probes.FEWEST_TURNS:
        raise click.UsageError(f"The shipped cases need --turns {probes.FEWEST_TURNS} or more.")
    setup = running.Setup(api, model or _MODEL_FREE_NAME, budget, upstream, _key(key_env))
    verdicts: Counter[str] = Counter()
    try:
        chosen = [probes.padded(case, turns) for path in files for case in cases.read(path)] or probes.shipped(turns)
        how = f"Asking {model!r} directly and through the proxy" if upstream else "No model: looking for the evidence"
        click.echo(f"{how} ({api} API, budget {budget:,}).\n")
        width = min(40, max(len(_shown(case.name)) for case in chosen))
        for result in running.run(chosen, setup):
            verdicts[result.verdict] += 1
            sizes = f"{len(result.case.turn)} turns, sent {result.sent:,} of {result.received:,} tokens"
            click.echo(f"{result.verdict:<12}  {_shown(result.case.name):<{width}}  {result.finding:<19}  {sizes}")
            if result.answers and result.verdict != "pass":
                for side, answer in zip(("direct", "proxied"), result.answers, strict=True):
                    click.echo(f"    {side}: {answer[:300]!r}")
    except (cases.CaseError, CallError, SettingsError, StoreError) as error:
        raise _NoVerdict(str(error)) from None
    click.echo(f"\n{verdicts['pass']} passed, {verdicts['FAIL']} failed, {verdicts['inconclusive']} inconclusive.")
    if verdicts["FAIL"]:
        raise SystemExit(_FAILED)
    if not verdicts["pass"]:
        raise _NoVerdict("No case was conclusive. If they are too short, raise --turns or lower --budget.")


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
        raise click.UsageError(f"--upstream: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


def _key(variable: str | None) -> str:
    key = os.environ.get(variable, "").strip() if variable is not None else ""
    if variable is not None and not (key and key.isascii() and key.isprintable()):
        # The name is not repeated, since it may be a key given by mistake.
        raise click.UsageError("--key-env takes the name of a variable that holds a key; this one holds none.")
    return key


def _shown(text: str) -> str:
    return text if text.isprintable() else repr(text)
