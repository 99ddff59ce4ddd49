"""What the rest of the proxy knows of a provider, however it is reached."""

from collections.abc import Sequence
from typing import Protocol

HeaderList = Sequence[tuple[str, str]]


class Answer(Protocol):
    """A provider's response, whose body is yet to be read."""

    status: int
    headers: list[tuple[bytes, bytes]]
    is_stream: bool
    is_json: bool

    async def chunk(self) -> bytes:
        """Returns the next bytes, or none at the end."""

    async def read(self) -> bytes:
        """Returns all the rest of the body."""
        chunks = []
        while chunk := await self.chunk():
            chunks.append(chunk)
        return b"".join(chunks)

    def close(self) -> None:
        """Cancels the call, if it is unfinished."""


class Target(Protocol):
    """An upstream, with the way to reach it."""

    name: str  # stable, and safe to show
    holds_key: bool  # it is called with our credentials, and not the client's
    translates: bool  # it reads the body, so that must come without a content encoding

    async def post(self, path: str, query: str, headers: HeaderList, body: bytes) -> Answer:
        """Sends a request, with its path and headers as a client has them. Raises UpstreamError if no answer comes."""
