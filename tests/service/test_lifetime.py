"""From `install` to `uninstall`, with a service that really runs."""

import json
import plistlib
import socket
import subprocess
import sys
import tomllib

import pytest

from tests.support.command_line import run_command
from tierwise.commands.service import installing, record
from tierwise.commands.service.record import Record, Way
from tierwise.simulator import Simulator

pytestmark = pytest.mark.sqlite

HELLO = {"max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]}
TOKEN = "a-token-of-some-length"


def test_each_key_reaches_its_own_upstream_and_nothing_is_left_behind(machine, provider, http, tmp_path, monkeypatch):
    machine.add_manager("systemctl")
    secrets = machine.write(tmp_path / "secrets", f"TIERWISE_ADMIN_TOKEN={TOKEN}\n")
    with Simulator() as gateway:
        machine.write(machine.claude, json.dumps({"env": {"ANTHROPIC_BASE_URL": gateway.url, "KEY": "sk-own"}}))
        before = machine.snapshot()
        shown = machine.install(f"--upstream={provider.url}", f"--env-file={secrets}")

        for_claude = json.loads(machine.claude.read_text())["env"]["ANTHROPIC_BASE_URL"]
        for_codex = tomllib.loads(machine.codex.read_text())["openai_base_url"]
        http.post(f"{for_claude}/v1/messages", json=HELLO | {"model": "claude-sonnet-5"}, headers={"x-api-key": "a"})
        http.post(f"{for_codex}/chat/completions", json=HELLO | {"model": "gpt-5.4"}, headers={"x-api-key": "b"})
    assert f"{for_claude} forwards to {gateway.url}" in shown
    for upstream, key in ((gateway, "a"), (provider, "b")):
        assert [each.headers["x-api-key"] for each in upstream.requests + upstream.side_calls if each.raw] == [key]
    ours = b"".join(raw or b"" for path, (_, raw) in machine.snapshot().items() if path not in before)
    assert b"sk-own" not in ours and TOKEN.encode() not in ours

    said = run_command("status").output
    assert "Through it: Claude Code, Codex." in said and "Today: saved $0.00 (0%) in 2 requests." in said
    assert "using the proxy on port" in run_command("run", "--", "codex").output

    machine.stop_service()
    assert "TIERWISE IS DOWN: Claude Code and Codex" in run_command("status", status=3).output
    assert run_command("status", "--line").output == "TIERWISE IS DOWN: Claude Code and Codex can't reach a model\n"
    assert "which is down" in run_command("run", "--", "claude", status=1).output

    pointed = machine.claude.read_bytes(), machine.codex.read_bytes()
    monkeypatch.setenv("ANTHROPIC_BASE_URL", for_claude)  # as in a command that Claude Code runs
    run_command("install", "--yes")
    assert (machine.claude.read_bytes(), machine.codex.read_bytes()) == pointed
    assert "in 2 requests" in run_command("status", "--line").output

    run_command("uninstall", "--delete-archive")
    assert machine.snapshot() == before
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", machine.port))


def test_with_launchd_the_archive_stays_until_it_is_deleted(machine, provider, tmp_path):
    machine.add_manager("launchctl")
    notes = machine.write(tmp_path / "data/notes.txt", "The user's own.")
    machine.install(f"--upstream={provider.url}", f"--data-dir={notes.parent}")
    agent = plistlib.loads((machine.home / "Library/LaunchAgents/tierwise.plist").read_bytes())
    assert agent["KeepAlive"] and agent["ProgramArguments"][-1] == str(record.location())
    assert run_command("status", "--line").output == "Tierwise today: no requests yet\n"

    said = run_command("uninstall").output
    assert machine.snapshot() == {} and (notes.parent / "archive.db").exists()
    run_command(*said.partition("To delete it: tierwise ")[2].split())
    assert list(notes.parent.iterdir()) == [notes]


def test_a_service_that_cannot_start_says_why_and_leaves_nothing(machine, provider):
    machine.add_manager("systemctl")
    damaged = machine.write(machine.home / "data/archive.db", "No database. " * 100)
    damaged.parent.chmod(0o700)
    machine.write(damaged.with_name("write.lock"), "")
    before = machine.snapshot()
    said = machine.install(f"--upstream={provider.url}", f"--data-dir={damaged.parent}", status=1)
    assert "could not start" in said and "archive.db" in said
    assert machine.snapshot() == before


def test_the_clients_are_not_pointed_at_a_service_that_never_answers(machine, monkeypatch):
    monkeypatch.setattr(installing, "_START_SECONDS", 0)
    assert "no answer" in machine.install(status=1)
    assert machine.snapshot() == {}


def test_a_file_that_changes_meanwhile_is_kept_and_the_rest_is_put_back(machine, monkeypatch):
    machine.point(budget="5000")
    machine.codex.unlink()
    machine.claude.write_text("{}")
    before = machine.snapshot()
    monkeypatch.setattr(installing, "_wait_for_answer", lambda *_: machine.codex.write_text("model = 'new'"))
    assert "changed by another program" in machine.install("--budget=6000", status=1)
    assert machine.codex.read_text() == "model = 'new'"
    machine.codex.unlink()
    assert machine.snapshot() == before


def test_install_asks_first(machine):
    said = run_command("install", f"--port={machine.port}", typed="n\n", status=1).output
    assert f"env.ANTHROPIC_BASE_URL = {machine.url}" in said and machine.snapshot() == {}


def test_a_port_in_use_is_named(machine):
    with socket.create_server(("127.0.0.1", 0)) as other:
        other.settimeout(0)
        port = other.getsockname()[1]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tierwise.commands.launch.loopback._TIMEOUT_SECONDS", 0.05)
            assert f"another program has port {port}" in machine.install(f"--port={port}", status=1)


def test_a_missing_manager_is_named(machine):
    machine.add_program("systemctl", "echo Failed to connect to bus >&2; exit 1")
    assert "Failed to connect to bus" in machine.install(status=1)
    (machine.programs / "systemctl").unlink()
    assert "neither systemd nor launchd" in machine.install(status=1)
    assert machine.snapshot() == {}


def test_a_unit_of_the_users_own_is_not_overwritten(machine):
    machine.write(machine.home / ".config/systemd/user/tierwise.service", "[Service]")
    assert "there already" in machine.install(status=1)


@pytest.mark.parametrize(
    ("config", "variables", "named"),
    [
        ('archive_key_env = "KEY"', {"KEY": "hunter2"}, "the archive's key"),
        ('tenants.a = ["b"]\nroutes = [{model = "m", upstream = "http://own", key_env = "KEY"}]', {}, "route for 'm'"),
        ("", {"TIERWISE_STORE": "postgresql://me:hunter2@127.0.0.1:1/db"}, "TIERWISE_STORE"),
        ("", {"https_proxy": "me:hunter2@office:3128"}, "https_proxy"),
        ("", {"TIERWISE_UPSTREAM": "http://own/?key=hunter2"}, "TIERWISE_UPSTREAM"),
        ("sigv4 = true", {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "AWS_SECRET_ACCESS_KEY"),
    ],
)
def test_a_secret_in_the_shell_is_neither_lost_nor_written_down(machine, monkeypatch, config, variables, named):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    said = machine.install(f"--config={machine.write(machine.home / 'own.toml', config)}", status=1)
    assert named in said and "--env-file" in said and "hunter2" not in said


def test_the_shells_other_settings_are_taken_along(machine, monkeypatch):
    monkeypatch.setenv("TIERWISE_BUDGET", "5000")
    machine.point()
    monkeypatch.delenv("TIERWISE_BUDGET")
    assert machine.plan().settings.budget == 5000


def test_a_subscriber_sees_no_dollars(machine, proxy):
    proxy.agent(headers={"chatgpt-account-id": "account"}).say("Hello.")
    machine.write(record.location(), Record(ways=[Way(proxy.port)]).encoded())
    said = run_command("status", "--line").output
    assert "tokens) on your plan in 1 request" in said and "$" not in said


def test_the_status_line_waits_for_no_large_import(machine):
    command = [sys.executable, "-X", "importtime", "-m", "tierwise", "status", "--line", f"--port={machine.port}"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.stdout == "Tierwise is off\n"
    assert not any(name in ran.stderr for name in ("pydantic", "tierwise_core", "asyncio"))
