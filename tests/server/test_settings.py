"""Where settings come from, and what a bad one is told."""

from typing import get_args

import pytest
from click.testing import CliRunner

from tests.support import prose, text_of, tool
from tierwise.cli import main
from tierwise.common import settings_sources
from tierwise.settings import SettingsError, Tool
from tierwise.simulator import Answer
from tierwise_core.common.tool_roles import ToolRole


@pytest.fixture
def config(tmp_path):
    return tmp_path / "tierwise.toml"


def test_flags_beat_variables_which_beat_the_file(config, monkeypatch):
    config.write_text('port = 1\nbudget = 1111\nhost = "::1"\n')
    monkeypatch.setenv("TIERWISE_PORT", "2")
    monkeypatch.setenv("TIERWISE_BUDGET", "2222")
    loaded = settings_sources.load(config, port="3", budget=None)
    assert (loaded.port, loaded.budget, loaded.host) == (3, 2222, "::1")


def test_the_defaults_serve_loopback_and_rewrite():
    loaded = settings_sources.load()
    assert (loaded.host, loaded.budget, loaded.shadow) == ("127.0.0.1", 96_000, False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("budget = 5", ["budget", "1000"]),
        ('budget = "lots"', ["budget", "integer"]),
        ("port = 70000", ["port", "65535"]),
        ('upstream = "ftp://127.0.0.1"', ["upstream", "http://"]),
        ("bugdet = 5000", ["bugdet", "budget"]),
        ('[models."my-*"]\nwindw = 4096', ["models.my-*.windw", "window"]),
        ('[models."my-*"]\nmarkers = "yes"', ["models.my-*.markers", "cache_control"]),
        ('[tools.open_doc]\nrole = "reader"', ["tools.open_doc.role", "'read'", "'skill'"]),
        ('[tools.open_doc]\nargument = "name"', ["tools.open_doc.role", "required"]),
        ('[tools.open_doc]\nrole = "read"', ["tools.open_doc", "argument", "path"]),
        ('[tools.sh]\nrole = "run"', ["tools.sh", "argument", "command"]),
        ('[tools.sh]\nrole = "run"\nargumnet = "line"', ["tools.sh.argumnet", "role, argument"]),
        ('[tools]\nsh = "run"', ["tools.sh", "should be a table", "role, argument"]),
        ("budget = ", ["tierwise.toml", "line 1"]),
    ],
)
def test_a_bad_setting_names_its_key_and_what_is_allowed(config, text, words):
    config.write_text(text + "\n")
    with pytest.raises(SettingsError) as raised:
        settings_sources.load(config)
    assert [word for word in words if word not in str(raised.value)] == []


def test_serve_explains_a_bad_flag_without_a_traceback(provider, tmp_path):
    result = CliRunner().invoke(main, ["serve", f"--upstream={provider.url}", f"--data-dir={tmp_path}", "--port=many"])
    assert result.exit_code == 1
    assert "port: should be a valid integer" in result.output


def test_a_tool_that_is_given_a_role_is_kept_as_that_role_demands(config, start_proxy, tmp_path):
    config.write_text('[tools.fetch_playbook]\nrole = "skill"\n')
    playbook = prose("playbook", 150)

    def is_playbook_kept(folder, **chosen):
        agent = start_proxy(data_dir=tmp_path / folder, summaries=False, **chosen).agent()
        agent.say("Release the shop.", Answer(calls=[tool("fetch_playbook", topic="release")]))
        agent.report(playbook, then=Answer(calls=[tool("run", command="ls")]))
        *_, last = agent.work(30)
        return playbook in text_of(last.messages)

    assert is_playbook_kept("told", tools=settings_sources.load(config).tools)
    assert not is_playbook_kept("untold")


def test_a_tool_may_be_given_every_role_that_the_planner_knows():
    assert get_args(Tool.model_fields["role"].annotation) == get_args(ToolRole)
