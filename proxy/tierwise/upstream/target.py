"""What the pipeline knows of a provider, however it is reached."""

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
        """The next bytes, or none at the end."""

    async def read(self) -> bytes:
        chunks = []
        while chunk := await self.chunk():
            chunks.append(chunk)
        return b"".join(chunks)

    def close(self) -> None:
        """Cancels the call, if it is unfinished."""


class Target(Protocol):
    name: str  # stable, and safe to show
    translates: bool  # it reads the body, so that must come without a content encoding

    async def post(self, path: str, query: str, headers: HeaderList, body: bytes) -> Answer:
        """Takes the path and headers as a client would send them. Raises UpstreamError if no answer comes."""
