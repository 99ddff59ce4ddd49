"""The thread that keeps the mirror's files up to date, so that no request waits for them."""

import logging
import math
import threading
import time
from pathlib import Path

from tierwise.archive.browse import Archive
from tierwise.archive.databases.database import Database, StoreError
from tierwise.archive.text import mirror_files

log = logging.getLogger("tierwise")

_PAUSE = 0.2  # seconds between rounds, so that a busy conversation is listed once for several requests
_RETRY_PAUSE = 5.0
_CATCH_UP_AT_EXIT = 5.0  # seconds; the next start does the rest


class Mirror:
    def __init__(self, database: Database, root: Path) -> None:
        self._archive = Archive(database)
        self._root = root.absolute()
        self._changed: set[str] = set()
        self._backlog: list[str] | None = None  # the conversations from before this start, once they are listed
        self._backlog_deadline = math.inf
        self._last_failure = ""
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="mirror", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def note(self, conversation: str) -> None:
        """Notes that a conversation has changed, which is all that a request does for the mirror."""
        self._changed.add(conversation)

    def stop(self) -> None:
        """Waits until what has changed is written."""
        self._backlog_deadline = time.monotonic() + _CATCH_UP_AT_EXIT
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.is_set():
            went_well = self._round()
            self._stopping.wait(_PAUSE if went_well else _RETRY_PAUSE)
        self._round()

    def _round(self) -> bool:
        """Writes all that is due, and tells whether that went well. What failed is due again in the next round."""
        try:
            if self._backlog is None:
                self._backlog = self._list_backlog()
        except Exception as error:
            self._report(error)
            return False

        failed = set()
        while conversation := self._next_due():
            try:
                mirror_files.update(self._archive, self._root, conversation)
            except Exception as error:
                self._report(error)
                failed.add(conversation)
        self._changed.update(failed)
        return not failed

    def _list_backlog(self) -> list[str]:
        mirror_files.prepare(self._archive.database, self._root)
        oldest_first = reversed(self._archive.conversations())
        return [conversation.id for conversation in oldest_first]

    def _next_due(self) -> str | None:
        if self._changed:
            return self._changed.pop()
        if self._backlog and time.monotonic() < self._backlog_deadline:
            return self._backlog.pop()
        return None

    def _report(self, error: Exception) -> None:
        """Logs a failure, unless it is the same as the last."""
        failure = getattr(error, "strerror", None) or str(error)
        if failure == self._last_failure:
            return
        self._last_failure = failure
        is_a_bug = not isinstance(error, OSError | StoreError)
        log.error("mirror_dir: can't update %s: %s", self._root, failure, exc_info=is_a_bug)
