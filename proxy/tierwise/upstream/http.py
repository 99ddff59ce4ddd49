"""The HTTP client for upstreams."""

import asyncio
import urllib.request
from collections.abc import AsyncIterator, Iterable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import aiohttp
from yarl import URL

from tierwise.upstream.target import Answer, HeaderList

_HOP_BY_HOP = frozenset(
    {"connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "trailer"}
    | {"transfer-encoding", "upgrade", "host", "expect"}
)
_OF_THE_BYTES = frozenset({"content-length", "content-encoding"})
_CONNECT_SECONDS = 15


class UpstreamError(Exception):
    """No answer came, or it broke off."""

    def __init__(self, cause: BaseException, url: URL) -> None:
        timed_out = isinstance(cause, TimeoutError)
        self.status = 504 if timed_out else 502
        # The cause's own text may hold the URL, and a query can hold a key.
        detail = getattr(cause, "strerror", None) or type(cause).__name__
        what = "did not answer in time" if timed_out else f"could not be reached or broke off ({detail})"
        super().__init__(f"The upstream at {url.host_port_subcomponent} {what}.")


class HttpAnswer(Answer):
    def __init__(self, response: aiohttp.ClientResponse, decoded: bool) -> None:
        self._response = response
        self.status = response.status
        self.is_stream = response.content_type == "text/event-stream"
        self.is_json = response.content_type == "application/json"
        dropped = _HOP_BY_HOP | _OF_THE_BYTES if decoded else _HOP_BY_HOP
        self.headers = [(n.lower(), v) for n, v in response.raw_headers if n.lower().decode("latin-1") not in dropped]

    async def chunk(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, OSError) as error:
            raise UpstreamError(error, self._response.url) from None

    def close(self) -> None:
        """Returns the connection to the pool, or if the body is unfinished, drops it and so cancels the call."""
        self._response.release()


class Http:
    def __init__(self, silence: float) -> None:
        # aiohttp times silence from the end of the upload, which never comes if the server doesn't read.
        self._until_headers = 2 * silence
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        self._pooled = _session(silence, aiohttp.TCPConnector(limit=0), [tracing])
        self._fresh = _session(silence, aiohttp.TCPConnector(limit=0, force_close=True), [])

    async def post(self, url: URL, headers: HeaderList, body: bytes) -> Answer:
        """For an answer that we read too, so it is asked for uncompressed."""
        sent = [*forwardable(headers, "content-length", "accept-encoding"), ("accept-encoding", "identity")]
        attempt = SimpleNamespace(reused=False)
        options: dict[str, Any] = {
            "headers": sent,
            "data": body,
            "allow_redirects": False,
            "proxy": _proxy(url.origin()),
        }
        try:
            async with asyncio.timeout(self._until_headers):
                try:
                    response = await self._pooled.post(url, trace_request_ctx=attempt, **options)
                except aiohttp.ClientConnectionError as error:
                    if not attempt.reused or isinstance(error, TimeoutError):
                        raise
                    response = await self._fresh.post(url, **options)  # the server had closed the pooled connection
        except (aiohttp.ClientError, OSError) as error:
            raise UpstreamError(error, url) from None
        return HttpAnswer(response, decoded=True)

    async def relay(self, method: str, url: URL, headers: HeaderList, body: AsyncIterator[bytes] | None) -> Answer:
        """For bytes that we only pass on. A streamed upload can't be repeated, so it gets a connection of its own."""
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


def forwardable(headers: Iterable[tuple[str, str]], *dropped: str) -> list[tuple[str, str]]:
    return [
        (name, value if value.isascii() else value.encode("latin-1").decode(errors="replace"))
        for name, value in headers
        if name not in _HOP_BY_HOP and name not in dropped and not name.startswith("x-tierwise-")
    ]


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
    """aiohttp's own `trust_env` would also read .netrc, and add its credentials to our callers' requests."""
    if origin.host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(origin.host or ""):
        return None
    return urllib.request.getproxies().get(origin.scheme)
