"""What `install` puts in the clients' settings, and how `uninstall` takes it out."""

import json
import tomllib

import pytest

from tests.support.command_line import run_command
from tierwise.commands.launch import claude, clouds
from tierwise.commands.launch.invocation import Invocation
from tierwise.commands.service import record
from tierwise.commands.service.during_run import Installed
from tierwise.common import chatgpt

BASE = claude.BASE_VARIABLE
SEARCH, STREAMING = (switch.variable for switch in claude.SWITCHES)
OWN_PROVIDER = """\
# Mine.
model_provider = "own.eu"

[model_providers."own.eu"]
base_url  = 'http://own/v1'  # the office's
experimental_bearer_token = "sk-own"
"""


def env_of(machine):
    return json.loads(machine.claude.read_bytes())["env"]


def upstream_of(plan, base):
    return plan.record.way_to(base).upstream


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), str.rstrip])
@pytest.mark.parametrize(
    ("for_claude", "for_codex"),
    [
        ("", ""),
        ("{ }\n", "#:schema own.json\n# Of the table.\n[tui]\nkey = 'sk-own'\n"),
        ('{"env":{"KEY":"sk-own"},"n":1.0e0,"é":"\\u00e9"}', OWN_PROVIDER),
        ("\n", '# openai_base_url = "old"\ntext = """\nopenai_base_url = "a"\n"""\n"openai_base_url"="http://own"\n'),
        ("{}", 'model_provider = "b"\nmodel_providers = {a = {base_url = "http://a"}, b = {base_url = "http://a"}}'),
        ('{\n\t"env": {\n\t},\n\t"model": "opus"\n}\n', 'openai_base_url = ""\n'),
        ('{"env": {}, "env": {"ANTHROPIC_BASE_URL": "http:\\/\\/own"}}', "[a.b]\n[c]\n[a.d]\n[[e]]\n[f]\n[[e]]\n"),
    ],
)
def test_a_file_comes_back_byte_for_byte(machine, saved, for_claude, for_codex):
    machine.write(machine.claude, saved(for_claude)).chmod(0o640)
    machine.write(machine.codex, saved(for_codex))
    before = machine.snapshot()
    machine.point()
    plan = machine.point()
    assert plan.notes == [] and b"sk-own" not in plan.record.encoded()
    assert plan.record.way_to(env_of(machine)[BASE]) and "127.0.0.1" in machine.codex.read_text()
    run_command("uninstall")
    assert machine.snapshot() == before


@pytest.mark.parametrize("for_codex", [OWN_PROVIDER, "# Of the table.\r\n[tui]\r\n", "[[e]]\n[f]\n[[e]]\n"])
def test_later_edits_stay(machine, for_codex):
    machine.write(machine.claude, '{\n    "model": "opus"\n}\n')
    machine.write(machine.codex, for_codex)
    machine.point()
    later = '\n# Trusted.\n[projects."/shop"]\ntrust_level = "trusted"\n'
    machine.write(machine.codex, machine.codex.read_bytes() + later.encode())
    machine.write(machine.claude, machine.claude.read_text().replace("\n}", ',\n    "theme":"dark"\n}'))
    run_command("uninstall")
    assert machine.claude.read_text() == '{\n    "model": "opus",\n    "theme":"dark"\n}\n'
    assert machine.codex.read_bytes().decode() == for_codex + later


def test_a_value_that_the_user_has_changed_stays(machine):
    machine.point()
    machine.write(machine.claude, json.dumps({"env": env_of(machine) | {BASE: "http://new", SEARCH: "false"}}))
    machine.write(machine.codex, "\n" + machine.codex.read_text())
    run_command("uninstall")
    assert env_of(machine) == {BASE: "http://new", SEARCH: "false"} and not machine.codex.parent.exists()


def test_a_file_that_has_broken_since_stops_the_uninstall_until_it_is_mended(machine):
    machine.point()
    whole = machine.codex.read_text()
    machine.write(machine.codex, whole + "[")
    before = machine.snapshot()
    assert "not valid TOML" in run_command("uninstall", status=1).output and machine.snapshot() == before
    machine.write(machine.codex, whole)
    run_command("uninstall")
    assert machine.snapshot() == {}


def test_a_link_stays_a_link(machine):
    target = machine.write(machine.home / "dotfiles/claude", "{}")
    machine.claude.parent.mkdir()
    machine.claude.symlink_to(target)
    before = machine.snapshot()
    machine.point()
    assert machine.claude.is_symlink() and env_of(machine)[BASE] == machine.url
    run_command("uninstall")
    assert machine.snapshot() == before


@pytest.mark.parametrize(
    ("content", "mode", "cause"),
    [
        ("{}", 0o444, "read-only"),
        ('{"env": {"ANTHROPIC_BASE_URL": "http://own"},}', 0o644, "not valid JSON"),
        ("{}".encode("utf-16"), 0o644, "not UTF-8"),
        ("[]", 0o644, "no place"),
        ('{"env": null}', 0o644, "no place"),
        ('{"env": {"ANTHROPIC_BASE_URL": "http://own/?key=sk-own"}}', 0o644, "secret"),
        ('{"env": {"ANTHROPIC_BASE_URL": "own"}}', 0o644, "no http://"),
        ('{"env": {"ANTHROPIC_BASE_URL": "http://localhost:PORT"}}', 0o644, "already"),
    ],
)
def test_a_client_that_cannot_be_pointed_is_left_alone_aloud(machine, content, mode, cause):
    content = content.replace("PORT", str(machine.port)) if isinstance(content, str) else content
    machine.write(machine.claude, content).chmod(mode)
    plan = machine.plan()
    [note] = plan.notes
    assert note.startswith("Claude Code is left alone") and cause in note
    assert [each.path for each in plan.replacements] == [machine.codex] and len(plan.record.ways) == 1
    assert "sk-own" not in note + plan.record.encoded().decode()


def test_a_missing_client_gets_no_settings(machine):
    (machine.programs / "codex").unlink()
    assert "no command `codex`" in machine.point().notes[0] and not machine.codex.parent.exists()


def test_a_client_that_would_ask_an_http_proxy_for_loopback_is_left_alone(machine, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://office:3128")
    monkeypatch.setenv("no_proxy", "intranet")
    assert machine.plan().replacements == []
    monkeypatch.setenv("no_proxy", "intranet,127.0.0.1")
    assert len(machine.plan().replacements) == 2


def test_features_are_kept_on_only_in_front_of_anthropic_and_against_no_choice(machine):
    machine.write(machine.claude, json.dumps({"env": {SEARCH: False}}))
    machine.point()
    assert env_of(machine) == {SEARCH: False, BASE: machine.url, STREAMING: "1"}
    machine.point(upstream="http://gateway")
    assert env_of(machine) == {SEARCH: False, BASE: machine.url}


def test_the_current_project_has_no_say(machine, tmp_path):
    machine.write(tmp_path / "project/.claude/settings.json", json.dumps({"env": {BASE: "http://project"}}))
    assert upstream_of(machine.point(), env_of(machine)[BASE]) is None


def test_an_exported_gateway_keeps_its_port_through_an_install_from_another_shell(machine, monkeypatch):
    monkeypatch.setenv(BASE, "http://gateway")
    machine.point()
    first = env_of(machine)
    monkeypatch.delenv(BASE)
    assert upstream_of(machine.point(), first[BASE]) == "http://gateway" and env_of(machine) == first

    monkeypatch.setenv(BASE, "http://another")
    assert f"this shell's {BASE} is outranked" in run_command("status", status=3).output
    assert machine.point().record.way_to(first[BASE]) is None  # an open session's key must not reach the new one


def test_a_run_with_its_own_base_url_sees_through_the_install(machine, monkeypatch):
    machine.point()
    monkeypatch.setenv(BASE, "http://gateway")
    launch = Invocation(["claude"], {BASE: "http://gateway"}, "<{}>".format, str, originals=Installed(None).originals())
    claude.point(launch)
    assert json.loads(launch.command[2]) == {"env": {BASE: "<http://gateway>", SEARCH: "", STREAMING: ""}}


def test_a_cloud_gets_a_proxy_that_ignores_the_upstream(machine):
    machine.write(machine.claude, json.dumps({"env": {"CLAUDE_CODE_USE_VERTEX": "1"}}))
    plan = machine.point(upstream="http://gateway")
    way = plan.record.way_to(env_of(machine)[clouds.CLAUDE_ON_VERTEX])
    assert (way.upstream, way.is_straight) == (None, True) and BASE not in env_of(machine)


def test_each_of_codexs_providers_keeps_its_name_and_its_upstream(machine):
    machine.write(machine.codex, OWN_PROVIDER)
    own_address = "[model_providers.'own.eu']\nbase_url = 'http://work'"
    work = machine.write(machine.codex.with_name("work.config.toml"), own_address)
    machine.write(machine.codex.with_name("plain.config.toml"), "model_provider = 'openai'")
    machine.write(machine.codex.with_name("local.config.toml"), "model_provider = 'ollama'")
    plan = machine.point()
    main, profile = (tomllib.loads(path.read_text()) for path in (machine.codex, work))
    assert main["model_provider"] == "own.eu" and upstream_of(plan, main["openai_base_url"]) is None
    assert upstream_of(plan, main["model_providers"]["own.eu"]["base_url"]) == "http://own/v1"
    assert upstream_of(plan, profile["model_providers"]["own.eu"]["base_url"]) == "http://work"
    assert plan.notes == ["Codex's provider 'ollama' is left alone: it has no base_url."]


def test_a_chatgpt_sign_in_does_not_go_to_the_upstream(machine):
    machine.add_program("codex", "echo Logged in using ChatGPT >&2")
    plan = machine.point(upstream="http://gateway")
    assert upstream_of(plan, tomllib.loads(machine.codex.read_text())["openai_base_url"]) == chatgpt.BACKEND


def test_a_damaged_record_is_named(machine):
    machine.write(record.location(), "{")
    for command in ("install", "uninstall", "status"):
        assert "service.json" in run_command(command, status=1).output
