"""The checks behind `tierwise doctor`. They create and migrate nothing, and make no call that costs money."""

import asyncio
import contextlib
import difflib
import errno
import importlib.util
import ipaddress
import os
import re
import shutil
import socket
import sqlite3
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from tierwise.archive.database import StoreError
from tierwise.archive.schema import MIGRATIONS
from tierwise.archive.sqlite import FILE_NAME
from tierwise.common import catalog
from tierwise.settings import Litellm, Route, Settings, SettingsError
from tierwise.upstream import litellm_library, urls
from tierwise.upstream.direct import key_header
from tierwise.upstream.http import Http, UpstreamError
from tierwise.upstream.router import held_key
from tierwise_core.apis import APIS
from tierwise_core.common.counting import rough_tokens

_PATIENCE = 10  # seconds
_LOW_SPACE, _NO_SPACE = 1 << 30, 50 << 20


class Finding(NamedTuple):
    level: Literal["ok", "warning", "fault"]
    subject: str
    text: str
    remedy: str = ""


def variables() -> Iterator[Finding]:
    """`serve` ignores a misspelt variable without a word."""
    known = ["TIERWISE_CONFIG", *(f"TIERWISE_{name.upper()}" for name in Settings.model_fields)]
    for name in sorted(os.environ):
        if name.upper().startswith("TIERWISE_") and name.upper().partition("__")[0] not in known:
            near = difflib.get_close_matches(name.upper(), known, 1, 0.85)
            remedy = f"Rename it to {near[0]}." if near else "Unset it."
            if not name.upper().endswith("_KEY"):  # a fair name for a route's key_env
                yield Finding("fault", "settings", f"{name} is no setting, and is ignored", remedy)


def everything(settings: Settings) -> Iterator[Finding]:
    yield from _tenants(settings)
    if settings.store:
        yield from _postgresql(settings.store.get_secret_value(), settings.workers)
    else:
        yield from _store(settings.data_dir)
    yield _search()
    yield from _catalog()
    yield _port(settings)
    for base in [settings.upstream] if settings.upstream else [urls.OPENAI, urls.ANTHROPIC]:
        yield asyncio.run(_probe("upstream", base))
    yield from _hidden_routes(settings.routes)
    for route in settings.routes:
        yield _route(route)


def _tenants(settings: Settings) -> Iterator[Finding]:
    for name, hashes in settings.tenants.items():
        if not all(re.fullmatch(r"[0-9a-fA-F]{64}", given) for given in hashes):
            remedy = 'List each key\'s hash: printf %s "$KEY" | sha256sum'
            yield Finding("fault", "settings", f"tenants.{name} holds something that is no SHA-256 hash", remedy)


# The store


def _store(directory: Path) -> Iterator[Finding]:
    try:
        nearest = next(path for path in (directory, *directory.absolute().parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            remedy = "Give this user the directory, or choose another data_dir."
            yield Finding("fault", "store", f"{nearest} is not a directory that can be written", remedy)
            return
        if (path := directory / FILE_NAME).exists():
            yield from _permissions(path)
            yield _archive(path)
        else:
            yield Finding("ok", "store", f"no archive yet; it will be made in {directory}")
        yield _space(nearest)
    except OSError as error:
        yield Finding("fault", "store", f"{directory}: {error.strerror}", "Choose another data_dir.")


def _permissions(archive: Path) -> Iterator[Finding]:
    if not os.access(archive, os.R_OK | os.W_OK):
        yield Finding("fault", "store", f"{archive} can't be read and written", "Make this user its owner.")
    for path, mode in ((archive.parent, 700), (archive, 600)):
        if os.name == "posix" and path.stat().st_mode & 0o077:
            yield Finding("warning", "store", f"{path} is open to other users", f"Run chmod {mode} on it.")


def _archive(path: Path) -> Finding:
    restore = "Restore it from a backup, or move it away to start afresh."
    try:
        with contextlib.closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            (verdict,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        return Finding("fault", "store", f"{path} can't be read: {error}", restore)
    if verdict != "ok":
        return Finding("fault", "store", f"{path} is damaged: {' '.join(verdict.split())}", restore)
    return _format(str(path), "is sound", version)


def _format(name: str, verdict: str, version: int) -> Finding:
    if version > len(MIGRATIONS):
        return Finding("fault", "store", f"{name} has format {version}, from a newer Tierwise", "Upgrade Tierwise.")
    pending = "; the next start upgrades it" if version < len(MIGRATIONS) else ""
    return Finding("ok", "store", f"{name} {verdict}, in format {version}{pending}")


def _postgresql(url: str, workers: int) -> Iterator[Finding]:
    if not _installed("psycopg"):
        yield Finding("fault", "store", "PostgreSQL's driver is missing", "Install the extra [postgresql].")
        return
    from tierwise.archive.pool import CONNECTIONS, SCHEMA, Pool
    from tierwise.archive.postgresql import stored_format

    try:
        with contextlib.closing(Pool(url)) as pool, pool.borrowed(_PATIENCE) as link:
            version, address, is_encrypted = stored_format(link), link.info.hostaddr, link.pgconn.ssl_in_use
            [(is_read_only, encoding, most, may_create)] = link.execute(
                "SELECT current_setting('transaction_read_only')::bool, current_setting('server_encoding'),"
                " current_setting('max_connections')::int,"
                " COALESCE(has_schema_privilege(to_regnamespace(%s), 'CREATE'),"
                " has_database_privilege(current_database(), 'CREATE'))",
                [SCHEMA],
            )
    except StoreError as error:
        yield Finding("fault", "store", str(error), "Check the URL, its user and password, and that the server runs.")
        return
    if version:
        yield _format(pool.name, "holds an archive", version)
    elif may_create:
        yield Finding("ok", "store", f"no archive yet; it will be made in {pool.name}")
    else:
        remedy = f"Make the user the owner of the database, or of a schema named {SCHEMA}."
        yield Finding("fault", "store", f"this user can't make tables in {pool.name}", remedy)
    if is_read_only:
        yield Finding("fault", "store", f"{pool.name} is read-only", "Name the primary server.")
    if encoding not in ("UTF8", "SQL_ASCII"):
        yield Finding("fault", "store", f"the encoding {encoding} can't hold every text", "Use a database in UTF8.")
    if address and not is_encrypted and not ipaddress.ip_address(address).is_loopback:
        yield Finding("warning", "store", "the connection is not encrypted", "Add ?sslmode=verify-full to the URL.")
    if workers * CONNECTIONS > most:
        text = f"{workers} workers may open {workers * CONNECTIONS} connections, and the server allows {most}"
        yield Finding("warning", "store", text, "Raise max_connections, or use fewer workers.")


def _space(directory: Path) -> Finding:
    free = shutil.disk_usage(directory).free
    if free >= _LOW_SPACE:
        return Finding("ok", "disk", f"{free >> 30:,} GB free")
    remedy = "Free some space. While the archive can't be written, nothing is saved."
    return Finding("fault" if free < _NO_SPACE else "warning", "disk", f"only {free >> 20} MB free", remedy)


def _search() -> Finding:
    try:
        with contextlib.closing(sqlite3.connect(":memory:")) as db:
            db.execute("CREATE VIRTUAL TABLE probe USING fts5(text)")
    except sqlite3.Error:
        return Finding("fault", "sqlite", f"{sqlite3.sqlite_version} has no FTS5", "Use a Python whose SQLite has it.")
    return Finding("ok", "sqlite", f"{sqlite3.sqlite_version}, with FTS5")


# The installation


def _catalog() -> Iterator[Finding]:
    remedy = "Reinstall Tierwise, which brings the litellm that it needs."
    if catalog.Catalog({}).profile("gpt-4o").name == "other":
        yield Finding("fault", "prices", "litellm's price map can't be read", remedy)
    else:
        yield Finding("ok", "prices", "the price map is readable")
    if catalog.token_counter() is rough_tokens:
        yield Finding("fault", "tokens", "litellm's vocabulary can't be read", remedy)
    else:
        yield Finding("ok", "tokens", "the vocabulary is readable")


def _port(settings: Settings) -> Finding:
    place = f"{settings.host} port {settings.port}"
    try:
        with socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((settings.host, settings.port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            return Finding("fault", "port", f"can't listen on {place}: {error.strerror}", "Change host or port.")
        with contextlib.suppress(UpstreamError, TimeoutError):
            origin = settings.origin(settings.port)
            if b"tierwise_" in asyncio.run(_get(origin, "/metrics", [], patience=2)).body:
                return Finding("ok", "port", f"Tierwise is serving on {place}")
        return Finding("fault", "port", f"another program has {place}", "Stop it, or choose another with --port.")
    return Finding("ok", "port", f"{place} is free")


# Upstreams


def _hidden_routes(routes: list[Route]) -> Iterator[Finding]:
    for number, route in enumerate(routes):
        if earlier := next((other for other in routes[:number] if fnmatchcase(route.model, other.model)), None):
            text = f"the route for {earlier.model!r} comes first and takes its models"
            yield Finding("warning", f"route {route.model}", text, "Put the narrower pattern first.")


def _route(route: Route) -> Finding:
    subject = f"route {route.model}"
    try:
        key = held_key(route)
    except SettingsError as error:
        return Finding("fault", "settings", str(error))
    if route.litellm:
        return _translated(subject, route.litellm)
    assert route.upstream
    return asyncio.run(_probe(subject, route.upstream, key))


def _translated(subject: str, settings: Litellm) -> Finding:
    if settings.provider not in litellm_library.load().provider_list:
        remedy = "Name one of its providers, such as anthropic, bedrock, gemini or vertex_ai."
        return Finding("fault", subject, f"litellm has no provider {settings.provider!r}", remedy)
    if settings.provider.startswith("vertex_ai") and not _installed("google.auth"):
        return Finding("fault", subject, "Vertex needs Google's sign-in library", "Run pip install google-auth.")
    if not settings.api_base:
        return Finding("ok", subject, f"litellm knows {settings.provider}; its address and credentials were not tried")
    try:
        asyncio.run(_get(settings.api_base, "/", []))
    except (UpstreamError, TimeoutError) as error:
        return _unreachable(subject, settings.api_base, error)
    return Finding("ok", subject, f"{_shown(settings.api_base)} answers; the credentials were not tried")


def _installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


async def _probe(subject: str, base: str, key: str | None = None) -> Finding:
    """Asks for the list of models, which is free. Without a key, a refusal in JSON is as good a sign of an API."""
    # The settings don't say which API an upstream speaks, so a key goes in the headers of both.
    headers = [key_header(base, APIS[name], key) for name in ("chat", "anthropic")] if key else []
    try:
        page = await _get(base, "/v1/models", [*headers, ("anthropic-version", "2023-06-01")])
    except (UpstreamError, TimeoutError) as error:
        return _unreachable(subject, base, error)
    answered = f"{_shown(base)} answers {page.status}"
    if 300 <= page.status < 400:
        return Finding("fault", subject, f"{answered}, a redirect", "Give the final URL; it may need https://.")
    if page.status >= 500:
        return Finding("fault", subject, answered, "Check the provider's status, and any gateway before it.")
    if key and page.status == 401:
        return Finding("fault", subject, f"{answered} to the key", "Put a valid key in the variable of key_env.")
    if page.body.lstrip()[:1] == b"<":
        return Finding("fault", subject, f"{answered} with a web page", "Give the API's base URL, as an SDK takes it.")
    if page.status in (404, 405) or page.body.lstrip()[:1] not in (b"{", b"["):
        remedy = "Check the URL's path. Some APIs have no such list, and work all the same."
        return Finding("warning", subject, f"{answered} and lists no models", remedy)
    return Finding("ok", subject, f"{answered}, like an API")


def _unreachable(subject: str, base: str, error: Exception) -> Finding:
    text = str(error) or f"{_shown(base)} did not answer in time"
    if re.search("certificate", text, re.IGNORECASE):
        return Finding("fault", subject, text, "If its certificate is from your own authority, set SSL_CERT_FILE.")
    if re.search("SSL|TLS", text):
        return Finding("fault", subject, text, "TLS failed. If the server speaks plain HTTP, use http://.")
    return Finding("fault", subject, text, "Check the URL, that the server runs, and HTTPS_PROXY if you need one.")


class _Page(NamedTuple):
    status: int
    body: bytes


async def _get(base: str, path: str, headers: list[tuple[str, str]], patience: float = _PATIENCE) -> _Page:
    """Reads only the start of the body."""
    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(patience):
        http = Http(patience)
        stack.push_async_callback(http.close)
        answer = await http.relay("GET", urls.address(base, path, ""), headers, None)
        stack.callback(answer.close)
        body = b""
        while len(body) < 65536 and (chunk := await answer.chunk()):
            body += chunk
        return _Page(answer.status, body)


def _shown(base: str) -> str:
    return base.partition("?")[0]  # a query can hold a key
