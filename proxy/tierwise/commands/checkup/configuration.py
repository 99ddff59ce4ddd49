"""Checks for settings that load without an error, but don't do what their author meant."""

import difflib
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from tierwise.commands.checkup.findings import Finding, fault, warning
from tierwise.settings import Route, Settings

_ENTRY = re.compile(r"[0-9a-fA-F]{64}|aws(-profile)?:.+")  # a key's SHA-256, or the name of AWS credentials


def variables() -> Iterator[Finding]:
    """Finds misspelt environment variables, which `serve` ignores without a word."""
    known = [f"TIERWISE_{field.upper()}" for field in ("config", *Settings.model_fields)]
    for spelled in sorted(os.environ):
        name = spelled.upper()
        setting = name.partition("__")[0]
        if not name.startswith("TIERWISE_") or setting in known:
            continue
        if name.endswith("_KEY"):  # a fair name for a route's key_env
            continue
        near = difflib.get_close_matches(name, known, n=1, cutoff=0.85)
        remedy = f"Rename it to {near[0]}." if near else "Unset it."
        yield fault("settings", f"{spelled} is no setting, and is ignored", remedy)


def tenants(settings: Settings) -> Iterator[Finding]:
    """Finds tenants that list a key, or anything else, where its hash belongs."""
    for name, hashes in settings.tenants.items():
        if not all(map(_ENTRY.fullmatch, hashes)):
            remedy = 'List each key\'s hash: printf %s "$KEY" | sha256sum'
            yield fault("settings", f"tenants.{name} holds something that is no SHA-256 hash", remedy)


def hidden_routes(routes: list[Route]) -> Iterator[Finding]:
    """Finds routes that no request can reach, since an earlier one matches all their models."""
    for number, route in enumerate(routes):
        for earlier in routes[:number]:
            if fnmatchcase(route.model, earlier.model):
                text = f"the route for {earlier.model!r} comes first and takes its models"
                yield warning(f"route {route.model}", text, "Put the narrower pattern first.")
                break


def holdout(settings: Settings) -> Iterator[Finding]:
    """Finds a holdout that leaves nothing to compare."""
    if settings.holdout and settings.shadow:
        yield warning("holdout", "shadow mode rewrites nothing, so no conversation is drawn", "Turn shadow off.")
    elif settings.holdout == 1:
        yield warning("holdout", "every new conversation goes out untouched", "Lower it, such as to 0.1.")


def hidden_budgets(settings: Settings) -> Iterator[Finding]:
    """Finds routes whose budget never counts, since a table under `models` gives one to all their models."""
    for route in settings.routes:
        for pattern, override in settings.models.items():
            if route.budget and override.budget and fnmatchcase(route.model, pattern):
                text = f"its budget gives way to that of models.{pattern!r}"
                yield warning(f"route {route.model}", text, "Remove one of the two.")
                break
