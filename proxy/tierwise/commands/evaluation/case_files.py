"""Reads a file of cases, and explains in plain words what is wrong with one that can't be used."""

import json
import tomllib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tierwise.commands.evaluation.cases import Case, CaseFile, Turn
from tierwise.common.text_files import decoded

_MOST_ERRORS_SHOWN = 10
_TABLES_BY_DEPTH = (CaseFile, Case, Turn)
_PLAIN_MESSAGES = {
    "missing": "is missing",
    "too_short": "should not be empty",
    "string_type": "should be text in quotes",
    "list_type": "should be a list; in TOML, write [[case]] and [[case.turn]] with double brackets",
    "model_type": "should be a table of named fields",
    "string_pattern_mismatch": "should be up to 64 letters, digits, _ or -",
}


class CaseError(Exception):
    """A file of cases can't be used; the message names the place."""


def read(path: Path) -> list[Case]:
    """Reads the cases in a TOML file, or in a .json file of the same structure."""
    data = _parse(path)
    try:
        return CaseFile.model_validate(data).case
    except ValidationError as invalid:
        lines = []
        for error in invalid.errors()[:_MOST_ERRORS_SHOWN]:
            lines.append(f"{path}: {_explain(error, data)}")
        raise CaseError("\n".join(lines)) from None


def _parse(path: Path) -> Any:
    kind = "JSON" if path.suffix.lower() == ".json" else "TOML"
    try:
        text = decoded(path.read_bytes())
        if kind == "JSON":
            return json.loads(text, object_pairs_hook=_refuse_repeats)
        return tomllib.loads(text)
    except OSError as error:
        raise CaseError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise CaseError(f"{path}: not valid {kind}: {error}") from None


def _refuse_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    """Builds a JSON object, unless it has a name twice, which would silently lose a value."""
    counts = Counter(name for name, _ in pairs)
    for name, count in counts.items():
        if count > 1:
            raise ValueError(f"one object has {name!r} twice")
    return dict(pairs)


def _explain(error: Any, data: Any) -> str:
    """Words one of pydantic's errors for the person who wrote the file."""
    places = _places(error["loc"], data)
    where = ", ".join(places) or "the file"
    kind = error["type"]
    if kind == "extra_forbidden":
        table = _TABLES_BY_DEPTH[len(places) - 1]
        fields = ", ".join(table.model_fields)
        return f"{where}: no such field; there are {fields}"
    if kind in _PLAIN_MESSAGES:
        return f"{where}: {_PLAIN_MESSAGES[kind]}"
    message = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{where}: {message}"


def _places(location: Sequence[str | int], data: Any) -> list[str]:
    """Names each step of the way to a fault, such as "case 1 ('refund')", "turn 2" and "user"."""
    places = []
    for depth, key in enumerate(location):
        if isinstance(key, str):
            places.append(key if key.isidentifier() else repr(key))
            continue
        places[-1] += f" {key + 1}"
        if depth == 1:
            places[-1] += _name_in_brackets(data["case"][key])
    return places


def _name_in_brackets(case: object) -> str:
    if isinstance(case, dict) and "name" in case:
        return f" ({case['name']!r})"
    return ""
