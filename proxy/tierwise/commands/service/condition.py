"""Whether the proxy is running, and who goes through it. A status bar asks often, so the imports here are light."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from tierwise.commands.launch import claude, codex, config_files, loopback
from tierwise.commands.launch.invocation import by_hand
from tierwise.commands.service import record
from tierwise.commands.service.record import Record

BASE_VARIABLES = (*claude.BASE_VARIABLES, codex.BASE_VARIABLE)
REMEDY = "`tierwise install` starts it again, and `tierwise uninstall` restores the clients' settings."


class Condition(NamedTuple):
    port: int
    is_running: bool
    through: list[str]  # the clients that point at it
    failure: str  # why it could not start, if it has said
    warnings: list[tuple[str, str]]  # each with its remedy


def of(installed: Record) -> Condition:
    """Goes by the clients' settings as they are now, and as this shell and this folder add to them."""
    pointed = {client: any(map(installed.way_to, bases)) for client, bases in _bases().items()}
    warnings = []
    for name in outranked(installed, os.environ):
        text = f"this shell's {name} is outranked by the service's address, so its key may go to another upstream"
        warnings.append((text, "Start the client with `tierwise run`, or run `tierwise install` in this shell."))
    return Condition(
        port=installed.ways[0].port,
        is_running=all(loopback.identity(way.port) for way in installed.ways),
        through=[client for client, is_pointed in pointed.items() if is_pointed],
        failure=config_files.text(record.failure_beside(record.location())),
        warnings=warnings,
    )


def outranked(installed: Record, env: Mapping[str, str]) -> list[str]:
    """Names the base URLs in an environment that the service doesn't know, and that our edits hide from a client."""
    names = []
    for change in (change for edit in installed.edits for change in edit.changes if not change.before):
        name = change.keys[-1].upper()  # Codex's setting is its variable, in lower case
        base = env.get(name) if name in BASE_VARIABLES else None
        if base and base != installed.exported.get(name) and not installed.way_to(base):
            names.append(name)
    return names


def _bases() -> dict[str, list[str | None]]:
    of_claude = by_hand("claude")
    of_codex = by_hand("codex")
    return {
        claude.NAME: [claude.variable(of_claude, name) for name in claude.base_variables(of_claude)],
        codex.NAME: [codex.provider(of_codex).base or of_codex.variable(codex.BASE_VARIABLE)],
    }
