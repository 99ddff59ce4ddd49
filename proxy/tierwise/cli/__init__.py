"""The `tierwise` command."""

import click

from tierwise.cli.archive import archive
from tierwise.cli.demo import demo
from tierwise.cli.doctor import doctor
from tierwise.cli.eval import evaluate
from tierwise.cli.memory import memory
from tierwise.cli.replay import replay
from tierwise.cli.run import run
from tierwise.cli.serve import serve


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tierwise")
def main() -> None:
    """A reverse proxy that makes long LLM conversations cheaper, and loses nothing."""


main.add_command(serve)
main.add_command(demo)
main.add_command(evaluate)
main.add_command(doctor)
main.add_command(run)
main.add_command(replay)
main.add_command(archive)
main.add_command(memory)
