"""What agents switch off behind a base URL: `tierwise run` restores it, and `tierwise doctor` names the rest."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.files import write
from tierwise.cli import main
from tierwise.commands.checkup import clients
from tierwise.commands.launch.claude import SWITCHES
from tierwise.common import identity
from tierwise.settings import Settings
from tierwise_core.apis import APIS

SEARCH, STREAMING = (switch.variable for switch in SWITCHES)
OURS = "http://localhost:8787"


@pytest.fixture(autouse=True)
def scratch_home(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "CLAUDE_", "CODEX_", SEARCH)):
            monkeypatch.delenv(name)
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))


@pytest.fixture
def anthropic(monkeypatch, provider):
    """The simulator stands in for the vendor."""
    monkeypatch.setattr(type(APIS["anthropic"]), "vendor", f"{provider.url}/v1")


@pytest.fixture
def claude(tmp_path):
    """A program of that name, which writes down the switches that it was given."""
    program = tmp_path / "claude"
    program.write_text(f'#!/bin/sh\necho "${SEARCH},${STREAMING}" > seen\n')
    program.chmod(0o755)


@pytest.fixture
def switches(claude, provider, tmp_path):
    def run(*flags, port=0, **env):
        own = [f"--upstream={provider.url}", f"--data-dir={tmp_path}/data", f"--port={port}"]
        result = CliRunner().invoke(main, ["run", *own, *flags, "--", "claude"], env=env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return Path("seen").read_text().strip()

    return run


def advice(**settings):
    findings = clients.check(Settings(**settings))
    return "\n".join(f"{finding.text} {finding.remedy}" for finding in findings if finding.level == "warning")


@pytest.mark.usefixtures("anthropic")
def test_run_restores_what_the_user_has_not_decided(switches):
    assert switches() == "true,1"
    assert switches(**{SEARCH: "auto:5"}) == "auto:5,1"
    write(Path(".claude/settings.json"), json.dumps({"env": {STREAMING: "0"}}))
    assert switches() == "true,"


@pytest.mark.usefixtures("anthropic")
def test_a_cloud_that_bypasses_us_is_sent_nothing_new(switches):
    assert switches(CLAUDE_CODE_USE_BEDROCK="1") == ","
    assert switches(CLAUDE_CODE_USE_BEDROCK="0") == "true,1"


def test_another_upstream_is_sent_nothing_new(switches):
    assert switches() == ","


@pytest.mark.usefixtures("anthropic")
def test_a_running_proxy_is_judged_by_its_own_routes(switches, start_proxy, provider):
    routed = start_proxy(routes=[{"model": "glm-*", "upstream": "http://127.0.0.1:1"}])
    assert switches(port=routed.port) == ","


@pytest.mark.parametrize(
    ("settings", "reaches"),
    [
        ({}, True),
        ({"upstream": "https://api.anthropic.com"}, True),
        ({"upstream": "https://api.anthropic.com.gateway.test"}, False),
        ({"routes": [{"model": "gpt-*", "upstream": "https://api.openai.com/v1"}]}, True),
        ({"routes": [{"model": "*", "upstream": "https://gateway.test"}]}, False),
    ],
)
def test_which_settings_lead_to_anthropic(settings, reaches):
    assert identity.reaches_anthropic(Settings(**settings)) == reaches


def test_doctor_says_nothing_of_agents_that_are_not_here(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", OURS)
    assert advice() == ""


@pytest.mark.usefixtures("claude")
def test_doctor_names_only_what_run_cannot_restore(monkeypatch):
    assert "server-managed" in advice() and SEARCH not in advice()
    assert f"{SEARCH}=true for it if your upstream" in advice(upstream="https://gateway.test")
    for elsewhere in ("https://gateway.test", "http://[broken"):
        monkeypatch.setenv("ANTHROPIC_BASE_URL", elsewhere)
        assert advice() == ""


def test_doctor_names_the_switches_that_a_hand_pointed_claude_lacks(tmp_path):
    write(tmp_path / ".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": OURS, STREAMING: "0"}}))
    assert f"Set {SEARCH}=true for it." in advice() and STREAMING not in advice()
    assert advice(port=9000) == ""


def test_doctor_prefers_codexs_own_provider(tmp_path):
    write(tmp_path / ".codex/config.toml", f'model_provider = "own"\nmodel_providers.own.base_url = "{OURS}/v1"')
    assert "openai_base_url" in advice()
    write(tmp_path / ".codex/config.toml", f'openai_base_url = "{OURS}/v1"')
    assert advice() == ""
