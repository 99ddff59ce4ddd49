"""Checks of an archive in PostgreSQL, and of its server. The driver is an extra, so it is imported late."""

import contextlib
import ipaddress
from collections.abc import Iterator
from typing import NamedTuple

from tierwise.archive.databases.database import StoreError
from tierwise.commands.checkup.findings import Finding, fault, ok, warning
from tierwise.commands.checkup.installation import is_installed
from tierwise.commands.checkup.stored_format import check_format

_TIMEOUT = 10  # seconds
_SERVER_FACTS = """
    SELECT current_setting('transaction_read_only')::bool,
           current_setting('server_encoding'),
           current_setting('max_connections')::int,
           COALESCE(has_schema_privilege(to_regnamespace(%s), 'CREATE'),
                    has_database_privilege(current_database(), 'CREATE'))
"""


class _Server(NamedTuple):
    name: str
    version: int  # of the archive's format, or 0 if there is no archive
    address: str  # empty for a Unix socket
    is_encrypted: bool
    is_read_only: bool
    encoding: str
    max_connections: int
    may_create: bool


def check(url: str, workers: int) -> Iterator[Finding]:
    """Checks that a database holds an archive or can be given one, and that its server suits us."""
    if not is_installed("psycopg"):
        yield fault("store", "PostgreSQL's driver is missing", "Install the extra [postgresql].")
        return
    try:
        server = _ask(url)
    except StoreError as error:
        yield fault("store", str(error), "Check the URL, its user and password, and that the server runs.")
        return
    yield _archive(server)
    yield from _server_settings(server, workers)


def _ask(url: str) -> _Server:
    from tierwise.archive.databases.postgresql import stored_format
    from tierwise.archive.databases.postgresql_pool import SCHEMA, Pool

    with contextlib.closing(Pool(url)) as pool, pool.borrowed(_TIMEOUT) as link:
        version = stored_format(link)
        [facts] = link.execute(_SERVER_FACTS, [SCHEMA])
        return _Server(pool.name, version, link.info.hostaddr, link.pgconn.ssl_in_use, *facts)


def _archive(server: _Server) -> Finding:
    from tierwise.archive.databases.postgresql_pool import SCHEMA

    if server.version:
        return check_format(server.name, "holds an archive", server.version)
    if server.may_create:
        return ok("store", f"no archive yet; it will be made in {server.name}")
    remedy = f"Make the user the owner of the database, or of a schema named {SCHEMA}."
    return fault("store", f"this user can't make tables in {server.name}", remedy)


def _server_settings(server: _Server, workers: int) -> Iterator[Finding]:
    from tierwise.archive.databases.postgresql_pool import CONNECTIONS

    if server.is_read_only:
        yield fault("store", f"{server.name} is read-only", "Name the primary server.")
    if server.encoding not in ("UTF8", "SQL_ASCII"):
        yield fault("store", f"the encoding {server.encoding} can't hold every text", "Use a database in UTF8.")
    is_remote = server.address and not ipaddress.ip_address(server.address).is_loopback
    if is_remote and not server.is_encrypted:
        yield warning("store", "the connection is not encrypted", "Add ?sslmode=verify-full to the URL.")
    needed = workers * CONNECTIONS
    if needed > server.max_connections:
        text = f"{workers} workers may open {needed} connections, and the server allows {server.max_connections}"
        yield warning("store", text, "Raise max_connections, or use fewer workers.")
