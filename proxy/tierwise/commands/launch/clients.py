"""How each client is pointed at a proxy.

One rule holds throughout: a request ends up where it would have gone without us, and so does its key.
Where we can't tell where that is, the client is left alone and the user is told.
"""

from pathlib import Path

from tierwise.commands.launch import claude, clouds, codex, gemini
from tierwise.commands.launch.invocation import Invocation

# The SDKs read the first of each. LangChain, litellm and aider have their own names.
OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
ANTHROPIC_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL")

_HTTP_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")


def point(invocation: Invocation) -> None:
    """Edits a command and its environment, so that its requests go through a proxy."""
    program = Path(invocation.command[0]).stem.lower()
    if any(word.startswith("@google/gemini-cli") for word in invocation.command):  # as npx takes it
        program = "gemini"
    recipe = _RECIPES.get(program, _sdk_program)
    recipe(invocation)
    _bypass_http_proxy(invocation)


def _bypass_http_proxy(invocation: Invocation) -> None:
    """Keeps requests for loopback away from an HTTP proxy that the environment names."""
    names = {name.lower() for name in invocation.env}
    if names.isdisjoint(_HTTP_PROXY_VARIABLES):
        return
    exempt = invocation.variable("no_proxy") or invocation.variable("NO_PROXY")
    if exempt == "*":
        return
    hosts = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"
    invocation.env["no_proxy"] = hosts
    invocation.env["NO_PROXY"] = hosts


def _sdk_program(invocation: Invocation) -> None:
    _redirect(invocation, OPENAI_VARIABLES, "/v1")
    _redirect(invocation, ANTHROPIC_VARIABLES, "")
    clouds.point_sdks(invocation)


def _opencode(invocation: Invocation) -> None:
    """Points opencode, whose Anthropic library wants the /v1, unlike Anthropic's own."""
    _redirect(invocation, OPENAI_VARIABLES[:1], "/v1")
    _redirect(invocation, ANTHROPIC_VARIABLES[:1], "/v1")


def _redirect(invocation: Invocation, names: tuple[str, ...], suffix: str) -> None:
    """Points one API's variables at a proxy. If some are set, only those change: the others could outrank them."""
    given = [name for name in names if invocation.variable(name)]
    if not given and invocation.is_left_to(names, Path(".env")):
        return
    for name in given or names:
        base = invocation.variable(name)
        invocation.env[name] = invocation.via(base) + suffix


_RECIPES = {
    "claude": claude.point,
    "codex": codex.point,
    "gemini": gemini.point,
    "opencode": _opencode,
}
