"""The pages about memory, and the operator's three edits: approve, reject and undo."""

from collections.abc import Callable, Sequence
from typing import Any, cast, get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route

from tierwise.archive.browse import NotFound
from tierwise.memory.admin import as_stored
from tierwise.memory.store import FactStore
from tierwise.server.inspector.paging import items_needed, number, paged, query_text
from tierwise.server.inspector.serving import Page, Pages
from tierwise_core.memory import wiki
from tierwise_core.memory.facts import Audience, Fact, Owner, Refused, believed, in_order
from tierwise_core.memory.ledger import Ledger

_OWNER = "tenant, audience, end_user, project"
_WAITING = "FROM facts WHERE state = 'pending' AND retired IS NULL"
_OWNERS = f"""
    SELECT {_OWNER}, COUNT(CASE WHEN state = 'active' AND retired IS NULL THEN 1 END), MAX(recorded)
    FROM facts GROUP BY {_OWNER} ORDER BY MAX(recorded) DESC, {_OWNER} LIMIT ?
"""
_EDITS = "SELECT DISTINCT edit FROM facts ORDER BY 1 DESC LIMIT ?"
_QUEUE = f"SELECT number, {_OWNER} {_WAITING} ORDER BY number LIMIT ?"

_Change = Callable[[Ledger, int], object]  # takes the number of a fact or of an edit


class Memory:
    def __init__(self, store: FactStore, clock: Callable[[], float], is_on: bool) -> None:
        self._store = store
        self._clock = clock
        self._is_on = is_on

    def routes(self, pages: Pages) -> list[Route]:
        return [
            pages.route("/memory", self.owners),
            pages.route("/memory/wiki", self.wiki),
            pages.route("/memory/history", self.history),
            pages.route("/memory/queue", self.queue),
            pages.route("/memory/facts/{fact}", self.fact),
            pages.route("/memory/facts/{fact}/approve", self.approve, "POST"),
            pages.route("/memory/facts/{fact}/reject", self.reject, "POST"),
            pages.route("/memory/edits/{edit}/undo", self.undo, "POST"),
        ]

    def owners(self, request: Request) -> Page:
        """Lists everyone who has a wiki, the latest edited first."""
        rows = self._rows(_OWNERS, items_needed(request))
        owners = []
        for *owner, fact_count, last_edited in rows:
            owners.append((Owner(*owner), fact_count, last_edited))
        return self._page(request, "owners.html", page=paged(request, owners))

    def wiki(self, request: Request) -> Page:
        """Shows one owner's wiki, or only its page about `?subject=`."""
        owner = as_stored(self._store.database, _owner(request))
        subjects = wiki.pages(self._facts_of([owner]), self._clock())
        subject = request.query_params.get("subject")
        if not subject:
            shown = list(subjects.values())
        elif subject in subjects:
            shown = [subjects[subject]]
        else:
            raise NotFound(f"this wiki has no page about {subject[:80]!r}")
        page = paged(request, shown)
        return self._page(request, "wiki.html", owner=owner, page=page, subjects=subjects)

    def history(self, request: Request) -> Page:
        rows = self._rows(_EDITS, items_needed(request))
        page = paged(request, rows)
        edits = [self._versions(edit, "edit") for (edit,) in page.items]
        return self._page(request, "history.html", page=page, edits=edits)

    def queue(self, request: Request) -> Page:
        """Shows the facts that wait for sign-off, oldest first, each with the values that stand in its place."""
        rows = self._rows(_QUEUE, items_needed(request))
        page = paged(request, rows)
        numbers = set()
        owners = set()
        for fact_number, *owner in page.items:
            numbers.add(fact_number)
            owners.add(Owner(*owner))

        facts = self._facts_of(list(owners))
        waiting = [fact for fact in facts if fact.number in numbers]
        waiting.sort(key=lambda fact: fact.number)
        now = self._clock()
        rivals = {}
        for fact in waiting:
            values = _values(fact, facts)
            rivals[fact.number] = [value for value in values if value.is_true(now)]
        return self._page(request, "queue.html", page=page, facts=waiting, rivals=rivals)

    def fact(self, request: Request) -> Page:
        versions = self._versions(number(request, "fact"))
        fact = versions[-1]
        values = _values(fact, self._facts_of([fact.owner]))
        return self._page(request, "fact.html", fact=fact, versions=versions, values=values)

    def approve(self, request: Request) -> str:
        return self._judge(request, Ledger.approve)

    def reject(self, request: Request) -> str:
        return self._judge(request, Ledger.reject)

    def undo(self, request: Request) -> str:
        undone = number(request, "edit")
        edit = self._edit(undone, "edit", Ledger.undo)
        return f"/memory/history?done={edit}"

    def _judge(self, request: Request, verdict: _Change) -> str:
        judged = number(request, "fact")
        edit = self._edit(judged, "number", verdict)
        return f"/memory/queue?done={edit}"

    def _edit(self, target: int, column: str, change: _Change) -> int:
        """Applies a change to a fact or an edit, and returns the new edit's number."""
        versions = self._versions(target, column)
        owners = self._store.around(versions)
        with self._store.editing(owners, self._clock()) as ledger:
            change(ledger, target)
        return max(fact.edit for fact in ledger.changed.values())

    def _page(self, request: Request, template: str, **values: object) -> Page:
        """Adds what every memory page shows: the length of the queue, and the edit that was just made."""
        done = []
        if "done" in request.query_params:
            done = self._versions(number(request, "done"), "edit")
        [(waiting,)] = self._rows(f"SELECT COUNT(*) {_WAITING}")
        return Page(
            template,
            waiting=waiting,
            done=done,
            is_on=self._is_on,
            now=self._clock(),
            **values,
        )

    def _facts_of(self, owners: Sequence[Owner]) -> list[Fact]:
        return believed(self._store.versions(owners))

    def _versions(self, target: int, column: str = "number") -> list[Fact]:
        """Returns the versions of a fact or, with the column `edit`, those that an edit recorded."""
        try:
            return self._store.history(target, column)
        except Refused as error:
            raise NotFound(str(error)) from None

    def _rows(self, sql: str, *values: object) -> list[Any]:
        with self._store.database.read() as db:
            return list(db.execute(sql, values).fetchall())


def _owner(request: Request) -> Owner:
    audience = query_text(request, "audience")
    if audience not in get_args(Audience):
        raise HTTPException(400, "audience must be user, project or tenant")
    return Owner(
        tenant=query_text(request, "tenant"),
        audience=cast(Audience, audience),
        user=query_text(request, "user"),
        project=query_text(request, "project"),
    )


def _values(fact: Fact, facts: Sequence[Fact]) -> list[Fact]:
    """Returns every value that a fact's attribute has had for its owner, newest first."""
    key = fact.key
    alike = []
    for other in facts:
        if other.owner == fact.owner and other.key == key:
            alike.append(other)
    return sorted(alike, key=in_order, reverse=True)
