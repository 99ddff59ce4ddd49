"""The key of an encrypted archive, which only the environment holds."""

import os
from dataclasses import dataclass, field

from tierwise.archive.databases.database import StoreError
from tierwise.settings import Settings


@dataclass(frozen=True)
class Key:
    variable: str
    passphrase: bytes = field(repr=False)


def archive_key(settings: Settings) -> Key | None:
    """Returns the key that the settings name, if they name one. Raises StoreError if it can't be used."""
    if settings.archive_key_env is None:
        return None
    if settings.postgresql_url:
        raise StoreError("archive_key_env: encrypts only SQLite; with PostgreSQL, encrypt the server's disks instead")
    return key_in(settings.archive_key_env)


def key_in(variable: str, named_by: str = "archive_key_env") -> Key:
    """Takes a variable's bytes as they are, white space included."""
    text = os.environ.get(variable)
    if text is None and not variable.isupper():  # it may be the key itself, put in the wrong place
        raise StoreError(f"{named_by}: the variable that it names is not set; give a variable's name, not the key")
    if text is None:
        raise StoreError(f"{named_by}: the variable {variable} is not set")
    if not text.strip():
        raise StoreError(f"{named_by}: the variable {variable} is empty")
    return Key(variable, os.fsencode(text))
