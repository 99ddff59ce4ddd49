"""Moving bytes from a provider to a client."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from tierwise.server.client import Client
from tierwise.upstream import urls
from tierwise.upstream.http import Http, UpstreamError
from tierwise.upstream.target import Answer
from tierwise_core.apis.replies import Stream
from tierwise_core.common.sse import Event, EventReader

_LINGER_SECONDS = 0.05
KEEP_ALIVE_SECONDS = 10.0


async def relay_events(answer: Answer, stream: Stream, client: Client, on_bytes: Callable[[], None]) -> bytes:
    """Relays one round up to its closing events, and returns the bytes that followed them or were no whole event."""
    reader, trailing = EventReader(), b""
    while not stream.ended and (chunk := await answer.chunk()):
        on_bytes()
        events = reader.feed(chunk)
        shown = [stream.feed(event) for event in events if not stream.ended]
        trailing = b"".join(event.raw for event in events[len(shown) :])  # such as [DONE] after an error
        await client.write(b"".join(shown))
    if stream.ended:
        trailing += reader.rest()
        # Only a connection that was read to its end can be used again.
        with contextlib.suppress(TimeoutError, UpstreamError):
            async with asyncio.timeout(_LINGER_SECONDS):
                trailing += await answer.read()
        return trailing
    last = Event(reader.rest())
    if last.json() is None and last.data.strip() != b"[DONE]":
        return last.raw
    # Some servers leave out the last blank line, and an event of ours must not run into theirs.
    await client.write(stream.feed(last if stream.verbatim else Event(last.raw.rstrip() + b"\n\n")))
    return b""


async def keep_alive(stream: Stream, client: Client) -> None:
    """While we hold a call back or run a hidden round, the client hears nothing, and would give up."""
    while True:
        await asyncio.sleep(KEEP_ALIVE_SECONDS / 2)
        if not client.finished and time.perf_counter() - client.last_write >= KEEP_ALIVE_SECONDS:
            await client.write(stream.keep_alive())


async def pass_through(http: Http, base: str, client: Client) -> None:
    """Any route that is not a request to a model."""
    has_body = "transfer-encoding" in client.headers or client.headers.get("content-length", "0") != "0"
    url = urls.address(base, client.path, client.query)
    answer = await http.relay(client.method, url, client.header_list, client.chunks() if has_body else None)
    try:
        with client.watched():
            await client.start(answer.status, answer.headers)
            while chunk := await answer.chunk():
                await client.write(chunk)
            await client.write(b"", last=True)
    finally:
        answer.close()
