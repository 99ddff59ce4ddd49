"""The settings as the service sees them. It inherits nothing from a shell, and we write no secret down for it."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

from dotenv import dotenv_values

from tierwise.commands.launch import loopback
from tierwise.commands.service import files
from tierwise.commands.service.record import Record, ServiceError, Way
from tierwise.common import settings_sources, text_files
from tierwise.settings import Settings

_PREFIX = "TIERWISE_"
_SECRET_SETTINGS = ("store", "admin_token")
_NETWORK = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")
_PLACES = ("XDG_DATA_HOME", "AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE")
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


def may_hold_secret(address: str) -> bool:
    """Says whether a URL has a user or a query."""
    return "@" in address or "?" in address


def carried() -> dict[str, str]:
    """Returns the variables of this shell that the service needs, and that may be written down."""
    return {name: value for name, value in _needed().items() if not _is_secret(name, value)}


def check(record: Record, settings: Settings) -> None:
    """Raises ServiceError if the service would lack something that `tierwise serve` has in this shell."""
    given = _in_env_file(record)
    secret = [name for name, value in _needed().items() if _is_secret(name, value)]
    secret += [name for name in _AWS_KEYS if settings.sigv4 and name in os.environ]
    lacking = [name for name in secret if not given.get(name)]
    # These go by their setting, in case a key was pasted where its variable's name belongs.
    named = {f"the key of the route for {route.model!r}": route.key_env for route in settings.routes}
    named["the archive's key"] = settings.archive_key_env
    lacking += [what for what, name in named.items() if name and not given.get(name)]
    if lacking:
        raise ServiceError(
            f"the service needs {', '.join(lacking)}. It doesn't inherit this shell's variables, and no secret is"
            " written down for it: put NAME=value lines in a file that only you can read, and give that as --env-file"
        )
    for path in (settings.data_dir, settings.mirror_dir, settings.notes_file, *settings.project_notes.values()):
        if path and not path.is_absolute():
            raise ServiceError(f"the settings name {path}, but a service has no current folder: give the whole path")


@contextlib.contextmanager
def of_service(record: Record) -> Iterator[None]:
    """Gives this process the service's variables while the block runs."""
    before = dict(os.environ)
    variables = record.variables | _in_env_file(record)
    for name in before:
        if name.upper().startswith(_PREFIX):
            del os.environ[name]
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


@contextlib.contextmanager
def over_service(record: Record) -> Iterator[None]:
    """Does the same, but where this shell has a variable, that holds."""
    own = dict(os.environ)
    with of_service(record):
        os.environ.update(own)
        yield


def settings(record: Record) -> Settings:
    """Loads the settings. They are one user's, so the proxy listens on loopback whatever they say."""
    config = Path(record.config) if record.config else None
    with of_service(record):
        return settings_sources.load(config, **record.flags, host=loopback.HOST, single_user=True)


def of_way(way: Way, common: Settings) -> Settings:
    own: dict[str, object] = {"port": way.port, "upstream": way.upstream or common.upstream}
    if way.is_straight:
        own |= {"upstream": way.upstream, "routes": []}
    return common.model_copy(update=own)


def _needed() -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if value and (_setting_in(name) in Settings.model_fields or name.upper() in _NETWORK + _PLACES)
    }


def _setting_in(name: str) -> str | None:
    if not name.upper().startswith(_PREFIX):
        return None
    return name[len(_PREFIX) :].lower().partition("__")[0]


def _is_secret(name: str, value: str) -> bool:
    is_address = "://" in value or name.upper().endswith("_PROXY")
    is_secret_setting = _setting_in(name) in _SECRET_SETTINGS and value != "memory"
    return is_secret_setting or (is_address and may_hold_secret(value))


def _in_env_file(record: Record) -> dict[str, str]:
    if not record.env_file:
        return {}
    raw = files.read(Path(record.env_file))
    if raw is None:
        raise ServiceError(f"there is no file {record.env_file}, which --env-file names")
    values = dotenv_values(stream=io.StringIO(text_files.decoded(raw)), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}
