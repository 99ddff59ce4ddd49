"""The totals of what this process has served, for `tierwise run`. Other processes may write to the same archive."""

import math
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tierwise.archive.reports import totals
from tierwise.archive.reports.totals import Period
from tierwise.engine.parts import Parts
from tierwise.server.admin.refusals import problem
from tierwise.server.report.served import Served


def figures(parts: Parts, served: Served, request: Request) -> Response:
    """Adds up the requests from `?since=` on. With no `since` it gives only the time, to ask with later."""
    now = parts.clock()
    if "since" not in request.query_params:
        return JSONResponse({"now": now})
    try:
        since = float(request.query_params["since"])
    except ValueError:
        since = math.nan
    if not math.isfinite(since):
        return problem(400, "since must be a time in seconds since the epoch")
    since = max(since, served.began)  # a conversation may have been resumed
    rows = totals.of_keys(parts.database, "conversation", served.since(since), Period(since))
    return JSONResponse({"now": now, "totals": _named(totals.combined(list(rows.values())))})


def _named(figures: Any) -> Any:
    """Turns nested named tuples into objects, since JSON would write them as lists."""
    if hasattr(figures, "_asdict"):
        return {name: _named(figure) for name, figure in figures._asdict().items()}
    return figures
