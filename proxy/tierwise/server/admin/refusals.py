"""Why a request to an admin route is refused: as a page for a browser, and as JSON for a program."""

import base64
import hashlib
from typing import NamedTuple

import jinja2
from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, JSONResponse, Response

_CHALLENGE = {"www-authenticate": 'Basic realm="Tierwise"'}
_STYLE = (
    ":root { color-scheme: light dark; }"
    " body { max-width: 34em; margin: 15vh auto; padding: 0 24px; font: 16px/1.5 system-ui, sans-serif; }"
)
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_PAGE_HEADERS = {
    "content-security-policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}'; img-src data:; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
}
_TEMPLATES = jinja2.Environment(loader=jinja2.PackageLoader("tierwise.server.inspector"), autoescape=True)


class Refusal(NamedTuple):
    status: int
    message: str  # for a program
    title: str  # these two are for a person
    advice: str


UNKNOWN_HOST = Refusal(
    403,
    "This host name is not listed in the setting admin_hosts.",
    "Tierwise doesn't know this host name",
    "Open the inspector at localhost or at an IP address, or ask its operator to add the name to the setting"
    " admin_hosts.",
)
OTHER_SITE = Refusal(
    403,
    "Requests from other sites are refused.",
    "Another site sent this request",
    "Nothing was changed. Open the inspector by its own address, and try again from there. Behind a reverse proxy,"
    " the Host header must be passed on as it came.",
)
NOT_LOCAL = Refusal(
    403,
    "Beyond loopback, this route needs the setting admin_token.",
    "The inspector is open only on its own machine",
    "Open it there at localhost, or ask its operator to set admin_token (the variable TIERWISE_ADMIN_TOKEN) and"
    " restart the proxy. You can then sign in with that token.",
)
NO_TOKEN = Refusal(
    401,
    "Send admin_token as a bearer token, or as the password under any user name.",
    "Sign in to Tierwise",
    "When the browser asks, give any user name, and the admin token as the password. The proxy's operator has it, in"
    " the setting admin_token or the variable TIERWISE_ADMIN_TOKEN.",
)


def refused(refusal: Refusal, request_headers: Headers) -> Response:
    headers = _CHALLENGE if refusal.status == 401 else {}
    if "text/html" not in request_headers.get("accept", ""):
        return problem(refusal.status, refusal.message, headers)
    page = _TEMPLATES.get_template("refusal.html").render(refusal=refusal, style=_STYLE)
    return HTMLResponse(page.lstrip(), refusal.status, headers | _PAGE_HEADERS)


def problem(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    body = {"error": {"message": message}}
    return JSONResponse(body, status, headers)
