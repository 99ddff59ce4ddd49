"""What `--help` tells a newcomer."""

import pytest

from tests.support.command_line import run_command


@pytest.mark.parametrize("group", [[], ["archive"], ["memory"]])
def test_no_commands_summary_is_cut_short(group):
    _, _, listed = run_command(*group, "--help").stdout.partition("Commands:\n")
    summaries = listed.splitlines()

    assert summaries
    assert [summary for summary in summaries if summary.endswith("...")] == []
