"""Reads the body of a request to one of our own routes, which is always small."""

from starlette.exceptions import HTTPException
from starlette.requests import Request


async def read_body(request: Request, most_bytes: int) -> bytes:
    """Raises HTTPException as soon as the body is known to be too large."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise HTTPException(413, f"The body is larger than {most_bytes // 1000} kB.")
    return body
