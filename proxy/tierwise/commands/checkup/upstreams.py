"""Checks that each upstream answers, and answers like an API."""

import contextlib
from collections.abc import Iterator

from tierwise.commands.checkup import fetching
from tierwise.commands.checkup.clouds import cloud_at
from tierwise.commands.checkup.findings import Finding, fault, ok, warning
from tierwise.commands.checkup.installation import is_installed
from tierwise.settings import Litellm, Route, Settings, SettingsError
from tierwise.upstream import litellm_library, urls
from tierwise.upstream.direct import key_header
from tierwise.upstream.http import UpstreamError
from tierwise.upstream.router import held_key
from tierwise.upstream.target import HeaderList
from tierwise_core.apis import APIS


def check_defaults(settings: Settings) -> Iterator[Finding]:
    """Checks where models without a route go: to the upstream of the settings, or else to each API's vendor."""
    bases = [settings.upstream or api.vendor for api in APIS.values()]
    for base in dict.fromkeys(filter(None, bases)):  # Bedrock has no default
        yield _probe("upstream", base)


def check_route(route: Route) -> Finding:
    """Checks a route's key and its upstream."""
    subject = f"route {route.model}"
    try:
        key = held_key(route)
    except SettingsError as error:
        return fault("settings", str(error))
    if route.litellm:
        return _check_litellm(subject, route.litellm)
    assert route.upstream
    return _probe(subject, route.upstream, key)


def _check_litellm(subject: str, settings: Litellm) -> Finding:
    provider = settings.provider
    if provider not in litellm_library.load().provider_list:
        remedy = "Name one of its providers, such as anthropic, bedrock, gemini or vertex_ai."
        return fault(subject, f"litellm has no provider {provider!r}", remedy)
    if provider.startswith("vertex_ai") and not is_installed("google.auth"):
        return fault(subject, "Vertex needs Google's sign-in library", "Run pip install google-auth.")
    base = settings.api_base
    if not base:
        return ok(subject, f"litellm knows {provider}; its address and credentials were not tried")
    try:
        fetching.get(base, "/")
    except (UpstreamError, TimeoutError) as error:
        return _unreachable(subject, base, error)
    return ok(subject, f"{urls.without_query(base)} answers; the credentials were not tried")


def _probe(subject: str, base: str, key: str | None = None) -> Finding:
    """Asks for the list of models, which is free. Without a key, a refusal in JSON is as good a sign of an API."""
    headers = _headers_of_every_api(base, key)
    try:
        status, body = fetching.get(base, "/v1/models", headers)
    except (UpstreamError, TimeoutError) as error:
        return _unreachable(subject, base, error)
    answered = f"{urls.without_query(base)} answers {status}"
    if 300 <= status < 400:
        return fault(subject, f"{answered}, a redirect", "Give the final URL; it may need https://.")
    if status >= 500:
        return fault(subject, answered, "Check the provider's status, and any gateway before it.")
    if key and status == 401:
        return fault(subject, f"{answered} to the key", "Put a valid key in the variable of key_env.")
    if cloud := cloud_at(base):  # which has no such list, and says so with a web page
        return ok(subject, f"{urls.without_query(base)} is {cloud}, and answers; no credentials were tried")
    first_byte = body.lstrip()[:1]
    if first_byte == b"<":
        return fault(subject, f"{answered} with a web page", "Give the API's base URL, as an SDK takes it.")
    if status == 404 and (path := _served_path(base, headers)):
        return ok(subject, f"{urls.without_query(base)} serves {path}")
    is_json = first_byte in (b"{", b"[")
    if status in (404, 405) or not is_json:
        remedy = "Check the URL's path. Some APIs have no such list, and work all the same."
        return warning(subject, f"{answered} and lists no models", remedy)
    return ok(subject, f"{answered}, like an API")


def _served_path(base: str, headers: HeaderList) -> str | None:
    """Finds an API at a base that has no list of models. A server that takes only a POST there says so with a 405."""
    for api in APIS.values():
        if not api.path:  # its paths name a model
            continue
        with contextlib.suppress(UpstreamError, TimeoutError):
            if fetching.get(base, f"/v1{api.path}", headers, api=api).status == 405:
                return api.path
    return None


def _headers_of_every_api(base: str, key: str | None) -> HeaderList:
    """Returns headers that suit any API, since the settings don't say which one an upstream speaks."""
    headers: dict[str, str] = {}
    for api in APIS.values():
        if key:
            name, value = key_header(base, api, key)
            headers[name] = value
        headers.update(api.version_headers)
    return list(headers.items())


def _unreachable(subject: str, base: str, error: Exception) -> Finding:
    text = str(error) or f"{urls.without_query(base)} did not answer in time"
    if "certificate" in text.lower():
        return fault(subject, text, "If its certificate is from your own authority, set SSL_CERT_FILE.")
    if "SSL" in text or "TLS" in text:
        return fault(subject, text, "TLS failed. If the server speaks plain HTTP, use http://.")
    return fault(subject, text, "Check the URL, that the server runs, and HTTPS_PROXY if you need one.")
