"""`tierwise uninstall`. The clients come first, so that none is ever left pointing at nothing."""

import contextlib
from pathlib import Path

from tierwise.commands.launch import loopback
from tierwise.commands.service import edits, files, leftovers, managers, record
from tierwise.commands.service.files import Replacement
from tierwise.commands.service.record import Edit, Record, ServiceError


def restorations(installed: Record) -> list[Replacement]:
    """Works out what becomes of the clients' files, and changes nothing."""
    return [_restoration(edit) for edit in installed.edits]


def carry_out(installed: Record, replacements: list[Replacement]) -> None:
    place = record.location()
    try:
        manager = managers.find(installed.unit)
    except ServiceError:
        if loopback.identity(installed.ways[0].port):
            raise ServiceError("the service seems to be running, but its manager doesn't answer here") from None
        manager = None

    with contextlib.ExitStack() as undo:
        for replacement in replacements:
            replacement.make(undo)
        if manager:
            manager.stop()
        undo.pop_all()
    unit = Path(installed.unit)
    (unit.with_name("default.target.wants") / unit.name).unlink(missing_ok=True)  # if systemd could not be asked
    unit.unlink(missing_ok=True)
    if manager:
        manager.forget()
    leftovers.remove_notes(place)
    place.unlink()


def _restoration(edit: Edit) -> Replacement:
    path = Path(edit.path).resolve()  # it may have been moved behind a link since
    raw = files.read(path)
    return Replacement(path, raw, edits.undone(edit, raw))
