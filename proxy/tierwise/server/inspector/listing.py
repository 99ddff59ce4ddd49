"""The list of conversations with the totals of a period, and what a holdout has measured in it."""

from collections.abc import Callable
from typing import get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route

from tierwise.archive.browse import NotFound
from tierwise.archive.databases.database import Database
from tierwise.archive.reports import holdout, holdout_units, holdout_wording, listing, totals
from tierwise.archive.reports.listing import Grouping, Order, Wanted
from tierwise.archive.reports.periods import period_since
from tierwise.archive.reports.totals import Period
from tierwise.server.inspector import paging
from tierwise.server.inspector.pages import Page, Pages

_USUAL_PERIOD = "7d"  # as in `tierwise stats`


class Listing:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock

    def routes(self, pages: Pages) -> list[Route]:
        return [
            pages.route("/", self.conversations),
            pages.route("/sessions/{key}", self.session),
            pages.route("/holdout", self.holdout),
        ]

    def conversations(self, request: Request) -> Page:
        since = self._since(request)
        wanted = self._wanted(request, since)
        by = paging.choice(request, "by", ("session", *get_args(Grouping)))
        database = self._database
        rows = listing.sessions(database, wanted) if by == "session" else listing.groups(database, wanted, by)
        page = paging.page_of(request, rows)
        [total] = totals.totals(database, wanted.period, wanted.whose)
        has_holdout = holdout_units.has_any(database, wanted.period, wanted.whose)
        return Page(
            "conversations.html", since=since, wanted=wanted, by=by, page=page, totals=total, has_holdout=has_holdout
        )

    def session(self, request: Request) -> Page:
        since = paging.query_text(request, "since") or "all"
        wanted = self._wanted(request, since)
        key = request.path_params["key"]
        session = listing.session(self._database, wanted, key.replace("\0", ""))
        if not session.members:
            raise NotFound(f"no session with the id {key[:40]!r} has a request in this period")
        page = paging.paged(request, session.members)
        return Page("session.html", since=since, wanted=wanted, session=session, page=page)

    def holdout(self, request: Request) -> Page:
        """Shows the comparison. It has a page of its own, since it reads every request of the period once more."""
        since = self._since(request)
        wanted = self._wanted(request, since)
        found = holdout.compare(self._database, wanted.period, wanted.whose)
        return Page("holdout.html", since=since, wanted=wanted, found=found, verdicts=holdout_wording)

    def _since(self, request: Request) -> str:
        """Returns the period that is asked for, or else the usual one, or all time if nothing happened in that."""
        if given := paging.query_text(request, "since"):
            return given
        is_in_use = listing.has_any(self._database, self._period(_USUAL_PERIOD), paging.whose(request, self._database))
        return _USUAL_PERIOD if is_in_use else "all"

    def _wanted(self, request: Request, since: str) -> Wanted:
        order = paging.choice(request, "sort", get_args(Order))
        return Wanted(self._period(since), paging.whose(request, self._database), order, *paging.window(request))

    def _period(self, since: str) -> Period:
        try:
            return period_since(since[:40], self._clock())
        except ValueError as error:
            raise HTTPException(400, f"since: {error}") from None
