"""Everything under /_tierwise/, behind one guard."""

from functools import partial

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from tierwise.archive.browse import NotFound
from tierwise.archive.databases.database import StoreError
from tierwise.common import identity
from tierwise.engine.parts import Parts
from tierwise.server.admin import commands, served, today
from tierwise.server.admin.access import guarded
from tierwise.server.admin.refusals import problem
from tierwise.server.inspector import routes as inspector
from tierwise.server.report.served import Served

PREFIX = "/_tierwise"


def site(parts: Parts, conversations: Served, private: bool) -> ASGIApp:
    def identify(_: Request) -> Response:
        return JSONResponse(identity.describe(parts.settings) | {"private": private})

    def explain(_: Request, error: Exception) -> Response:
        return problem(404 if isinstance(error, NotFound) else 503, str(error))

    routes = [
        Route(identity.PATH.removeprefix(PREFIX), identify),
        Route(identity.TODAY_PATH.removeprefix(PREFIX), partial(today.figures, parts)),
        Route(identity.SERVED_PATH.removeprefix(PREFIX), partial(served.figures, parts, conversations)),
        *commands.routes(parts),
        *inspector.routes(parts, PREFIX),
    ]
    app = Starlette(routes=routes, exception_handlers={StoreError: explain})
    return guarded(app, parts.settings)
