"""The pages about memory, and the operator's three edits: approve, reject and undo."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route

from tierwise.archive.browse import NotFound
from tierwise.memory.store import FactStore
from tierwise.server.inspector.paging import needed, number, paged
from tierwise.server.inspector.serving import Page, Pages
from tierwise_core.memory import wiki
from tierwise_core.memory.facts import Audience, Fact, Owner, Refused, believed, in_order
from tierwise_core.memory.ledger import Ledger

_OWNER = "tenant, audience, end_user, project"
_WAITING = "FROM facts WHERE state = 'pending' AND retired IS NULL"


class Memory:
    def __init__(self, store: FactStore, clock: Callable[[], float], is_on: bool) -> None:
        self._store, self._clock, self._is_on = store, clock, is_on

    def routes(self, pages: Pages) -> list[Route]:
        return [
            pages.route("/memory", self.owners),
            pages.route("/memory/wiki", self.wiki),
            pages.route("/memory/history", self.history),
            pages.route("/memory/queue", self.queue),
            pages.route("/memory/facts/{fact}", self.fact),
            pages.route("/memory/facts/{fact}/approve", lambda request: self._judge(request, Ledger.approve), "POST"),
            pages.route("/memory/facts/{fact}/reject", lambda request: self._judge(request, Ledger.reject), "POST"),
            pages.route("/memory/edits/{edit}/undo", self.undo, "POST"),
        ]

    def owners(self, request: Request) -> Page:
        rows = self._rows(
            f"SELECT {_OWNER}, COUNT(CASE WHEN state = 'active' AND retired IS NULL THEN 1 END), MAX(recorded)"
            f" FROM facts GROUP BY {_OWNER} ORDER BY MAX(recorded) DESC, {_OWNER} LIMIT ?",
            [needed(request)],
        )
        return self._page(request, "owners.html", page=paged(request, ((Owner(*row[:4]), *row[4:]) for row in rows)))

    def wiki(self, request: Request) -> Page:
        named: Any = [request.query_params.get(name, "").replace("\0", "") for name in Owner._fields]
        if (owner := Owner(*named)).audience not in get_args(Audience):
            raise HTTPException(400, "audience must be user, project or tenant")
        subjects = wiki.pages(believed(self._store.versions([owner])), self._clock())
        if (subject := request.query_params.get("subject")) and subject not in subjects:
            raise NotFound(f"this wiki has no page about {subject[:80]!r}")
        page = paged(request, [subjects[subject]] if subject else subjects.values())
        return self._page(request, "wiki.html", owner=owner, page=page, subjects=subjects)

    def history(self, request: Request) -> Page:
        page = paged(request, self._rows("SELECT DISTINCT edit FROM facts ORDER BY 1 DESC LIMIT ?", [needed(request)]))
        edits = [self._versions(edit, "edit") for (edit,) in page.items]
        return self._page(request, "history.html", page=page, edits=edits)

    def queue(self, request: Request) -> Page:
        """Oldest first, each with the values that stand in its place."""
        rows = self._rows(f"SELECT number, {_OWNER} {_WAITING} ORDER BY number LIMIT ?", [needed(request)])
        page, now = paged(request, rows), self._clock()
        standing = believed(self._store.versions(list({Owner(*row[1:]) for row in page.items})))
        numbers = {row[0] for row in page.items}
        waiting = sorted((fact for fact in standing if fact.number in numbers), key=lambda fact: fact.number)
        rivals = {fact.number: [each for each in _alike(fact, standing) if each.is_true(now)] for fact in waiting}
        return self._page(request, "queue.html", page=page, facts=waiting, rivals=rivals)

    def fact(self, request: Request) -> Page:
        versions = self._versions(number(request, "fact"))
        fact = versions[-1]
        values = _alike(fact, believed(self._store.versions([fact.owner])))
        return self._page(request, "fact.html", fact=fact, versions=versions, values=values)

    def undo(self, request: Request) -> str:
        return f"/memory/history?done={self._edit(number(request, 'edit'), 'edit', Ledger.undo)}"

    def _judge(self, request: Request, verdict: Callable[[Ledger, int], object]) -> str:
        return f"/memory/queue?done={self._edit(number(request, 'fact'), 'number', verdict)}"

    def _edit(self, target: int, column: str, change: Callable[[Ledger, int], object]) -> int:
        """Returns the new edit's number."""
        with self._store.editing(self._store.around(self._versions(target, column)), self._clock()) as ledger:
            change(ledger, target)
        return max(fact.edit for fact in ledger.changed.values())

    def _page(self, request: Request, template: str, **values: object) -> Page:
        done = self._versions(number(request, "done"), "edit") if "done" in request.query_params else []
        [(waiting,)] = self._rows(f"SELECT COUNT(*) {_WAITING}")
        return Page(template, values | {"waiting": waiting, "done": done, "is_on": self._is_on, "now": self._clock()})

    def _versions(self, target: int, column: str = "number") -> list[Fact]:
        try:
            return self._store.history(target, column)
        except Refused as error:
            raise NotFound(str(error)) from None

    def _rows(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        with self._store.database.read() as db:
            return list(db.execute(sql, values).fetchall())


def _alike(fact: Fact, others: Sequence[Fact]) -> list[Fact]:
    """Every value of its attribute, newest first."""
    key = fact.key
    return sorted((each for each in others if each.owner == fact.owner and each.key == key), key=in_order, reverse=True)
