"""Token counts on disk, so that other workers, and this one after a restart, need not count a long message again.

The cache is only a saving. If it is slow, locked, damaged or missing, messages are counted again.
"""

import hmac
import logging
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import diskcache

from tierwise_core.common.exact_json import Bytes

log = logging.getLogger("tierwise")

FOLDER = "token-counts"
_MOST_BYTES = 32_000_000
_TIMEOUT = 1.0  # seconds to wait for the cache
_LOCK_TIMEOUT = 0.1  # seconds to wait for another worker's write
_RECIPE = b"token count 2"  # change it when a message comes to be counted differently


class TokenCounts:
    """The tokens of messages, by a keyed hash, so that a text can't be confirmed without the archive's secret.

    One thread of its own does all the work on disk, so that a caller can stop waiting for it.
    """

    def __init__(self, data_dir: Path, secret: bytes) -> None:
        self._directory = data_dir / FOLDER
        self._secret = hmac.digest(secret, _RECIPE, "sha256")
        self._thread = ThreadPoolExecutor(1, "token-counts")
        self._cache: diskcache.Cache | None = None
        self._overdue: Future[dict[bytes, int]] | None = None  # the last look-up that was given up on
        self._has_warned = False

    def key(self, api_name: str, message: Bytes) -> bytes:
        hashed = hmac.new(self._secret, f"{api_name}\n".encode(), "sha256")
        hashed.update(message)
        return hashed.digest()

    def look_up(self, keys: list[bytes]) -> dict[bytes, int]:
        """Returns the counts that the cache has for these keys. It blocks, for a second at most."""
        if self._is_stuck():
            return {}
        future = self._thread.submit(self._read, keys)
        try:
            return future.result(_TIMEOUT)
        except TimeoutError:
            self._overdue = future
            return {}

    def store(self, counts: Mapping[bytes, int]) -> None:
        """Has these counts written, without waiting for it."""
        if not self._is_stuck():
            self._thread.submit(self._write, counts)

    def close(self) -> None:
        """Finishes the writes that are waiting, unless the cache is stuck."""
        closed = self._thread.submit(self._close)
        wait([closed], _TIMEOUT)
        self._thread.shutdown(wait=closed.done(), cancel_futures=True)

    def _is_stuck(self) -> bool:
        return self._overdue is not None and not self._overdue.done()

    def _read(self, keys: list[bytes]) -> dict[bytes, int]:
        counts = {}
        try:
            cache = self._opened()
            for key in keys:
                count = cache.get(key)
                if count is not None:
                    counts[key] = count
        except Exception as error:
            self._warn(error)
        return counts

    def _write(self, counts: Mapping[bytes, int]) -> None:
        try:
            cache = self._opened()
            with cache.transact():
                for key, count in counts.items():
                    cache.set(key, count)
        except diskcache.Timeout:
            pass  # another worker is writing
        except Exception as error:
            self._warn(error)

    def _opened(self) -> diskcache.Cache:
        if self._cache is None:
            self._directory.mkdir(mode=0o700, exist_ok=True)
            self._cache = diskcache.Cache(
                self._directory,
                timeout=_LOCK_TIMEOUT,
                disk=_IntegersOnly,
                size_limit=_MOST_BYTES,
                sqlite_cache_size=256,  # pages
                sqlite_mmap_size=0,  # a mapped file that is cut short would kill the process
            )
        return self._cache

    def _close(self) -> None:
        if self._cache is not None:
            self._cache.close()

    def _warn(self, error: Exception) -> None:
        if not self._has_warned:
            self._has_warned = True
            log.warning("Tokens are counted again, since %s can't be used; delete it: %r", self._directory, error)


class _IntegersOnly(diskcache.Disk):  # type: ignore[misc]
    """Takes any row but an integer for a miss. diskcache would unpickle it, or read or delete a file that it names."""

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> int | None:
        return value if isinstance(value, int) else None

    def remove(self, file_path: str) -> None:
        pass
