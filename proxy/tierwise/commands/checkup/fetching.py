"""One GET request, for the checks that ask a server what it is."""

import asyncio
import contextlib
from typing import NamedTuple

from yarl import URL

from tierwise.upstream import urls
from tierwise.upstream.http import Http
from tierwise.upstream.target import HeaderList
from tierwise_core.apis import DEFAULT_API
from tierwise_core.apis.api import Api

_ENOUGH_BYTES = 65536


class Page(NamedTuple):
    status: int
    body: bytes  # only its start


def get(base: str, path: str, headers: HeaderList = (), timeout: float = 10, api: Api = DEFAULT_API) -> Page:
    """Fetches the start of a page. Raises UpstreamError or TimeoutError if none comes."""
    url = urls.address(base, path, "", api)
    return asyncio.run(_get(url, headers, timeout))


async def _get(url: URL, headers: HeaderList, timeout: float) -> Page:
    http = Http(timeout)
    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(timeout):
        stack.push_async_callback(http.close)
        answer = await http.relay("GET", url, headers, None)
        stack.callback(answer.close)
        body = b""
        while len(body) < _ENOUGH_BYTES and (chunk := await answer.chunk()):
            body += chunk
        return Page(answer.status, body)
