"""tierwise demo"""

import contextlib
import signal
import sys
import time
from collections.abc import Iterator

import click

from tierwise.cli import options

_INTRODUCTION = """\
A generated coding task goes through the real proxy, at its default settings, to a SIMULATED
provider with a prompt cache and the prices of {model}. No model is called, and nothing is spent.
"""
_REPLAYED = """
That is the whole bill, with system text, output, the summary and the recall. Here is the same
conversation replayed, without /summarize, beside a reset to a summary whenever the budget is full:
"""
_CAVEAT = """
This is one long, made-up conversation. Most real ones are shorter and save little or nothing.
To measure yours, run: tierwise replay ~/.claude/projects ~/.codex/sessions"""


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="Default: a free one.")
@click.option("--serve/--no-serve", default=None, help="Keep the inspector open afterwards. Default: on a terminal.")
def demo(port: int, serve: bool | None) -> None:
    """See it work on a simulated provider. It needs no key and no network."""
    from tierwise.commands.demo.comparison import comparison
    from tierwise.commands.demo.play import MODEL, play
    from tierwise.commands.demo.stage import staged
    from tierwise.commands.launch import savings

    if serve is None:
        serve = sys.stdout.isatty()
    with options.plain_errors(), _terminating_as_interrupt(), staged(port=port) as stage:
        click.echo(_INTRODUCTION.format(model=MODEL))
        for line in play(stage):
            click.echo(line)
        summary = savings.summary([savings.Meter(stage.port).read()]).replace(". Paid", ".\nPaid")
        click.echo(f"\nSimulated: {summary}")
        click.echo(_REPLAYED)
        for line in comparison(stage.data_dir):
            click.echo(line)
        click.echo(_CAVEAT)
        if serve:
            _serve_until_interrupted(stage.origin)
        else:
            click.echo("To look at this one in the inspector, at /_tierwise/, run: tierwise demo --serve")


@contextlib.contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """Treats SIGTERM as Ctrl-C, so that it too removes the temporary archive."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _serve_until_interrupted(origin: str) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        click.echo(f"\nInspector: {origin}/_tierwise/   (Ctrl-C stops it, and deletes the demo's archive)")
        while True:
            time.sleep(3600)
