"""How each client is pointed at a proxy.

One rule holds throughout: a request ends up where it would have gone without us, and so does its key.
Where we can't tell where that is, the client is left alone and the user is told.
"""

import json
import re
import subprocess
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

CHATGPT = "https://chatgpt.com/backend-api/codex"
# The SDKs read the first of each. LangChain, litellm and aider have their own names.
OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
ANTHROPIC_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL")


@dataclass
class Launch:
    command: list[str]
    env: dict[str, str]
    via: Callable[[str | None], str]
    """From the base URL that the client had, if any, to that of a proxy in front of it, without /v1."""
    notes: list[str] = field(default_factory=list)


def point(launch: Launch) -> None:
    _RECIPES.get(Path(launch.command[0]).stem.lower(), _sdk_program)(launch)
    if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in launch.env):
        exempt = launch.env.get("no_proxy") or launch.env.get("NO_PROXY")
        if exempt != "*":
            launch.env["no_proxy"] = launch.env["NO_PROXY"] = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"


def _sdk_program(launch: Launch) -> None:
    _redirect(launch, OPENAI_VARIABLES, "/v1")
    _redirect(launch, ANTHROPIC_VARIABLES, "")


def _opencode(launch: Launch) -> None:
    """Its Anthropic library, unlike Anthropic's own, wants the /v1."""
    _redirect(launch, OPENAI_VARIABLES[:1], "/v1")
    _redirect(launch, ANTHROPIC_VARIABLES[:1], "/v1")


def _redirect(launch: Launch, names: tuple[str, ...], suffix: str) -> None:
    """If some of the names are set, setting the others could outrank them."""
    given = [name for name in names if launch.env.get(name)]
    # Ours would hide the file's, and send its key to the vendor. Nor can we trust a file that may never be loaded.
    if not given and (found := re.search(rf"(?m)^\s*(?:export\s+)?({'|'.join(names)})\s*=", _text(Path(".env")))):
        launch.notes.append(f".env sets {found[1]}, so that API is left alone. Export it to use the proxy.")
        return
    for name in given or names:
        launch.env[name] = launch.via(launch.env.get(name) or None) + suffix


def _claude(launch: Launch) -> None:
    """Its settings files outrank the environment, and --settings outranks them."""
    name = ANTHROPIC_VARIABLES[0]
    home = Path(launch.env.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude").resolve()
    for path in (Path(".claude/settings.local.json"), Path(".claude/settings.json")):
        # Whether to trust a project's address with the key is for Claude Code to ask.
        if path.resolve().parent != home and _lookup(_parsed(path, json.loads), "env", name):
            launch.notes.append(f"{path} sets {name}, so Claude Code is left alone. Export it instead.")
            return
    configured = _lookup(_parsed(home / "settings.json", json.loads), "env", name)
    launch.env[name] = launch.via(configured or launch.env.get(name) or None)
    if configured:
        launch.command[1:1] = ["--settings", json.dumps({"env": {name: launch.env[name]}})]


def _codex(launch: Launch) -> None:
    """Its base URL is a setting of the chosen provider, and the default depends on how the user signed in."""
    home = Path(launch.env.get("CODEX_HOME") or Path.home() / ".codex")
    overrides = _options(launch.command, "-c", "--config")
    files = [f"{profile}.config.toml" for _, profile in _options(launch.command, "-p", "--profile")]
    layers = [_override(text) for _, text in reversed(overrides)]
    if "--ignore-user-config" not in launch.command:
        layers += [_parsed(home / name, tomllib.loads) for name in (*files, "config.toml")]

    def setting(*keys: str) -> str | None:
        return next(filter(None, (_lookup(layer, *keys) for layer in layers)), None)

    provider = setting("model_provider") or "openai"
    keys = ("openai_base_url",) if provider == "openai" else ("model_providers", provider, "base_url")
    base = setting(*keys)
    if not base and provider != "openai":
        launch.notes.append(f"Codex's provider {provider!r} has no base_url, so Codex is left alone.")
        return
    base = base or (CHATGPT if _uses_chatgpt(launch) else launch.env.get(OPENAI_VARIABLES[0]) or None)
    # Beside the user's last -c: those after a subcommand replace those before it.
    at = overrides[-1][0] + 1 if overrides else 1
    launch.command[at:at] = ["-c", f"{'.'.join(keys)}={json.dumps(launch.via(base) + '/v1')}"]


def _uses_chatgpt(launch: Launch) -> bool:
    """Codex is asked, since its credentials may be in a keyring, and are none of our business."""
    if launch.env.get("CODEX_API_KEY") and {"exec", "e"} & set(launch.command):
        return False
    asking = [launch.command[0], "login", "status"]
    status = subprocess.run(asking, env=launch.env, stdin=subprocess.DEVNULL, capture_output=True)
    return b"using ChatGPT" in status.stdout + status.stderr


def _options(command: list[str], short: str, long: str) -> list[tuple[int, str]]:
    """Each value of an option, with the index of the word that holds it."""
    found = []
    for index, word in enumerate(command[1:], 1):
        if word == "--":
            break
        if command[index - 1] in (short, long):
            found.append((index, word))
        elif joined := re.fullmatch(rf"(?:{long}=|{short}=?)(.+)", word, re.DOTALL):
            found.append((index, joined[1]))
    return found


def _override(text: str) -> object:
    """Codex reads a value as TOML, or failing that as a string."""
    key, _, value = text.partition("=")
    for line in (text, f"{key}={json.dumps(value.strip())}"):
        try:
            return tomllib.loads(line)
        except tomllib.TOMLDecodeError:
            continue
    return None


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def _parsed(path: Path, parse: Callable[[str], object]) -> object:
    """A broken file is for its own program to complain of."""
    try:
        return parse(_text(path))
    except ValueError:
        return None


def _lookup(table: Any, *keys: str) -> str | None:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, str) else None


_RECIPES: dict[str, Callable[[Launch], None]] = {"claude": _claude, "codex": _codex, "opencode": _opencode}
