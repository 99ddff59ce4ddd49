"""A machine of the test's own: a home folder, and a PATH with nothing but stand-ins on it."""

import contextlib
import os
import shlex
import sys
from pathlib import Path

import pytest

from tests.service import manager
from tests.support.command_line import run_command
from tests.support.ports import reserve_port
from tierwise.commands.service import installing, record

OTHERS_VARIABLES = ("ANTHROPIC_", "AWS_", "CLAUDE_", "CODEX_", "ENABLE_TOOL", "OPENAI_", "XDG_")


class Machine:
    def __init__(self, folder):
        self.home = folder / 'o\'Brien "100%h" $HOME \\é'
        self.programs = folder / "bin"
        self.claude = self.home / ".claude/settings.json"
        self.codex = self.home / ".codex/config.toml"
        self.port = reserve_port(self)
        self.url = f"http://127.0.0.1:{self.port}"
        self.home.mkdir()
        for name in ("claude", "codex", "systemctl"):
            self.add_program(name)

    def add_program(self, name, script=""):
        self.write(self.programs / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    def add_manager(self, name):
        """Until then, `systemctl` agrees to everything and starts nothing."""
        self.add_program(name, f'exec {shlex.join([sys.executable, "-I", manager.__file__, str(self.programs)])} "$@"')

    def stop_service(self):
        manager.stop(self.programs / "running")

    def write(self, path, content):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def snapshot(self):
        return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in self.home.rglob("*")}

    def install(self, *flags, **options):
        return run_command("install", "--yes", f"--port={self.port}", *flags, **options).output

    def plan(self, **flags):
        return installing.plan({"port": str(self.port), **flags}, None, None)

    def point(self, **flags):
        """Installs all but the service, which takes seconds to start."""
        plan = self.plan(**flags)
        self.write(record.location(), plan.record.encoded())
        for replacement in plan.replacements:
            replacement.make(contextlib.ExitStack())
        return plan


@pytest.fixture
def machine(monkeypatch, tmp_path):
    machine = Machine(tmp_path.resolve())
    for name in list(os.environ):
        if name.startswith((*OTHERS_VARIABLES, "TIERWISE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(machine.home))
    monkeypatch.setenv("PATH", str(machine.programs))
    Path(tmp_path, "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    yield machine
    machine.stop_service()
