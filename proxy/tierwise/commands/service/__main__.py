"""The program that the service manager starts, with the record's path: every proxy of the record, in one process."""

import contextlib
import signal
import sys
from pathlib import Path

from tierwise.archive.databases.database import StoreError
from tierwise.commands.service import environment, record
from tierwise.commands.service.record import Record, ServiceError
from tierwise.common import logs
from tierwise.server import serving
from tierwise.server.app import create_app
from tierwise.settings import SettingsError


def main(path: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that every proxy closes its archive
    failure = record.failure_beside(path)
    try:
        installed = record.load(path)
        if installed is None:
            sys.exit(f"There is no {path}. Run `tierwise install`.")
        _serve(installed, failure)
    except (ServiceError, SettingsError, StoreError) as error:
        failure.write_text(str(error), errors="replace")
        sys.exit(str(error))


def _serve(installed: Record, failure: Path) -> None:
    common = environment.settings(installed).model_copy(update={"data_dir": Path(installed.data_dir)})
    first, *others = (environment.of_way(way, common) for way in installed.ways)
    logs.set_up(common.log_format)
    with environment.of_service(installed), contextlib.ExitStack() as proxies:
        for settings in others:
            listener = proxies.enter_context(serving.bind(settings))
            proxies.enter_context(serving.in_thread(create_app(settings), listener, serving.DRAIN_SECONDS))
        serving.serve(first, lambda _: failure.unlink(missing_ok=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
