"""Pointing Claude Code at a proxy, and switching on again what it switches off behind one."""

import json
from pathlib import Path
from typing import NamedTuple

from tierwise.commands.launch import config_files
from tierwise.commands.launch.invocation import Invocation

BASE_VARIABLE = "ANTHROPIC_BASE_URL"

_PROJECT_FILES = (Path(".claude/settings.local.json"), Path(".claude/settings.json"))
# With any of these, Claude Code ignores the base URL and talks to a cloud of its own.
_CLOUDS = ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_OFF = ("0", "false", "no", "off")


class Switch(NamedTuple):
    """A feature that Claude Code uses with Anthropic's API, but behind another address only if it is told to."""

    variable: str
    value: str
    loss: str


SWITCHES = (
    Switch("ENABLE_TOOL_SEARCH", "true", "some versions send every tool's schema in every request"),
    Switch("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "1", "a tool call's arguments don't stream"),
)


def point(invocation: Invocation) -> None:
    """Points Claude Code, whose settings files outrank the environment, while --settings outranks them."""
    users_file = _users_file(invocation)
    for path in _PROJECT_FILES:
        is_in_home = path.resolve().parent == users_file.parent
        # Whether to trust a project's address with the key is for Claude Code to ask.
        if not is_in_home and _in_file(path, BASE_VARIABLE):
            invocation.notes.append(f"{path} sets {BASE_VARIABLE}, so Claude Code is left alone. Export it instead.")
            return

    configured = _in_file(users_file, BASE_VARIABLE)
    proxied = invocation.via(configured or invocation.variable(BASE_VARIABLE))
    invocation.env[BASE_VARIABLE] = proxied
    if configured:
        settings = {"env": {BASE_VARIABLE: proxied}}
        invocation.command[1:1] = ["--settings", json.dumps(settings)]
    if invocation.reaches_anthropic(proxied):  # other servers may refuse what the switches add
        for switch in unset_switches(invocation):
            invocation.env.setdefault(switch.variable, switch.value)


def unset_switches(invocation: Invocation) -> list[Switch]:
    """Returns the switches that a base URL turns off, and that the user has set neither way."""
    for cloud in _CLOUDS:
        chosen = variable(invocation, f"CLAUDE_CODE_USE_{cloud}")
        if chosen and chosen.lower() not in _OFF:
            return []
    return [switch for switch in SWITCHES if not variable(invocation, switch.variable)]


def variable(invocation: Invocation, name: str) -> str | None:
    """Returns a variable as Claude Code will see it."""
    return configured_variable(invocation, name) or invocation.variable(name)


def configured_variable(invocation: Invocation, name: str) -> str | None:
    """Returns a variable from the strongest of the settings files that sets it."""
    for path in (*_PROJECT_FILES, _users_file(invocation)):
        value = _in_file(path, name)
        if value:
            return value
    return None


def _users_file(invocation: Invocation) -> Path:
    home = Path(invocation.variable("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    return home.resolve() / "settings.json"


def _in_file(path: Path, name: str) -> str | None:
    settings = config_files.parsed(path, json.loads)
    return config_files.lookup(settings, "env", name)
