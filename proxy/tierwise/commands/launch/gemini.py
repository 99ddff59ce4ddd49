"""Pointing Gemini CLI at a proxy. Which variable it reads depends on how the user signed in."""

import re
from pathlib import Path

from tierwise.commands.launch import clouds, config_files
from tierwise.commands.launch.invocation import Invocation

CODE_ASSIST = "CODE_ASSIST_ENDPOINT"

_VARIABLES = {  # by the way of signing in
    "gemini-api-key": clouds.GEMINI,
    "vertex-ai": clouds.GEMINI_ON_VERTEX,
    "oauth-personal": CODE_ASSIST,
    "compute-default-credentials": CODE_ASSIST,
}
# Its settings may hold comments, so they are searched and not parsed.
_SIGN_IN = re.compile(r'(?m)^(?:(?!//).)*"selectedType"\s*:\s*"([^"]+)"')
_SANDBOX = re.compile(r'(?m)^(?:(?!//).)*"sandbox"\s*:\s*(?:true|"|\{)')
_OFF = ("0", "false")


def point(invocation: Invocation) -> None:
    home = Path(invocation.variable("GEMINI_CLI_HOME") or Path.home())
    settings = "\n".join(config_files.text(folder / ".gemini/settings.json") for folder in (Path.cwd(), home))
    name = _VARIABLES.get(_sign_in(invocation, settings))
    if name is None:
        # With a base URL and no choice in its settings, it refuses to start.
        invocation.notes.append("Gemini CLI is left alone. To use the proxy, choose a way to sign in with its /auth.")
        return
    if _is_sandboxed(invocation, settings):
        invocation.notes.append("Gemini CLI is left alone, since its sandbox may not reach the proxy.")
        return
    base = invocation.variable(name)
    if base or not invocation.is_left_to((name,), *_dotenv_files(home)):
        # The programs that it starts read the variable too.
        invocation.env[name] = invocation.straight_to(invocation.upstream or base) + clouds.ending_for_google(base)


def _sign_in(invocation: Invocation, settings: str) -> str:
    chosen = _SIGN_IN.search(settings)
    if chosen:
        return chosen[1]
    if invocation.variable("GOOGLE_GENAI_USE_GCA") == "true":
        return "oauth-personal"
    return "vertex-ai" if invocation.variable("GOOGLE_GENAI_USE_VERTEXAI") == "true" else ""


def _is_sandboxed(invocation: Invocation, settings: str) -> bool:
    chosen = invocation.variable("GEMINI_SANDBOX")
    if chosen:
        return chosen.lower() not in _OFF
    return not {"-s", "--sandbox"}.isdisjoint(invocation.command) or _SANDBOX.search(settings) is not None


def _dotenv_files(home: Path) -> list[Path]:
    folders = (Path.cwd(), *Path.cwd().parents, home)
    return [folder / name for folder in folders for name in (".gemini/.env", ".env")]
