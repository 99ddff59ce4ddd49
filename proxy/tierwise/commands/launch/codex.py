"""Pointing Codex at a proxy.

Its base URL is a setting of the chosen provider, and the default depends on how the user signed in.
"""

import json
import re
import subprocess
import tomllib
from pathlib import Path
from typing import NamedTuple

from tierwise.commands.launch import config_files
from tierwise.commands.launch.invocation import Invocation
from tierwise.common import chatgpt

NAME = "Codex"
BUILT_IN = "openai"
BASE_VARIABLE = "OPENAI_BASE_URL"

_PROFILE_ENDING = ".config.toml"


class Provider(NamedTuple):
    name: str
    keys: tuple[str, ...]  # of the setting that holds its base URL
    base: str | None
    file: Path | None  # that sets it


class _Layer(NamedTuple):
    settings: object
    file: Path | None = None


class _Option(NamedTuple):
    value: str
    position: int  # of the word that holds the value


def point(invocation: Invocation) -> None:
    """Adds a `-c` option that puts a proxy in front of the provider's base URL."""
    name, keys, base, _ = provider(invocation)
    if name != BUILT_IN and not base:
        invocation.notes.append(f"Codex's provider {name!r} has no base_url, so Codex is left alone.")
        return
    proxied = invocation.via(base or default_base(invocation)) + "/v1"
    _add_override(invocation.command, ".".join(keys), proxied)


def provider(invocation: Invocation) -> Provider:
    """Returns the provider that Codex's settings choose."""
    layers = _layers(invocation)
    chosen, _ = _setting(layers, "model_provider")
    name = chosen or BUILT_IN
    keys = ("openai_base_url",) if name == BUILT_IN else ("model_providers", name, "base_url")
    return Provider(name, keys, *_setting(layers, *keys))


def users_file(invocation: Invocation) -> Path:
    return Path(invocation.variable("CODEX_HOME") or Path.home() / ".codex") / "config.toml"


def profiles(main: Path) -> list[Path]:
    """Returns the files of the profiles beside the main one."""
    return sorted(main.parent.glob(f"?*{_PROFILE_ENDING}"))


def option_for(profile: Path) -> str:
    return f"--profile={profile.name.removesuffix(_PROFILE_ENDING)}"


def _layers(invocation: Invocation) -> list[_Layer]:
    """Returns the sources of Codex's settings, the strongest first."""
    command = invocation.command
    layers = []
    for override in reversed(_overrides(command)):
        layers.append(_Layer(_parsed_override(override.value)))
    if "--ignore-user-config" in command:
        return layers

    main = users_file(invocation)
    chosen = [main.parent / (profile.value + _PROFILE_ENDING) for profile in _options(command, "-p", "--profile")]
    for path in (*chosen, main):
        layers.append(_Layer(invocation.settings_in(path, tomllib.loads), path))
    return layers


def _setting(layers: list[_Layer], *keys: str) -> tuple[str | None, Path | None]:
    """Returns a value, and the file that it is in."""
    for layer in layers:
        value = config_files.lookup(layer.settings, *keys)
        if value:
            return value, layer.file
    return None, None


def default_base(invocation: Invocation) -> str | None:
    if _uses_chatgpt(invocation):
        return chatgpt.BACKEND
    return invocation.variable(BASE_VARIABLE)


def _uses_chatgpt(invocation: Invocation) -> bool:
    """Asks Codex how the user signed in, since its credentials may be in a keyring, and are none of our business."""
    is_exec = "exec" in invocation.command or "e" in invocation.command
    if is_exec and invocation.variable("CODEX_API_KEY"):
        return False
    status = subprocess.run(
        [invocation.command[0], "login", "status"],
        env=invocation.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    return b"using ChatGPT" in status.stdout + status.stderr


def _add_override(command: list[str], key: str, value: str) -> None:
    """Puts our `-c` beside the user's last, since those after a subcommand replace those before it."""
    position = 1
    overrides = _overrides(command)
    if overrides:
        position = overrides[-1].position + 1
    assignment = f"{key}={json.dumps(value)}"
    command[position:position] = ["-c", assignment]


def _overrides(command: list[str]) -> list[_Option]:
    return _options(command, "-c", "--config")


def _options(command: list[str], short: str, long: str) -> list[_Option]:
    """Finds each use of an option, whether its value is joined to it or is the next word."""
    with_value = re.compile(rf"(?:{long}=|{short}=?)(.+)", re.DOTALL)
    found = []
    for position, word in enumerate(command[1:], 1):
        if word == "--":
            break
        previous = command[position - 1]
        joined = with_value.fullmatch(word)
        if previous in (short, long):
            found.append(_Option(word, position))
        elif joined:
            found.append(_Option(joined[1], position))
    return found


def _parsed_override(text: str) -> object:
    """Reads `key=value` as Codex does: the value is TOML, or failing that a string."""
    key, _, value = text.partition("=")
    quoted = json.dumps(value.strip())
    for line in (text, f"{key}={quoted}"):
        try:
            return tomllib.loads(line)
        except tomllib.TOMLDecodeError:
            continue
    return None
