"""Moving bytes from a provider to a client."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from tierwise.server.client import Client
from tierwise.upstream.framings.framing import Framing, Reader
from tierwise.upstream.http import UpstreamError
from tierwise.upstream.target import Answer
from tierwise_core.apis.replies import Stream
from tierwise_core.common.sse import Event

_LINGER_SECONDS = 0.05
KEEP_ALIVE_SECONDS = 10.0


class Outlet:
    """The client's stream, in its host's framing."""

    def __init__(self, client: Client, framing: Framing) -> None:
        self.client = client
        self.framing = framing

    async def write(self, events: bytes, last: bool = False) -> None:
        await self.client.write(self.framing.framed(events, last), last)


async def relay_events(
    answer: Answer, reader: Reader, stream: Stream, outlet: Outlet, on_bytes: Callable[[], None]
) -> bytes:
    """Relays one round up to its closing events, and returns the bytes that followed them or were no whole event."""
    trailing = b""
    while not stream.ended:
        chunk = await answer.chunk()
        if not chunk:
            return await _relay_unfinished(Event(reader.rest()), stream, outlet)
        on_bytes()
        shown = []
        for event in reader.feed(chunk):
            if stream.ended:
                trailing += event.raw  # such as [DONE] after an error
            else:
                shown.append(stream.feed(event))
        await outlet.write(b"".join(shown))
    late = reader.feed(await _read_to_end(answer))
    return b"".join([trailing, *(event.raw for event in late), reader.rest()])


async def _relay_unfinished(last: Event, stream: Stream, outlet: Outlet) -> bytes:
    """Relays the last bytes of a stream if they lack only a blank line to be an event, and otherwise returns them."""
    is_done = last.data.strip() == b"[DONE]"
    if last.json() is None and not is_done:
        return last.raw
    if not stream.verbatim:
        # An event of ours must not run into this one.
        last = Event(last.raw.rstrip() + b"\n\n")
    await outlet.write(stream.feed(last))
    return b""


async def _read_to_end(answer: Answer) -> bytes:
    """Waits a moment for the rest of an answer, since only a connection that was read to its end can be used again."""
    with contextlib.suppress(TimeoutError, UpstreamError):
        async with asyncio.timeout(_LINGER_SECONDS):
            return await answer.read()
    return b""


async def keep_alive(stream: Stream, outlet: Outlet) -> None:
    """Breaks each long silence, so that the client does not give up while we hold a call back or run a hidden round."""
    while True:
        await asyncio.sleep(KEEP_ALIVE_SECONDS / 2)
        silence = time.perf_counter() - outlet.client.last_write
        if silence >= KEEP_ALIVE_SECONDS and not outlet.client.finished:
            await outlet.write(stream.keep_alive())
