"""Who may use the routes under /_tierwise/. They reach every tenant's conversations."""

import base64
import contextlib
import hmac
import ipaddress

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from tierwise.common import identity
from tierwise.settings import Settings

_FORWARDED = ("forwarded", "x-forwarded-for", "x-real-ip")


def guarded(app: ASGIApp, settings: Settings) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        await (_refusal(scope, settings) or app)(scope, receive, send)

    return guard


def problem(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": {"message": message}}, status, headers)


def _refusal(scope: Scope, settings: Settings) -> Response | None:
    headers = Headers(scope=scope)
    authority, origin = headers.get("host", "").lower(), headers.get("origin")
    host = _host(authority)
    # A name that we don't know may be a stranger's, pointed at this machine.
    if host != "localhost" and _address(host) is None and host not in map(str.lower, settings.admin_hosts):
        return problem(403, "This host name is not listed in the setting admin_hosts.")
    is_link = scope["method"] == "GET" and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none") and not is_link
    if is_foreign or (origin is not None and origin.lower().partition("://")[2] != authority):
        return problem(403, "Requests from other sites are refused.")

    peer = (scope.get("client") or ("",))[0]
    is_local = _is_loopback(peer) and _is_loopback(host) and not any(name in headers for name in _FORWARDED)
    if is_local and (settings.admin_token is None or scope["path"] == identity.PATH):
        return None
    if settings.admin_token is None:
        return problem(403, "Beyond loopback, this route needs the setting admin_token.")
    if hmac.compare_digest(_token(headers), settings.admin_token.get_secret_value().encode()):
        return None
    challenge = {"www-authenticate": 'Basic realm="Tierwise"'}
    return problem(401, "Send admin_token as a bearer token, or as the password under any user name.", challenge)


def _token(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.encode("latin-1") if scheme.lower() == "bearer" else b""


def _host(authority: str) -> str:
    try:
        return URL(f"http://{authority}").host or ""
    except ValueError:
        return ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_loopback(host: str) -> bool:
    return host == "localhost" or ((address := _address(host)) is not None and address.is_loopback)
