"""Reading other programs' settings. A missing or broken file holds nothing: its own program will complain of it."""

import re
from collections.abc import Callable
from pathlib import Path


def text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""


def parsed(content: str, parse: Callable[[str], object]) -> object:
    try:
        return parse(content)
    except ValueError:
        return None


def set_in_dotenv(path: Path, names: tuple[str, ...]) -> str | None:
    """Returns the first of these variables that a .env file sets."""
    any_name = "|".join(names)
    found = re.search(rf"(?m)^\s*(?:export\s+)?({any_name})\s*=", text(path))
    return found[1] if found else None


def lookup(tables: object, *keys: str) -> str | None:
    """Follows the keys through nested tables, and returns the string at their end, if there is one."""
    found = tables
    for key in keys:
        if not isinstance(found, dict):
            return None
        found = found.get(key)
    if isinstance(found, str):
        return found
    return None
