"""Commands that name no archive open the installed service's."""

import json

import pytest

from tests.support.command_line import run_command
from tierwise.commands.service import installing, record

pytestmark = pytest.mark.sqlite


def install(machine, config=None, env_file=None, **flags):
    plan = installing.plan({"port": str(machine.port), **flags}, config, env_file)
    machine.write(record.location(), plan.record.encoded())


def requests_in_stats(*flags):
    return json.loads(run_command("stats", "--json", "--since=all", *flags).stdout)["total"]["requests"]


@pytest.mark.parametrize("by_config", [False, True], ids=["by a flag", "by a config"])
def test_it_is_found_unless_another_is_named(machine, proxy, start_proxy, tmp_path, monkeypatch, by_config):
    proxy.agent().say("Hello.")
    other = start_proxy(data_dir=tmp_path / "other")
    if by_config:
        install(machine, machine.write(tmp_path / "tierwise.toml", f"data_dir = '{proxy.data_dir}'"))
    else:
        install(machine, data_dir=str(proxy.data_dir))

    assert requests_in_stats() == 1
    assert str(proxy.data_dir) in run_command("archive", "list").stderr
    assert str(proxy.data_dir) in run_command("memory", "list").stderr
    assert requests_in_stats("--data-dir", other.data_dir) == 0
    monkeypatch.setenv("TIERWISE_DATA_DIR", str(other.data_dir))
    assert requests_in_stats() == 0


def test_it_is_encrypted_with_the_shells_key_and_then_read_with_the_services(machine, proxy, tmp_path, monkeypatch):
    proxy.agent().say("Hello.")
    proxy.stop()
    install(machine, data_dir=str(proxy.data_dir))
    with monkeypatch.context() as shell:
        shell.setenv("TIERWISE_ARCHIVE_KEY_ENV", "KEY")
        shell.setenv("KEY", "sesame")
        assert "Encrypted 1 conversation" in run_command("archive", "encrypt").output
        install(machine, env_file=machine.write(tmp_path / "secrets", "KEY=sesame\n"))

    assert requests_in_stats() == 1
    (tmp_path / "secrets").unlink()
    assert "which --env-file names" in run_command("stats", status=1).output
