"""`tierwise install`: a plan that changes nothing, and then all of it or none."""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tierwise.commands.launch import loopback
from tierwise.commands.service import environment, files, leftovers, managers, record, uninstalling
from tierwise.commands.service.files import Replacement
from tierwise.commands.service.managers import Manager
from tierwise.commands.service.pointing import Pointing
from tierwise.commands.service.record import Record, ServiceError
from tierwise.commands.service.ways import Ways, is_free
from tierwise.settings import Settings

_START_SECONDS = 90
_STOP_SECONDS = 10  # launchd may answer before the process has gone
_PAUSE_SECONDS = 0.1


@dataclass
class Plan:
    manager: Manager
    settings: Settings
    earlier: Record | None
    record: Record
    replacements: list[Replacement]  # of the clients' files
    notes: list[str]


def plan(flags: dict[str, str], config: Path | None, env_file: Path | None) -> Plan:
    """What an earlier install was given still holds, unless it is given anew."""
    installed = record.load()
    earlier = installed or Record()
    manager = managers.find(earlier.unit)
    if not installed and os.path.lexists(manager.unit):
        raise ServiceError(f"{manager.unit} is there already, and there is no record that we wrote it. Move it away")
    if environment.may_hold_secret(flags.get("upstream", "")):
        raise ServiceError("--upstream has a query or a user name, which may be a secret. Put it in a --config file")

    new = Record(
        flags=earlier.flags | flags,
        config=_whole(config or os.environ.get("TIERWISE_CONFIG")) or earlier.config,
        env_file=_whole(env_file) or earlier.env_file,
        variables=earlier.variables | environment.carried(),
        unit=str(manager.unit),
    )
    settings = environment.settings(new)
    environment.check(new, settings)
    new.data_dir = str(settings.data_dir)
    if not settings.port:
        raise ServiceError("port: should not be 0, since the clients' settings must name it")
    if not earlier.way_to(loopback.origin(settings.port)):
        _check_free(settings.port)

    replacements, notes = _point(new, earlier, settings)
    folders = [record.location().parent, settings.data_dir, *manager.folders]
    folders += [each.path.parent for each in replacements]
    new.folders = sorted(files.missing(folders).union(earlier.folders))
    return Plan(manager, settings, installed, new, replacements, notes)


def carry_out(plan: Plan) -> None:
    """The record comes first, so that `uninstall` can clear up even after a kill. The clients come last."""
    manager = plan.manager
    place = record.location()
    with contextlib.ExitStack() as undo:
        undo.callback(files.remove_if_empty, files.missing(map(Path, plan.record.folders)))
        if not plan.settings.data_dir.exists():
            undo.callback(leftovers.remove_archive, plan.settings.data_dir)
        if plan.earlier:
            undo.callback(_quietly, manager.start)
            manager.stop()
        else:
            undo.callback(manager.forget)
            undo.callback(leftovers.remove_notes, place)
        for way in plan.record.ways:
            _check_free(way.port, _STOP_SECONDS if plan.earlier else 0)

        record.failure_beside(place).unlink(missing_ok=True)
        files.replace(place, plan.record.encoded(), undo)
        files.replace(manager.unit, manager.unit_for(place), undo)
        undo.callback(_quietly, manager.stop)
        manager.start()
        _wait_for_answer(plan.record, record.failure_beside(place))
        for replacement in plan.replacements:
            replacement.make(undo)
        undo.pop_all()


def _point(new: Record, earlier: Record, settings: Settings) -> tuple[list[Replacement], list[str]]:
    """Fills in the record's edits and ways. Returns what becomes of the clients' files, and notes for the user."""
    restorations = uninstalling.restorations(earlier)
    found = {each.path: each.old for each in restorations}
    originals = {each.path: each.new for each in restorations}
    ways = Ways(settings, earlier.ways)
    pointing = Pointing(ways, earlier, originals)
    pointing.point_all()

    new.edits = pointing.edits
    new.exported = pointing.exported
    used = {loopback.port_in(change.ours) for edit in new.edits for change in edit.changes}
    new.ways = [way for way in ways.all if way.port in {settings.port, *used}]

    replacements = []
    for path, raw in (originals | pointing.edited).items():
        replacements.append(Replacement(path, found[path] if path in found else files.read(path), raw))
    return replacements, pointing.notes


def _whole(path: Path | str | None) -> str | None:
    return os.path.abspath(path) if path else None


def _check_free(port: int, seconds: float = 0) -> None:
    if not _comes_true(lambda: is_free(port), seconds):
        holder = "a Tierwise that is not the service" if loopback.identity(port) else "another program"
        raise ServiceError(f"{holder} has port {port}. Stop it, or choose another with --port")


def _wait_for_answer(new: Record, failure: Path) -> None:
    def answers() -> bool:
        if cause := files.read(failure):
            raise ServiceError(f"the service could not start: {cause.decode(errors='replace')}")
        return all(loopback.identity(way.port) for way in new.ways)

    if not _comes_true(answers, _START_SECONDS):
        raise ServiceError(f"the service gave no answer in {_START_SECONDS} seconds. `tierwise doctor` may say why")


def _comes_true(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_PAUSE_SECONDS)
    return True


def _quietly(step: Callable[[], None]) -> None:
    """Runs a step of undoing, whose own failure would hide the first."""
    with contextlib.suppress(ServiceError):
        step()
