"""Pointing Claude Code at a proxy, and switching on again what it switches off behind one."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tierwise.commands.launch import clouds, config_files
from tierwise.commands.launch.invocation import Invocation

NAME = "Claude Code"
BASE_VARIABLE = "ANTHROPIC_BASE_URL"

_PROJECT_FILES = (Path(".claude/settings.local.json"), Path(".claude/settings.json"))
# With any of these, Claude Code ignores the base URL and talks to a cloud of its own.
_CLOUDS = ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
_OFF = ("0", "false", "no", "off")
_AWS_REGION = re.compile(r"[a-z]+(-[a-z]+)+-\d+")


class Cloud(NamedTuple):
    name: str  # as in Claude Code's variables
    variable: str  # that holds its base URL
    address_at_aws: str = ""


_PROXIED_CLOUDS = (
    Cloud("BEDROCK", clouds.CLAUDE_ON_BEDROCK, "https://bedrock-runtime.{region}.amazonaws.com"),
    Cloud("MANTLE", clouds.CLAUDE_ON_MANTLE, "https://bedrock-mantle.{region}.api.aws/anthropic"),
    Cloud("VERTEX", clouds.CLAUDE_ON_VERTEX),
)
BASE_VARIABLES = (BASE_VARIABLE, *(cloud.variable for cloud in _PROXIED_CLOUDS))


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
    if any(_is_left_to_project(invocation, name) for name in base_variables(invocation)):
        return

    used = _used_clouds(invocation)
    bases = {cloud.variable: _in_front_of(cloud, invocation) for cloud in used}
    if not used:
        bases[BASE_VARIABLE] = _in_front_of_anthropic(invocation)
    proxied = {name: base for name, base in bases.items() if base}
    invocation.env.update(proxied)
    on_disk = replace(invocation, originals={})
    outranked = {name: base for name, base in proxied.items() if _in_file(on_disk, users_file(invocation), name)}
    for name in (switch.variable for switch in SWITCHES):  # `tierwise install` set them for another upstream
        if configured_variable(on_disk, name) and not variable(invocation, name):
            outranked[name] = ""
    if outranked:
        invocation.command[1:1] = ["--settings", json.dumps({"env": outranked})]


def base_variables(invocation: Invocation) -> list[str]:
    """Names the variables from which Claude Code takes its base URL."""
    return [cloud.variable for cloud in _used_clouds(invocation)] or [BASE_VARIABLE]


def _used_clouds(invocation: Invocation) -> list[Cloud]:
    return [cloud for cloud in _PROXIED_CLOUDS if _is_on(invocation, f"CLAUDE_CODE_USE_{cloud.name}")]


def _is_left_to_project(invocation: Invocation, name: str) -> bool:
    """Whether to trust a project's address with the key is for Claude Code to ask."""
    for path in _project_files(invocation):
        is_in_home = path.parent.resolve() == users_file(invocation).parent
        if not is_in_home and _in_file(invocation, path, name):
            invocation.notes.append(f"{path} sets {name}, so Claude Code is left alone. Export it instead.")
            return True
    return False


def _in_front_of_anthropic(invocation: Invocation) -> str:
    proxied = invocation.via(variable(invocation, BASE_VARIABLE))
    if invocation.reaches_anthropic(proxied):  # other servers may refuse what the switches add
        for switch in unset_switches(invocation):
            invocation.env.setdefault(switch.variable, switch.value)
    return proxied


def _in_front_of(cloud: Cloud, invocation: Invocation) -> str | None:
    """Returns the base URL of a proxy in front of a cloud, or None if Claude Code can't use one."""
    base = invocation.upstream or variable(invocation, cloud.variable)
    if not cloud.address_at_aws:
        return invocation.straight_to(base) + "/v1"
    is_signed = not variable(invocation, clouds.BEDROCK_KEY)
    if is_signed and not invocation.signs_for_aws and not _is_on(invocation, f"CLAUDE_CODE_SKIP_{cloud.name}_AUTH"):
        invocation.notes.append(f"Claude Code is left alone. {clouds.SIGNATURE_REMEDY}")
        return None
    if base:
        return invocation.straight_to(base)
    region = _only_aws_region(invocation)
    if region is None:
        invocation.notes.append("Claude Code is left alone. To use the proxy, set AWS_REGION, and no other region.")
        return None
    return invocation.straight_to(cloud.address_at_aws.format(region=region))


def _only_aws_region(invocation: Invocation) -> str | None:
    """Returns the region of all its requests, if that is known. A request to Bedrock doesn't name one."""
    region = variable(invocation, "AWS_REGION") or ""
    of_small_model = variable(invocation, "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION") or region
    return region if region == of_small_model and _AWS_REGION.fullmatch(region) else None


def unset_switches(invocation: Invocation) -> list[Switch]:
    """Returns the switches that a base URL turns off, and that the user has set neither way."""
    if any(_is_on(invocation, f"CLAUDE_CODE_USE_{cloud}") for cloud in _CLOUDS):
        return []
    return [switch for switch in SWITCHES if not variable(invocation, switch.variable)]


def _is_on(invocation: Invocation, name: str) -> bool:
    value = variable(invocation, name)
    return value is not None and value.lower() not in _OFF


def variable(invocation: Invocation, name: str) -> str | None:
    """Returns a variable as Claude Code will see it."""
    return configured_variable(invocation, name) or invocation.variable(name)


def configured_variable(invocation: Invocation, name: str) -> str | None:
    """Returns a variable from the strongest of the settings files that sets it."""
    for path in (*_project_files(invocation), users_file(invocation)):
        value = _in_file(invocation, path, name)
        if value:
            return value
    return None


def users_file(invocation: Invocation) -> Path:
    home = Path(invocation.variable("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    return home.resolve() / "settings.json"


def _project_files(invocation: Invocation) -> tuple[Path, ...]:
    return _PROJECT_FILES if invocation.in_project else ()


def _in_file(invocation: Invocation, path: Path, name: str) -> str | None:
    settings = invocation.settings_in(path, json.loads)
    return config_files.lookup(settings, "env", name)
