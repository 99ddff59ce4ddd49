"""Checks for features that this machine's agents give up behind a proxy. No agent is started."""

import shutil
from collections.abc import Iterator

from yarl import URL

from tierwise.commands.checkup.findings import Finding, fault, ok, warning
from tierwise.commands.launch import claude, codex
from tierwise.commands.launch.invocation import by_hand
from tierwise.commands.service import condition, record
from tierwise.commands.service.record import ServiceError
from tierwise.common import identity
from tierwise.settings import Settings

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_CLAUDE_LOSES_ANYWAY = {
    "it fetches no server-managed settings": "If your organisation has any, install them as managed-settings.json too.",
    "some versions assume a window of 200,000 tokens": "For a million, add [1m] to the model's name.",
    "Remote Control and the global cache scope may be off": "Start it without the proxy when you need them.",
}


def check(settings: Settings) -> Iterator[Finding]:
    yield from _service()
    yield from _claude(settings)
    yield from _codex(settings)


def _service() -> Iterator[Finding]:
    try:
        installed = record.load()
    except ServiceError as error:
        yield fault("service", str(error))
        return
    if installed is None:
        return
    found = condition.of(installed)
    if found.is_running:
        yield ok("service", f"it is running, for {' and '.join(found.through) or 'no client'}")
    else:
        yield fault("service", f"it is down. {found.failure}".strip(), condition.REMEDY)
    for text, remedy in found.warnings:
        yield warning("service", text, remedy)


def _claude(settings: Settings) -> Iterator[Finding]:
    invocation = by_hand("claude")
    # An editor's extension has no command, and Anthropic's SDKs read the same variable from the environment.
    is_in_files = is_ours(claude.configured_variable(invocation, claude.BASE_VARIABLE), settings)
    if not is_in_files and not shutil.which("claude"):
        return
    base = claude.variable(invocation, claude.BASE_VARIABLE)
    is_pointed = is_ours(base, settings)
    if base and not is_pointed and not identity.is_anthropic(base):
        return  # it is behind a gateway already, and loses nothing more behind us

    reaches_anthropic = identity.reaches_anthropic(settings)
    if is_pointed or not reaches_anthropic:  # otherwise `tierwise run` sets them
        condition = "" if reaches_anthropic else " if your upstream takes all that Anthropic's API does"
        for switch in claude.unset_switches(invocation):
            remedy = f"Set {switch.variable}={switch.value} for it{condition}."
            yield warning("Claude Code", f"behind a proxy, {switch.loss}", remedy)
    for loss, remedy in _CLAUDE_LOSES_ANYWAY.items():
        yield warning("Claude Code", f"behind a proxy, {loss}", remedy)


def _codex(settings: Settings) -> Iterator[Finding]:
    provider = codex.provider(by_hand("codex"))
    is_pointed = is_ours(provider.base, settings)
    if provider.name != codex.BUILT_IN:
        if is_pointed:
            text = "under a provider of your own, it may give up OpenAI's remote compaction"
            yield warning("Codex", text, "If the upstream is OpenAI, set openai_base_url instead.")
    elif is_pointed or shutil.which("codex"):
        yield ok("Codex", "behind this proxy it uses HTTP instead of a WebSocket, and still defers its tools")


def is_ours(base: str | None, settings: Settings) -> bool:
    try:
        url = URL(base or "")
        return url.host in (*_LOOPBACK, settings.host) and url.port == settings.port
    except ValueError:
        return False
