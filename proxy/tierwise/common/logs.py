"""The log of a process that serves, as text or as JSON Lines. It leaves out what an exception may quote."""

import logging
import re
import sys
import threading
import traceback
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from tierwise.settings import LogFormat

log = logging.getLogger("tierwise")

_RENAMED = {"asctime": "time", "levelname": "level", "name": "logger", "process": "pid", "exc_info": "traceback"}


def set_up(log_format: LogFormat, file: Path | None = None) -> None:
    """Sends every library's lines to a file, or else to standard error. A log that is set up already is left alone."""
    log.setLevel(logging.INFO)
    if logging.getLogger().handlers:
        return
    handler = logging.FileHandler(file, encoding="utf-8") if file else logging.StreamHandler()
    handler.addFilter(_without_quotations)
    if log_format == "json":
        fields = ["asctime", "levelname", "name", "process", "message"]
        handler.setFormatter(_JsonLines(fields, rename_fields=_RENAMED))
        _capture_the_rest()
    else:
        handler.setFormatter(_Text("%(asctime)s %(message)s", datefmt=None if file else "%H:%M:%S"))
    logging.basicConfig(handlers=[handler])


class _Text(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        _, error, _ = ei
        return "\n".join(_traceback(each) for each in reversed(_chain(error)))


class _JsonLines(JsonFormatter):
    formatException = _Text.formatException

    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


def _chain(error: BaseException | None) -> list[BaseException]:
    """Returns an exception, and then those that led to it."""
    chain: list[BaseException] = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return chain


def _traceback(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{_described(error)}"


def _described(error: BaseException) -> str:
    """Names an exception. Its text is left out, since even a KeyError's may quote a body or a key."""
    name = type(error).__name__
    if isinstance(error, OSError) and error.strerror:
        return f"{name}: {error.strerror}"
    return f"{name}: {error}" if isinstance(error, ImportError) else name


def _without_quotations(record: logging.LogRecord) -> bool:
    """Takes the text out of others' exceptions that a line has as arguments, or that asyncio has put in its message."""
    if record.name == "asyncio":
        record.msg, *_ = re.split(r"[(\n]", record.getMessage())
        record.args = ()
    if isinstance(record.args, tuple):
        record.args = tuple(map(_unquoting, record.args))
    return True


def _unquoting(argument: object) -> object:
    if isinstance(argument, BaseException) and not type(argument).__module__.startswith("tierwise"):
        return _described(argument)
    return argument


def _capture_the_rest() -> None:
    """Logs what Python would print by itself, which would not be JSON."""
    logging.captureWarnings(True)
    sys.excepthook = _log_uncaught
    sys.unraisablehook = lambda caught: _log_uncaught(caught.exc_type, caught.exc_value, caught.exc_traceback)
    threading.excepthook = lambda caught: _log_uncaught(caught.exc_type, caught.exc_value, caught.exc_traceback)


def _log_uncaught(kind: type[BaseException], error: BaseException | None, _: TracebackType | None) -> None:
    log.error("Nothing caught this %s.", kind.__name__, exc_info=error)
