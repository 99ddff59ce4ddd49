"""Checks of what Tierwise needs from Python and from its packages."""

import contextlib
import importlib.util
import sqlite3

from tierwise.commands.checkup.findings import Finding, fault, ok
from tierwise.common import catalog
from tierwise_core.common.counting import rough_tokens

_REINSTALL = "Reinstall Tierwise, which brings the litellm that it needs."


def search() -> Finding:
    """Checks that this Python's SQLite has the full-text search that recall uses."""
    version = sqlite3.sqlite_version
    try:
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE probe USING fts5(text)")
    except sqlite3.Error:
        return fault("sqlite", f"{version} has no FTS5", "Use a Python whose SQLite has it.")
    return ok("sqlite", f"{version}, with FTS5")


def prices() -> Finding:
    """Checks that the price map knows a model that it has long listed."""
    profile = catalog.Catalog({}).profile("gpt-4o")
    if profile.name == "other":
        return fault("prices", "litellm's price map can't be read", _REINSTALL)
    return ok("prices", "the price map is readable")


def vocabulary() -> Finding:
    """Checks that tokens can be counted, and needn't be guessed from the length of a text."""
    if catalog.token_counter() is rough_tokens:
        return fault("tokens", "litellm's vocabulary can't be read", _REINSTALL)
    return ok("tokens", "the vocabulary is readable")


def is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False
