"""What `install` did, which the service runs by and `uninstall` undoes. It holds no secret, and no copy of a file."""

import json
import os
from pathlib import Path

import msgspec

from tierwise.commands.launch import loopback


class ServiceError(Exception):
    """Something that the user can mend. The message says what."""


class Way(msgspec.Struct, frozen=True):
    """One of the service's proxies. Each upstream has its own port, so that no key can reach another."""

    port: int
    upstream: str | None = None  # instead of the one in the settings
    is_straight: bool = False  # it heeds neither the upstream nor the routes of the settings


class Change(msgspec.Struct, frozen=True):
    """A value that we put in a client's settings."""

    keys: tuple[str, ...]
    ours: str
    before: str | None = None
    new_tables: int = 0  # how many of those around it we made


class Edit(msgspec.Struct, frozen=True):
    """Our changes to one file."""

    client: str
    path: str  # with no link in it
    changes: list[Change]
    is_new: bool
    digest: str  # of the file as we left it
    splices: list[tuple[int, int, str]]  # they turn that text back: from, to, and what stood there


class Record(msgspec.Struct, kw_only=True):
    flags: dict[str, str] = {}
    config: str | None = None
    env_file: str | None = None
    variables: dict[str, str] = {}  # of the shell, which a service doesn't inherit
    exported: dict[str, str] = {}  # the clients' base URLs in that shell
    data_dir: str = ""
    unit: str = ""
    ways: list[Way] = []  # the first is as the settings say
    edits: list[Edit] = []
    folders: list[str] = []  # that were not there before

    def way_to(self, base: str | None) -> Way | None:
        """Returns the proxy of ours that a base URL names, if it does."""
        port = loopback.port_in(base)
        return next((way for way in self.ways if way.port == port), None)

    def encoded(self) -> bytes:
        return json.dumps(msgspec.to_builtins(self), indent=2).encode() + b"\n"


def location() -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state.absolute() / "tierwise/service.json"


def failure_beside(path: Path) -> Path:
    """Returns the file in which the service says why it could not start."""
    return path.with_name("failure.txt")


def log_beside(path: Path) -> Path:
    """Returns the service's log, for a manager that keeps none."""
    return path.with_name("service.log")


def load(path: Path | None = None) -> Record | None:
    """Returns the record, or None if nothing is installed."""
    path = path or location()
    try:
        return msgspec.convert(json.loads(path.read_bytes()), Record)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        remedy = "Without it, remove the service and its address in the clients' settings by hand, and then this file"
        raise ServiceError(f"the record of what was installed, {path}, can't be read: {error}. {remedy}") from None
