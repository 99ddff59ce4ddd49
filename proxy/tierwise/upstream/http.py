"""The HTTP client for upstreams."""

import asyncio
import errno
import urllib.request
from collections.abc import AsyncIterator, Iterable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import aiohttp
from yarl import URL

from tierwise.upstream.target import Answer, HeaderList

_HOP_BY_HOP = frozenset(
    {
        "connection",
        "expect",
        "host",
        "http2-settings",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
_ENCODING_HEADERS = frozenset({"content-length", "content-encoding"})  # untrue once a body is decoded
_CONNECT_SECONDS = 15

Upload = AsyncIterator[bytes] | bytes | None


class UpstreamError(Exception):
    """No answer came, or it broke off."""

    def __init__(self, cause: BaseException, url: URL) -> None:
        if isinstance(cause, TimeoutError):
            self.status = 504
            what = "did not answer in time"
        else:
            # The cause's own text may hold the URL, and a query can hold a key.
            detail = getattr(cause, "strerror", None) or type(cause).__name__
            self.status = 502
            what = f"could not be reached or broke off ({detail})"
        super().__init__(f"The upstream at {url.host_port_subcomponent} {what}.")


class HttpAnswer(Answer):
    """A response, with only the headers that may be passed on to a client."""

    def __init__(self, response: aiohttp.ClientResponse, decoded: bool) -> None:
        self._response = response
        self.status = response.status
        self.is_stream = response.content_type == "text/event-stream"
        self.is_json = response.content_type == "application/json"
        dropped = _HOP_BY_HOP
        if decoded:
            dropped |= _ENCODING_HEADERS
        self.headers = []
        for spelled, value in response.raw_headers:
            name = spelled.lower()
            if name.decode("latin-1") not in dropped:
                self.headers.append((name, value))

    async def chunk(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise UpstreamError(error, self._response.url) from None

    def close(self) -> None:
        """Returns the connection to the pool, or if the body is unfinished, drops it and so cancels the call."""
        self._response.release()


class Http:
    """Connections to all upstreams. One that sends nothing for `silence` seconds has timed out."""

    def __init__(self, silence: float) -> None:
        # aiohttp times silence from the end of the upload, which never comes if the server doesn't read.
        self._seconds_until_headers = 2 * silence
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        self._pooled = _session(silence, aiohttp.TCPConnector(limit=0), [tracing])
        self._fresh = _session(silence, aiohttp.TCPConnector(limit=0, force_close=True), [])
        self.read_the_other_way: set[tuple[str, str]] = set()  # base URLs, each with the name of an API

    async def post(self, url: URL, headers: HeaderList, body: bytes) -> Answer:
        """Sends a request whose answer we read too, and so asks for that uncompressed."""
        sent = forwardable(headers, "content-length", "accept-encoding")
        sent.append(("accept-encoding", "identity"))
        try:
            async with asyncio.timeout(self._seconds_until_headers):
                response = await self._post_pooled(url, sent, body)
        except (aiohttp.ClientError, OSError) as error:
            raise UpstreamError(error, url) from None
        return HttpAnswer(response, decoded=True)

    async def relay(self, method: str, url: URL, headers: HeaderList, body: Upload) -> Answer:
        """Sends bytes that we only pass on. A streamed upload can't be repeated, so it gets a new connection."""
        try:
            response = await self._fresh.request(
                method,
                url,
                headers=forwardable(headers),
                data=body,
                allow_redirects=False,
                auto_decompress=False,
                proxy=_proxy(url.origin()),
            )
        except (aiohttp.ClientError, OSError) as error:
            raise UpstreamError(error, url) from None
        return HttpAnswer(response, decoded=False)

    async def close(self) -> None:
        await self._pooled.close()
        await self._fresh.close()

    async def _post_pooled(self, url: URL, headers: HeaderList, body: bytes) -> aiohttp.ClientResponse:
        """Posts on a pooled connection, and once more on a new one if the server had closed that."""
        options: dict[str, Any] = {
            "headers": headers,
            "data": body,
            "allow_redirects": False,
            "proxy": _proxy(url.origin()),
        }
        attempt = SimpleNamespace(reused=False)
        try:
            return await self._pooled.post(url, trace_request_ctx=attempt, **options)
        except aiohttp.ClientConnectionError as error:
            if not attempt.reused or isinstance(error, TimeoutError):
                raise
        return await self._fresh.post(url, **options)


def forwardable(headers: Iterable[tuple[str, str]], *dropped: str) -> list[tuple[str, str]]:
    """Returns a client's headers without those that are about its connection to us, or addressed to us."""
    kept = []
    for name, value in headers:
        if name in _HOP_BY_HOP or name in dropped or name.startswith("x-tierwise-"):
            continue
        kept.append((name, in_utf8(value)))
    return kept


def in_utf8(value: str) -> str:
    """Decodes a header again as UTF-8, since we read it as Latin-1, and aiohttp and botocore write UTF-8."""
    return value if value.isascii() else value.encode("latin-1").decode(errors="replace")


def _session(
    silence: float, connector: aiohttp.TCPConnector, traces: list[aiohttp.TraceConfig]
) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),  # a shared jar would replay one caller's cookies for the next
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS, sock_read=silence),
        skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
        trace_configs=traces,
        max_field_size=65536,
    )


async def _note_reuse(_: aiohttp.ClientSession, context: SimpleNamespace, __: object) -> None:
    context.trace_request_ctx.reused = True


@lru_cache(maxsize=64)
def _proxy(origin: URL) -> str | None:
    """Returns the proxy that the environment names for an origin, if any.

    aiohttp's own `trust_env` would also read .netrc, and add its credentials to our callers' requests.
    """
    host = origin.host or ""
    if host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(origin.scheme) or proxies.get("all")
    if proxy and proxy.lower().startswith("socks"):  # to go around it would defy the operator
        raise OSError(errno.EPROTONOSUPPORT, "a SOCKS proxy can't be used; name an HTTP one in HTTPS_PROXY")
    if proxy and "://" not in proxy:
        return f"http://{proxy}"
    return proxy
