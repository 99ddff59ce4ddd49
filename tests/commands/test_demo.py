"""tierwise demo"""

import os
import pty
import re
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.support import TIMEOUT
from tests.support.archive import Archive
from tierwise.cli import main
from tierwise.commands.demo import project, story
from tierwise.commands.demo.play import play
from tierwise.commands.demo.stage import staged
from tierwise.simulator import reading

ROW = re.search(rf"{story.CUSTOMER}: billed (.+), bank (.+), off by (.+)", project.reconciliation())
SHORT_DEMO = (
    "from tierwise.commands.demo import project as p; p.MODULES = p.MODULES[:1]; from tierwise.cli import main; main()"
)


def test_it_shows_rewrites_a_summary_a_recall_and_savings_whatever_the_users_settings(monkeypatch, tmp_path, provider):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TIERWISE_MIRROR_DIR", str(tmp_path / "mirror"))
    monkeypatch.setenv("TIERWISE_ROUTES", f'[{{"model": "*", "upstream": "{provider.url}"}}]')
    result = CliRunner().invoke(main, ["demo"])
    assert result.exit_code == 0, result.output
    for words in ("SIMULATED", "rewritten (pays)", " summary ", " recall ", f"we billed {ROW[1]}", "demo --serve"):
        assert words in result.output
    cost, direct = map(float, re.search(r"Paid \$([\d.]+) against \$([\d.]+) direct: saved", result.output).groups())
    assert cost < direct
    ours, reset = map(int, re.search(r"at its full length +(\d+)% +(\d+)%", result.output).groups())
    assert ours == pytest.approx(100 * cost / direct, abs=5)
    assert ours < reset < 100
    assert re.search(r"would have lost +\d+ of \d+", result.output)
    assert f"{result.output.count(' rewritten (')} rewrites." in result.output
    assert (list(tmp_path.iterdir()), provider.requests, provider.side_calls) == ([], [], [])


def test_the_recalled_figure_was_out_of_view_and_the_provider_refused_nothing():
    with staged(budget=12_000) as stage:
        assert ROW[2] in list(play(stage, project.MODULES[:3]))[-1]
        asked, *_, read = [r for r in stage.provider.requests if story.QUESTION in reading.whole_text(r)]
        assert ROW[2] not in reading.whole_text(asked)
        assert ROW[0] in reading.newest_text(read)
        assert not any(request.refusal for request in stage.provider.requests)
        assert len(Archive(stage.data_dir).sql("SELECT id FROM conversations")) == 1


def test_on_a_terminal_it_serves_until_stopped_and_leaves_nothing(tmp_path, http):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", SHORT_DEMO, "demo"], stdout=theirs, env=environment) as demo:
        os.close(theirs)
        try:
            with open(ours, closefd=False) as screen:
                origin = next(found[1] for line in screen if (found := re.search(r"Inspector: (\S+)/_tierwise/", line)))
            assert http.get(f"{origin}/_tierwise/identity").json()["private"]
            assert list(tmp_path.iterdir())
            demo.terminate()
            assert demo.wait(TIMEOUT) == 0
        finally:
            demo.kill()
            os.close(ours)
    assert not list(tmp_path.iterdir())


def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = CliRunner().invoke(main, ["demo", f"--port={port}"])
    assert (result.exit_code, f"can't listen on port {port}" in result.output) == (1, True)
