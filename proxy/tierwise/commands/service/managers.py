"""The system's service manager: systemd's for one user, or launchd."""

import os
import plistlib
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from pathlib import Path

from tierwise.commands.service.record import ServiceError, log_beside

_PROGRAM = "tierwise.commands.service"  # installed units name it, so it can't move
_RESTART_SECONDS = 5
_STOP_SECONDS = 130  # longer than the proxy waits for its open streams
_INSTEAD = "Use `tierwise run`, or keep `tierwise serve` running in some other way"


class Manager(ABC):
    name: str
    unit: Path

    @abstractmethod
    def check(self) -> None:
        """Raises ServiceError if the manager doesn't answer."""

    @abstractmethod
    def unit_for(self, record: Path) -> bytes: ...

    @abstractmethod
    def start(self) -> None:
        """Starts the service, now and at each login."""

    @abstractmethod
    def stop(self) -> None:
        """Undoes that, if it was done."""

    @property
    def folders(self) -> list[Path]:
        """Those that starting may create."""
        return [self.unit.parent]

    def forget(self) -> None:  # noqa: B027
        """Tells the manager that the unit has gone."""


class Systemd(Manager):
    name = "systemd"

    def __init__(self, unit: str = "") -> None:
        home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
        self.unit = Path(unit or home.absolute() / "systemd/user/tierwise.service")

    def check(self) -> None:
        _call("systemctl", "--user", "show", "--property=Version")

    def unit_for(self, record: Path) -> bytes:
        # systemd refuses a program whose own path has a quote or a backslash, so a shell hands over to it.
        command = ["/bin/sh", "-c", 'exec "$@"', "tierwise", *_command(record)]
        lines = [
            "# Written by `tierwise install`. `tierwise uninstall` removes it, and restores the clients' settings.",
            "[Unit]",
            "Description=Tierwise",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            "ExecStart=" + " ".join(_quoted(word.replace("$", "$$")) for word in command),
            *(f"Environment={_quoted(f'{name}={value}')}" for name, value in _variables().items()),
            "SyslogIdentifier=tierwise",
            "Restart=always",
            f"RestartSec={_RESTART_SECONDS}",
            f"TimeoutStopSec={_STOP_SECONDS}",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
        return "\n".join([*lines, ""]).encode()

    def start(self) -> None:
        _call("systemctl", "--user", "daemon-reload")
        _call("systemctl", "--user", "enable", "--now", str(self.unit))  # its XDG_CONFIG_HOME may not be ours

    def stop(self) -> None:
        if _succeeds("systemctl", "--user", "is-enabled", self.unit.name):
            _call("systemctl", "--user", "disable", "--now", self.unit.name)
        else:
            _succeeds("systemctl", "--user", "stop", self.unit.name)

    @property
    def folders(self) -> list[Path]:
        return [self.unit.with_name("default.target.wants")]

    def forget(self) -> None:
        _succeeds("systemctl", "--user", "daemon-reload")


class Launchd(Manager):
    name = "launchd"

    def __init__(self, unit: str = "") -> None:
        self.unit = Path(unit or Path.home() / "Library/LaunchAgents/tierwise.plist")
        self._domain = f"gui/{os.getuid()}"
        self._service = f"{self._domain}/{self.unit.stem}"

    def check(self) -> None:
        _call("launchctl", "print", self._domain)

    def unit_for(self, record: Path) -> bytes:
        agent = {
            "Label": self.unit.stem,
            "ProgramArguments": _command(record),
            "EnvironmentVariables": _variables(),
            "RunAtLoad": True,
            "KeepAlive": True,
            "ThrottleInterval": _RESTART_SECONDS,
            "ExitTimeOut": _STOP_SECONDS,
            "ProcessType": "Interactive",  # otherwise macOS slows it down
            "StandardErrorPath": str(log_beside(record)),
        }
        return plistlib.dumps(agent)

    def start(self) -> None:
        _call("launchctl", "bootstrap", self._domain, str(self.unit))

    def stop(self) -> None:
        if _succeeds("launchctl", "print", self._service):
            _call("launchctl", "bootout", self._service)


def find(unit: str = "") -> Manager:
    """Returns this system's manager, for a unit that is installed already or else for a new one."""
    if shutil.which("launchctl"):
        manager: Manager = Launchd(unit)
    elif shutil.which("systemctl"):
        manager = Systemd(unit)
    else:
        raise ServiceError(f"this system has neither systemd nor launchd. {_INSTEAD}")
    try:
        manager.check()
    except ServiceError as error:
        raise ServiceError(f"{manager.name} runs no services for this user here ({error}). {_INSTEAD}") from None
    return manager


def _command(record: Path) -> list[str]:
    return [sys.executable, "-P", "-m", _PROGRAM, str(record)]


def _variables() -> dict[str, str]:
    """Returns what Python needs before it can read the record."""
    folders = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    path = os.pathsep.join(map(os.path.abspath, folders))
    return {"PYTHONPATH": path} if path else {}


def _quoted(word: str) -> str:
    """Spells a word so that systemd reads it as text."""
    return '"' + "".join(map(_escaped, word.replace("%", "%%"))) + '"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return f"\\{character}"
    if character.isprintable():
        return character
    return "".join(f"\\x{byte:02x}" for byte in os.fsencode(character))


def _succeeds(*command: str) -> bool:
    try:
        _call(*command)
    except ServiceError:
        return False
    return True


def _call(*command: str) -> None:
    shown = " ".join(command)
    try:
        ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_STOP_SECONDS + 20)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"`{shown}` failed: {error}") from None
    if ran.returncode:
        said = " ".join(ran.stderr.decode(errors="replace").split())
        raise ServiceError(f"`{shown}` failed: {said or f'status {ran.returncode}'}")
