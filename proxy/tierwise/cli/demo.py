"""tierwise demo"""

import contextlib
import signal
import sys
import time

import click

from tierwise.cli import options


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="PORT", help="Default: a free one.")
@click.option("--serve/--no-serve", default=None, help="Keep the inspector open afterwards. Default: on a terminal.")
def demo(port: int, serve: bool | None) -> None:
    """See it work on a simulated provider, with no key and no network."""
    from tierwise.commands.demo.play import MODEL, play
    from tierwise.commands.demo.stage import staged
    from tierwise.commands.launch import savings

    with options.plain_errors(), contextlib.ExitStack() as stack:
        # So that being terminated removes the temporary archive, as Ctrl-C does.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        stage = stack.enter_context(staged(port=port))
        click.echo("A generated coding task goes through the real proxy, at its default settings, to a SIMULATED")
        click.echo(
            f"provider with a prompt cache and the prices of {MODEL}. No model is called, and nothing is spent.\n"
        )
        for line in play(stage):
            click.echo(line)
        click.echo(f"\nSimulated: {savings.summary(stage.totals())}".replace(". Cost", ".\nCost"))
        if not (sys.stdout.isatty() if serve is None else serve):
            click.echo("To look at it in the inspector, at /_tierwise/, run: tierwise demo --serve")
            return
        with contextlib.suppress(KeyboardInterrupt):
            click.echo(f"\nInspector: {stage.origin}/_tierwise/   (Ctrl-C stops it, and deletes the demo's archive)")
            while True:
                time.sleep(3600)
