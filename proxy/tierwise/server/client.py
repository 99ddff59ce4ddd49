"""The client's side of one HTTP request, over plain ASGI."""

import asyncio
import contextlib
import gzip
import io
import re
import time
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator
from urllib.parse import parse_qsl, unquote

import zstandard
from starlette.types import Receive, Scope, Send

from tierwise.common.errors import Rejected
from tierwise.common.identity import VERTEX_PREFIX
from tierwise.common.scope import with_aws_caller, with_query_key
from tierwise.upstream.sigv4.signer import Signer
from tierwise_core.common.exact_json import Json, dumps

MAX_BODY = 256 * 1024 * 1024

Headers = Iterable[tuple[bytes, bytes]]
_NAMED_IN_PATH = re.compile(r"/(user|project)/([^/]+)(?=/)")
_NAMES_A_SECRET = re.compile("auth|key|token|secret|cookie|signature|credential|password|^sig$|^code$", re.IGNORECASE)
_WORD = re.compile(r"[^\s,;]{8,}")
_GZIP_START = b"\x1f\x8b"  # clients mix up the names of gzip and deflate


class ClientLeft(Exception):
    """The client closed its connection before the response ended."""


class Client:
    """One request as it arrived, and the way to answer it."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self.method: str = scope["method"]
        self.query = _text(scope["query_string"])
        self.header_list = _header_texts(scope["headers"])
        self.headers = dict(self.header_list)
        self.whole_path, _, _ = _text(scope["raw_path"]).partition("?")
        self.named, self.path = _split_names(self.whole_path)
        self.signer: Signer | None = None  # set once its AWS signature has been checked
        self._body: bytes | None = None
        self.arrived = time.perf_counter()
        self.last_write = self.arrived
        self.status: int | None = None  # set once the response has started
        self.finished = False

    @property
    def started(self) -> bool:
        return self.status is not None

    @property
    def identifying(self) -> dict[str, str]:
        """The headers, and with them whatever else tells who the caller is."""
        if self.signer:
            return with_aws_caller(self.headers, self.signer.key.access_key, self.signer.key.profile)
        return with_query_key(self.headers, self.query)

    def secrets(self) -> Iterator[str]:
        """Yields whatever in its headers and its query may be a credential, a gateway's too."""
        for name, value in [*self.header_list, *parse_qsl(self.query)]:
            if _NAMES_A_SECRET.search(name):
                yield from (value, value.rpartition(" ")[2], *_WORD.findall(value))

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yields the request's body as it arrives."""
        more = True
        while more:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientLeft
            more = message.get("more_body", False)
            yield message.get("body", b"")

    async def read(self) -> bytes:
        """Returns the whole body, and rejects it as soon as it is known to be too large."""
        if self._body is None:
            self._body = await self._read()
        return self._body

    async def _read(self) -> bytes:
        declared = self.headers.get("content-length", "")
        if declared.isdigit():
            _check_size(int(declared))
        body = io.BytesIO()  # it hands its bytes over without a copy, where joining chunks would take twice the room
        async for chunk in self.chunks():
            _check_size(body.tell() + len(chunk))
            body.write(chunk)
        self.arrived = time.perf_counter()
        return body.getvalue()

    async def decoded(self, raw: bytes) -> bytes:
        """Undoes the body's Content-Encoding."""
        declared = self.headers.get("content-encoding", "")
        encoding = declared.strip().lower()
        if encoding in ("identity", ""):
            return raw
        return await asyncio.to_thread(_decompressed, raw, encoding)

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Cancels the work inside if the client leaves, and raises ClientLeft."""
        task = asyncio.current_task()
        assert task is not None
        watcher = asyncio.create_task(self._cancel_on_leaving(task))
        try:
            yield
        except asyncio.CancelledError:
            has_left = watcher.done() and watcher.result()
            # If something else has cancelled the task too, such as a shutdown, that must go on.
            if has_left and not task.uncancel():
                raise ClientLeft from None
            raise
        finally:
            watcher.cancel()

    async def start(self, status: int, headers: Headers) -> None:
        self.status = status
        message = {
            "type": "http.response.start",
            "status": status,
            "headers": list(headers),
        }
        await self._send(message)

    async def write(self, chunk: bytes, last: bool = False) -> None:
        if not chunk and not last:
            return
        self.finished = last
        self.last_write = time.perf_counter()
        message = {
            "type": "http.response.body",
            "body": chunk,
            "more_body": not last,
        }
        await self._send(message)

    async def respond(self, status: int, headers: Headers, body: bytes) -> None:
        length = (b"content-length", b"%d" % len(body))
        await self.start(status, [*headers, length])
        await self.write(body, last=True)

    async def respond_json(self, status: int, body: Json, headers: Headers = ()) -> None:
        content_type = (b"content-type", b"application/json")
        await self.respond(status, [content_type, *headers], dumps(body))

    async def _cancel_on_leaving(self, task: asyncio.Task[object]) -> bool:
        """Waits for the client to leave, and tells whether that cancelled the task."""
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                break
        if self.finished:
            return False
        return task.cancel()


def _text(raw: bytes) -> str:
    return raw.decode("latin-1")


def _header_texts(headers: Headers) -> list[tuple[str, str]]:
    return [(_text(name), _text(value)) for name, value in headers]


def _split_names(path: str) -> tuple[dict[str, str], str]:
    """Returns the end user and the project that the base URL names, and the rest of the path."""
    named = {}
    while found := _NAMED_IN_PATH.match(path):
        kind, name = found.groups()
        named[kind] = unquote(name)
        path = path[found.end() :]
    return named, path.removeprefix(VERTEX_PREFIX) or path


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise Rejected(413, f"The request body is larger than the limit of {MAX_BODY >> 20} MB.")


def _decompressed(raw: bytes, encoding: str) -> bytes:
    """Decompresses a body, but stops just past the limit, since a small one can hold gigabytes."""
    try:
        if encoding == "zstd":
            zstd = zstandard.ZstdDecompressor()
            reader = zstd.stream_reader(io.BytesIO(raw), read_across_frames=True)
            plain = reader.read(MAX_BODY + 1)
        elif encoding not in ("gzip", "x-gzip", "deflate"):
            raise Rejected(415, "The request's Content-Encoding is not supported; use gzip, deflate, zstd or none.")
        elif raw.startswith(_GZIP_START):
            plain = gzip.GzipFile(fileobj=io.BytesIO(raw)).read(MAX_BODY + 1)
        else:
            plain = zlib.decompressobj().decompress(raw, MAX_BODY + 1)
    except (zlib.error, zstandard.ZstdError, gzip.BadGzipFile, EOFError) as error:
        raise Rejected(400, f"The request body is not valid {encoding}: {error}") from None
    _check_size(len(plain))
    return plain
