"""Gathers the settings. Flags come first, then TIERWISE_* variables, then a TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_settings import EnvSettingsSource
from pydantic_settings import SettingsError as UnreadableVariable

from tierwise.common.text_files import UTF16_MARKS
from tierwise.settings import Litellm, ModelOverride, Route, Settings, SettingsError, Tool

_Table = dict[str, Any]


def load(config: Path | None = None, **flags: Any) -> Settings:
    """Gathers the settings from all three sources. A flag that is None was not given."""
    from_flags = {name: value for name, value in flags.items() if value is not None}
    from_file = _from_file(config)
    try:
        from_environment = EnvSettingsSource(Settings)()
        values = _merged(from_file, from_environment) | from_flags
        return Settings(**values)
    except ValidationError as error:
        lines = [_explained(fault) for fault in error.errors()]
        raise SettingsError("\n".join(lines)) from None
    except UnreadableVariable as error:
        raise SettingsError(f"{error}: a TIERWISE_* variable that holds a table should be JSON") from None


def _from_file(config: Path | None) -> _Table:
    """Reads the file that the flag names, or else the one in TIERWISE_CONFIG, if there is either."""
    name = config or os.environ.get("TIERWISE_CONFIG")
    if not name:
        return {}
    path = Path(name)
    try:
        raw = path.read_bytes()
        encoding = "utf-16" if raw.startswith(UTF16_MARKS) else "utf-8-sig"
        return tomllib.loads(raw.decode(encoding))
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path}: should be saved as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path}: not valid TOML: {error}") from None


def _merged(under: _Table, over: _Table) -> _Table:
    """Lays one table over another. Tables that both hold are merged in turn."""
    merged = dict(under)
    for name, value in over.items():
        below = under.get(name)
        if isinstance(value, dict) and isinstance(below, dict):
            merged[name] = _merged(below, value)
        else:
            merged[name] = value
    return merged


def _explained(fault: Any) -> str:
    """Words one of pydantic's complaints for the user. The value is left out, since it may be a key."""
    location = fault["loc"]
    name = ".".join(map(str, location))
    known = ", ".join(_section_at(location).model_fields)
    if fault["type"] == "extra_forbidden":
        return f"{name}: no such setting; there are {known}"
    if fault["type"] == "model_type":
        return f"{name}: should be a table; its settings are {known}"
    message: str = fault["msg"]
    message = message.removeprefix("Value error, ").removeprefix("Input ")
    if name:
        return f"{name}: {message}"
    return message


def _section_at(location: tuple[str | int, ...]) -> type[BaseModel]:
    """Returns the class that defines the settings at a place in the file."""
    match location:
        case ("routes", _, "litellm"):
            return Litellm
        case ("routes", _, *_):
            return Route
        case ("models", _, *_):
            return ModelOverride
        case ("tools", _, *_):
            return Tool
    return Settings
