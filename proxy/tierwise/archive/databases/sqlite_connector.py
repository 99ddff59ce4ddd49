"""Connects to an archive's file: through Python's SQLite if it is plain, and through SQLCipher if it has a key.

A key that doesn't fit looks like damage to SQLite, and must never be treated as such. So the salt with which an
encrypted file begins has a mark of ours, and `check_key` tells the two apart before anything else reads the file.
"""

import contextlib
import functools
import hashlib
import secrets
import sqlite3
from pathlib import Path
from types import ModuleType

from tierwise.archive.databases.database import TIMEOUT, StoreError
from tierwise.archive.databases.keys import Key

_PLAIN_HEADER = b"SQLite format 3\0"
_MARK = b"TWe1"
_SALT_BYTES = 16
_KEY_BYTES = 32
_ITERATIONS = 256_000


class NeedsKey(StoreError):
    """The file is encrypted, and no key was given."""


class NeedsNoKey(StoreError):
    """The file is plain, and a key was given."""


class Connector:
    """Connects to a plain file."""

    driver: ModuleType = sqlite3

    def __init__(self, path: Path) -> None:
        self.path = path
        self.error: type[Exception] = self.driver.Error

    def check_key(self) -> None:
        """Raises StoreError if the file needs another key, or none. Call it before `connect`."""
        if self._is_new() or not self._is_unreadable():
            return
        with self.path.open("rb") as file:  # we can have no lock on it for this to drop
            is_encrypted = file.read(len(_MARK)) == _MARK
        if is_encrypted:
            raise NeedsKey(f"{self.path} is encrypted; set archive_key_env to the variable that holds its key")

    def connect(self, option: str, timeout: float = TIMEOUT) -> sqlite3.Connection:
        """`option` is a parameter of SQLite's URIs, such as mode=ro."""
        db: sqlite3.Connection = self.driver.connect(
            f"{self.path.absolute().as_uri()}?{option}",
            uri=True,
            timeout=timeout,
            isolation_level=None,
            check_same_thread=False,
        )
        return db

    def _is_new(self) -> bool:
        return not self.path.exists() or not self.path.stat().st_size

    def _is_unreadable(self) -> bool:
        """Tries the first page, and leaves the write-ahead log alone."""
        with contextlib.closing(self.connect("immutable=1")) as db:
            try:
                db.execute("PRAGMA user_version")
            except self.error as error:
                return error_code(error) == sqlite3.SQLITE_NOTADB
        return False


class _CipherConnector(Connector):
    """Connects to an encrypted file. The key is derived once, where SQLCipher would do it for each connection."""

    def __init__(self, path: Path, key: Key) -> None:
        try:
            import sqlcipher3
        except ImportError:
            raise StoreError("archive_key_env: needs Tierwise to be installed with its extra [encryption]") from None
        self.driver = sqlcipher3
        super().__init__(path)
        self._key = key

    def check_key(self) -> None:
        is_new = self._is_new()
        salt = _new_salt() if is_new else self._stored_salt()
        if salt == _PLAIN_HEADER:
            raise NeedsNoKey(
                f"{self.path} is not encrypted, but archive_key_env is set;"
                " stop the servers, and run `tierwise archive encrypt`"
            )
        self._raw_key = _derived(self._key, salt) + salt
        if not is_new and salt.startswith(_MARK) and self._is_unreadable():
            raise StoreError(f"{self._key.variable} holds the wrong key for {self.path}; nothing was changed")

    def connect(self, option: str, timeout: float = TIMEOUT) -> sqlite3.Connection:
        return self._connect_with(self._raw_key, option, timeout)

    def _connect_with(self, raw_key: bytes, option: str, timeout: float = TIMEOUT) -> sqlite3.Connection:
        db = super().connect(option, timeout)
        db.execute("PRAGMA cipher_log_level = NONE")  # it would write to stderr what we report anyway
        db.execute(f"""PRAGMA key = "x'{raw_key.hex()}'" """)
        db.execute("PRAGMA temp_store = MEMORY")  # the files of a large sort are not encrypted
        return db

    def _stored_salt(self) -> bytes:
        """Asks SQLCipher, since closing a descriptor of our own would drop this process's locks on the file."""
        any_key = bytes(_KEY_BYTES)
        with contextlib.closing(self._connect_with(any_key, "immutable=1")) as db:
            (salt,) = db.execute("PRAGMA cipher_salt").fetchone()
        return bytes.fromhex(salt)


def connector_for(path: Path, key: Key | None) -> Connector:
    return _CipherConnector(path, key) if key else Connector(path)


def error_code(error: Exception) -> int:
    """Returns SQLite's primary code for an error, or 0 if the error is not SQLite's."""
    extended: int = getattr(error, "sqlite_errorcode", 0)
    return extended & 0xFF


def _new_salt() -> bytes:
    return _MARK + secrets.token_bytes(_SALT_BYTES - len(_MARK))


@functools.lru_cache(maxsize=8)
def _derived(key: Key, salt: bytes) -> bytes:
    """Follows SQLCipher 4's recipe, so that its own tools open the file with the passphrase."""
    return hashlib.pbkdf2_hmac("sha512", key.passphrase, salt, _ITERATIONS, _KEY_BYTES)
