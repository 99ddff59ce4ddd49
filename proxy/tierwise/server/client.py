"""The client's side of one HTTP request, over plain ASGI."""

import asyncio
import contextlib
import io
import re
import time
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator
from urllib.parse import parse_qsl, unquote

import zstandard
from starlette.types import Receive, Scope, Send

from tierwise.common.errors import Rejected
from tierwise.common.scope import credentials
from tierwise_core.common.exact_json import Json, dumps

MAX_BODY = 64 * 1024 * 1024

Headers = Iterable[tuple[bytes, bytes]]
_NAMED_IN_PATH = re.compile(r"/(user|project)/([^/]+)(?=/)")
_KEY_PARAMETERS = ("key", "api-key", "api_key", "subscription-key", "access_token")


class ClientLeft(Exception):
    pass


class Client:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self.method: str = scope["method"]
        self.query: str = scope["query_string"].decode("latin-1")
        self.header_list = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]]
        self.headers = dict(self.header_list)
        self.path: str = scope["raw_path"].decode("latin-1").partition("?")[0]
        self.named: dict[str, str] = {}  # the end user and project in the base URL
        while found := _NAMED_IN_PATH.match(self.path):
            self.named[found[1]], self.path = unquote(found[2]), self.path[found.end() :]
        self.arrived = self.last_write = time.perf_counter()
        self.started = self.finished = False

    @property
    def identifying(self) -> dict[str, str]:
        """The headers, with a key that came only in the query among them: it tells tenants apart just as well."""
        if not self.query or credentials(self.headers):
            return self.headers
        keys = [value for name, value in parse_qsl(self.query, encoding="latin-1") if name in _KEY_PARAMETERS]
        return self.headers | {"api-key": "\n".join(keys)}

    async def chunks(self) -> AsyncIterator[bytes]:
        more = True
        while more:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientLeft
            more = message.get("more_body", False)
            yield message.get("body", b"")

    async def read(self) -> bytes:
        declared = self.headers.get("content-length", "")
        _check_size(int(declared) if declared.isdigit() else 0)
        chunks, size = [], 0
        async for chunk in self.chunks():
            _check_size(size := size + len(chunk))
            chunks.append(chunk)
        self.arrived = time.perf_counter()
        return b"".join(chunks)

    async def decoded(self, raw: bytes) -> bytes:
        encoding = self.headers.get("content-encoding", "identity").strip().lower()
        return raw if encoding in ("identity", "") else await asyncio.to_thread(_decompressed, raw, encoding)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Cancels the work inside if the client leaves, and raises ClientLeft."""
        task = asyncio.current_task()
        assert task is not None

        async def watch() -> bool:
            while (await self._receive())["type"] != "http.disconnect":
                pass
            return not self.finished and task.cancel()

        watcher = asyncio.create_task(watch())
        try:
            yield
        except asyncio.CancelledError:
            if watcher.done() and watcher.result() and not task.uncancel():
                raise ClientLeft from None
            raise
        finally:
            watcher.cancel()

    async def start(self, status: int, headers: Headers) -> None:
        self.started = True
        await self._send({"type": "http.response.start", "status": status, "headers": list(headers)})

    async def write(self, chunk: bytes, last: bool = False) -> None:
        if chunk or last:
            self.finished, self.last_write = last, time.perf_counter()
            await self._send({"type": "http.response.body", "body": chunk, "more_body": not last})

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.write(body, last=True)

    async def respond_json(self, status: int, body: Json, headers: Headers = ()) -> None:
        await self.respond(status, [(b"content-type", b"application/json"), *headers], dumps(body))


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise Rejected(413, f"The request body is larger than the limit of {MAX_BODY >> 20} MB.")


def _decompressed(raw: bytes, encoding: str) -> bytes:
    try:
        if encoding == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(raw), read_across_frames=True)
            plain = reader.read(MAX_BODY + 1)
        elif encoding in ("gzip", "x-gzip", "deflate"):
            plain = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(raw, MAX_BODY + 1)
        else:
            raise Rejected(415, "The request's Content-Encoding is not supported; use gzip, deflate, zstd or none.")
    except (zlib.error, zstandard.ZstdError) as error:
        raise Rejected(400, f"The request body is not valid {encoding}: {error}") from None
    _check_size(len(plain))
    return plain
