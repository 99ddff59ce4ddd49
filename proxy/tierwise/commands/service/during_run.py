"""What `tierwise run` must heed while the service is installed, whose address is then in the clients' settings."""

import os
from collections.abc import Callable
from pathlib import Path

from tierwise.commands.launch import loopback
from tierwise.commands.service import condition, record, uninstalling
from tierwise.commands.service.record import Record, ServiceError
from tierwise.settings import SettingsError

_Via = Callable[[str | None], str]


class Installed:
    def __init__(self, upstream: str | None) -> None:
        self._upstream = upstream
        try:
            self._record = record.load() or Record()
            is_for_elsewhere = upstream or condition.outranked(self._record, os.environ)
            self._restorations = uninstalling.restorations(self._record) if is_for_elsewhere else []
        except ServiceError as error:
            raise SettingsError(str(error)) from None

    def originals(self) -> dict[Path, bytes | None]:
        """Returns the clients' files without our edits, if this run names an upstream that those would outrank."""
        return {each.path: each.new for each in self._restorations}

    def guarded(self, via: _Via) -> _Via:
        """Refuses to put a proxy in front of the service while that is down."""

        def checked(base: str | None) -> str:
            way = self._record.way_to(base)
            if way and not self._upstream and not loopback.identity(way.port):
                raise SettingsError(f"the client points at the service, which is down. {condition.REMEDY}")
            return via(base)

        return checked
