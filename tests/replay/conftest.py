import json

import pytest
from click.testing import CliRunner

from tierwise.cli import main


@pytest.fixture
def command():
    def run(*arguments, status=0):
        result = CliRunner().invoke(main, ["replay", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def replay(command):
    """The report, as JSON."""
    return lambda *arguments: json.loads(command(*arguments, "--json").stdout)
