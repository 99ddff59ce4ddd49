"""What every page shares: its thread, its template, its headers and its errors."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from urllib.parse import parse_qsl

import jinja2
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from tierwise.archive.browse import NotFound
from tierwise.archive.databases.database import StoreError
from tierwise.archive.text import plain
from tierwise.common import amounts
from tierwise.server.inspector import formats
from tierwise.server.inspector.paging import PAGE_SIZE
from tierwise.server.small_bodies import read_body
from tierwise_core.memory.facts import Refused

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",  # under no-referrer, our own forms would come with the origin "null"
    "cache-control": "no-store",  # what is erased must not live on in a browser's cache
}
_ASSETS = {"style.css": "text/css", "icon.svg": "image/svg+xml"}
_THREADS = 3
_MOST_FORM_BYTES = 64_000


class Page:
    """A template, and the values to fill it with."""

    def __init__(self, template: str, **values: object) -> None:
        self.template = template
        self.values = values
        self.status = 200


Handler = Callable[[Request], Page | str]  # a string is the address to go on to


class Pages:
    """Makes routes of handlers, which may block: each runs in a thread."""

    def __init__(self, prefix: str, keeps_nothing: bool) -> None:
        self._prefix = prefix
        # Its own, so that a long search never takes the thread that a rewrite is waiting for.
        self._threads = ThreadPoolExecutor(_THREADS, "inspector")
        self._templates = jinja2.Environment(
            loader=jinja2.PackageLoader("tierwise.server.inspector"),
            autoescape=True,
            finalize=plain.for_page,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        self._templates.filters |= formats.FILTERS
        self._templates.tests["loss"] = amounts.is_loss
        self._templates.globals |= formats.NAMES | {"root": prefix, "page_size": PAGE_SIZE}
        self._templates.globals["keeps_nothing"] = keeps_nothing

    def route(self, path: str, handler: Handler, method: str = "GET") -> Route:
        async def endpoint(request: Request) -> Response:
            if method == "POST":
                try:
                    request.state.form = await _read_form(request)
                except HTTPException as error:
                    return self._problem(request, error.status_code, error.detail)
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, self._respond, handler, request)

        return Route(path, endpoint, methods=[method])

    def assets(self) -> list[Route]:
        return [_asset(name) for name in _ASSETS]

    def _respond(self, handler: Handler, request: Request) -> Response:
        try:
            page = handler(request)
        except HTTPException as error:
            return self._problem(request, error.status_code, error.detail)
        except Refused as error:
            return self._problem(request, 409, str(error))
        except NotFound as error:
            return self._problem(request, 404, str(error))
        except StoreError as error:
            return self._problem(request, 503, str(error))
        if isinstance(page, str):
            return RedirectResponse(self._prefix + page, 303, _HEADERS)
        return self._rendered(request, page, page.status)

    def _problem(self, request: Request, status: int, message: str) -> Response:
        page = Page("problem.html", status=status, message=message)
        return self._rendered(request, page, status)

    def _rendered(self, request: Request, page: Page, status: int = 200) -> Response:
        template = self._templates.get_template(page.template)
        html = template.render(page.values, query=dict(request.query_params))
        return HTMLResponse(html, status, _HEADERS)


def form_of(request: Request) -> dict[str, str]:
    """Returns the fields that a handler of a POST was sent."""
    return dict(request.state.form)


async def _read_form(request: Request) -> list[tuple[str, str]]:
    body = await read_body(request, _MOST_FORM_BYTES)
    return parse_qsl(body.decode(errors="replace"))


def _asset(name: str) -> Route:
    path = resources.files("tierwise.server.inspector") / "static" / name
    content = path.read_bytes()

    async def endpoint(_: Request) -> Response:
        return Response(content, headers=_HEADERS, media_type=_ASSETS[name])

    return Route(f"/{name}", endpoint)
