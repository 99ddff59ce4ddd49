"""Asking a proxy on this machine about itself. `tierwise status` waits for these imports, so they are few."""

import json
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from tierwise.common.identity import PATH

HOST = "127.0.0.1"
_TIMEOUT_SECONDS = 5

Identity = dict[str, object]


def origin(port: int) -> str:
    return f"http://{HOST}:{port}"


def port_in(base: str | None) -> int | None:
    """Returns the port of a base URL, if it is on this machine and may be a proxy's."""
    try:
        url = urlsplit(base or "")
        return url.port if url.hostname in (HOST, "localhost") else None
    except ValueError:
        return None


def identity(port: int) -> Identity | None:
    """Returns what the proxy on a port tells of itself, or None if there is no proxy there."""
    try:
        found = json.loads(get(port, PATH))
    except ValueError:
        return None
    if isinstance(found, dict) and "single_user" in found:
        return found
    return None


def get(port: int, path: str, token: str | None = None) -> str:
    """Fetches a page. It is empty if nothing there answers well."""
    connection = HTTPConnection(HOST, port, timeout=_TIMEOUT_SECONDS)
    try:
        connection.request("GET", path, headers={"authorization": f"Bearer {token}".encode()} if token else {})
        response = connection.getresponse()
        if response.status != 200:
            return ""
        return response.read().decode(errors="replace")
    except (OSError, HTTPException):
        return ""
    finally:
        connection.close()
