"""The `tierwise` command, run in this process."""

from click.testing import CliRunner

from tierwise.cli import main


def run_command(*arguments, status=0, typed=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), input=typed, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def output_of(*arguments, **options):
    return run_command(*arguments, **options).output


def archive(proxy, *words, **options):
    """Runs `tierwise archive` on a proxy's data directory."""
    return output_of("archive", *words, "--data-dir", proxy.data_dir, **options)
