import json
from functools import partial

import pytest

from tests.support.command_line import run_command


@pytest.fixture
def command():
    return partial(run_command, "replay")


@pytest.fixture
def replay(command):
    """The report, as JSON."""
    return lambda *arguments: json.loads(command(*arguments, "--json").stdout)
