"""Who may use the routes under /_tierwise/. They reach every tenant's conversations."""

import base64
import contextlib
import hmac
import ipaddress

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send
from yarl import URL

from tierwise.common import identity
from tierwise.server.admin import refusals
from tierwise.server.admin.refusals import Refusal
from tierwise.settings import Settings

_FORWARDED = ("forwarded", "x-forwarded-for", "x-real-ip")
# `tierwise run` may lack the token. These name no user or conversation, and /metrics has the same kinds of sums.
_OPEN_ON_LOOPBACK = (identity.PATH, identity.SERVED_PATH)


def guarded(app: ASGIApp, settings: Settings) -> ASGIApp:
    """Wraps an app, so that only the operator's requests reach it."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        refusal = _refusal(scope, headers, settings)
        responder = refusals.refused(refusal, headers) if refusal else app
        await responder(scope, receive, send)

    return guard


def _refusal(scope: Scope, headers: Headers, settings: Settings) -> Refusal | None:
    """Returns why a request is refused, or None if it may go on."""
    if not _is_known_host(_host(headers), settings):
        return refusals.UNKNOWN_HOST
    if _is_from_another_site(scope["method"], headers):
        return refusals.OTHER_SITE

    is_local = _is_local(scope, headers)
    if is_local and scope["path"] in _OPEN_ON_LOOPBACK:
        return None
    if settings.admin_token is None:
        if is_local:
            return None
        return refusals.NOT_LOCAL
    expected = settings.admin_token.get_secret_value().encode()
    if hmac.compare_digest(_token(headers), expected):
        return None
    return refusals.NO_TOKEN


def _is_known_host(host: str, settings: Settings) -> bool:
    """Accepts addresses and listed names. Any other name may be a stranger's, pointed at this machine."""
    if host == "localhost" or _address(host) is not None:
        return True
    listed = [name.lower() for name in settings.admin_hosts]
    return host in listed


def _is_from_another_site(method: str, headers: Headers) -> bool:
    """Tells whether another site's page made a browser send this. Following a link is the user's own doing."""
    is_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
    site = headers.get("sec-fetch-site", "none")
    if site not in ("same-origin", "none") and not is_link:
        return True
    origin = headers.get("origin")
    if origin is None:
        return False
    _, _, origin_authority = origin.lower().partition("://")
    return origin_authority != _authority(headers)


def _is_local(scope: Scope, headers: Headers) -> bool:
    """Tells whether a request came from loopback, to loopback, and through no other proxy."""
    if any(name in headers for name in _FORWARDED):
        return False
    peer = scope.get("client")
    if not peer:
        return False
    return _is_loopback(peer[0]) and _is_loopback(_host(headers))


def _token(headers: Headers) -> bytes:
    """Returns the bearer token, or the password of basic authentication."""
    authorization = headers.get("authorization", "")
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.encode("latin-1")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            _, _, password = base64.b64decode(value).partition(b":")
            return password
    return b""


def _authority(headers: Headers) -> str:
    return headers.get("host", "").lower()


def _host(headers: Headers) -> str:
    try:
        url = URL(f"http://{_authority(headers)}")
        return url.host or ""
    except ValueError:
        return ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_loopback(host: str) -> bool:
    if host == "localhost":
        return True
    address = _address(host)
    return address is not None and address.is_loopback
