"""The pages that show memory: the wikis, the search among facts, the history and the queue."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast, get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route

from tierwise.archive.browse import EVERYONE, NotFound
from tierwise.engine.parts import Parts
from tierwise.memory.admin import MemoryAdmin, as_stored
from tierwise.memory.store import FactStore
from tierwise.server.inspector.pages import Page, Pages
from tierwise.server.inspector.paging import choice, items_needed, number, paged, query_text, whose
from tierwise_core.memory import wiki
from tierwise_core.memory.facts import Audience, Fact, Owner, Refused, believed, in_order

_OWNER = "tenant, audience, end_user, project"
_WAITING = "FROM facts WHERE state = 'pending' AND retired IS NULL"
_OWNERS = f"""
    SELECT {_OWNER}, COUNT(CASE WHEN state = 'active' AND retired IS NULL THEN 1 END), MAX(recorded)
    FROM facts GROUP BY {_OWNER} ORDER BY MAX(recorded) DESC, {_OWNER} LIMIT ?
"""
_EDITS = "SELECT DISTINCT edit FROM facts ORDER BY 1 DESC LIMIT ?"
_QUEUE = f"SELECT number, {_OWNER} {_WAITING} ORDER BY number LIMIT ?"
_SEARCHED = f"SELECT number, {_OWNER}, subject, attribute, value, quote FROM facts WHERE retired IS NULL"
_VERBS = ("approve", "reject", "retire", "correct", "repeat", "undo")


class _Late(NamedTuple):
    """A form that changed nothing, since it came twice or after someone else's."""

    verb: str
    number: int  # of its fact or its edit
    versions: list[Fact]  # the latest of its facts, the last edited first
    outcome: str = ""  # what has become of its fact


class Memory:
    def __init__(self, parts: Parts) -> None:
        self._settings = parts.settings
        self._store = FactStore(parts.database)
        self._clock = parts.clock

    def routes(self, pages: Pages) -> list[Route]:
        return [
            pages.route("/memory", self.owners),
            pages.route("/memory/wiki", self.wiki),
            pages.route("/memory/history", self.history),
            pages.route("/memory/queue", self.queue),
            pages.route("/memory/facts", self.search),
            pages.route("/memory/facts/{fact}", self.fact),
        ]

    def owners(self, request: Request) -> Page:
        """Lists everyone who has a wiki, the latest edited first."""
        rows = self._rows(_OWNERS, items_needed(request))
        owners = []
        for *owner, fact_count, last_edited in rows:
            owners.append((Owner(*owner), fact_count, last_edited))
        return self.page(request, "owners.html", page=paged(request, owners))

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
        return self.page(request, "wiki.html", owner=owner, page=page, subjects=subjects)

    def history(self, request: Request) -> Page:
        rows = self._rows(_EDITS, items_needed(request))
        page = paged(request, rows)
        edits = [self.versions(edit, "edit") for (edit,) in page.items]
        return self.page(request, "history.html", page=page, edits=edits)

    def queue(self, request: Request) -> Page:
        """Shows the facts that wait for sign-off, oldest first, each with the values that stand in its place."""
        rows = self._rows(_QUEUE, items_needed(request))
        page = paged(request, rows)
        facts = self._facts_of(list({Owner(*owner) for _, *owner in page.items}))
        waiting = _in_order_of(page.items, facts)
        now = self._clock()
        current = defaultdict(list)
        for fact in facts:
            if fact.is_true(now):
                current[fact.owner, fact.key].append(fact)
        rivals = {fact.number: current[fact.owner, fact.key] for fact in waiting}
        return self.page(request, "queue.html", page=page, facts=waiting, rivals=rivals)

    def fact(self, request: Request) -> Page:
        versions = self.versions(number(request, "fact"))
        fact = versions[-1]
        values = _values(fact, self._facts_of([fact.owner]))
        return self.page(request, "fact.html", fact=fact, versions=versions, values=values)

    def search(self, request: Request) -> Page:
        """Lists the facts that hold all of `?words=`, in any state, newest first."""
        words = _caseless(request.query_params.get("words", "")).split()
        is_theirs, names = whose(request, self._store.database).where()
        hits = []
        for row in self._rows(f"{_SEARCHED} AND {is_theirs} ORDER BY number DESC", *names):
            fact_number, _, _, *texts = row
            text = _caseless(" ".join(texts))
            if all(word in text or word == f"f{fact_number}" for word in words):
                hits.append(row[:5])

        page = paged(request, hits)
        facts = self._facts_of(list({Owner(*owner) for _, *owner in page.items}))
        shown = _in_order_of(page.items, facts)
        return self.page(request, "found_facts.html", page=page, facts=shown, found=len(hits))

    def admin(self) -> MemoryAdmin:
        return MemoryAdmin(self._settings, self._store.database, EVERYONE, self._clock)

    def latest(self, fact_number: int) -> Fact | None:
        versions = self._versions_if_any(fact_number)
        return versions[-1] if versions else None

    def page(self, request: Request, template: str, **values: object) -> Page:
        """Adds what every memory page shows: the length of the queue, and what came of the last form."""
        query = request.query_params
        [(waiting,)] = self._rows(f"SELECT COUNT(*) {_WAITING}")
        return Page(
            template,
            waiting=waiting,
            done=self._versions_if_any(number(request, "done"), "edit") if "done" in query else [],
            late=self._late(choice(request, "late", _VERBS), number(request, "of")) if "late" in query else None,
            is_on=self._settings.memory,
            now=self._clock(),
            **values,
        )

    def _late(self, verb: str, target: int) -> _Late:
        if verb == "undo":
            latest = filter(None, (self.latest(fact.number) for fact in self._versions_if_any(target, "edit")))
            return _Late(verb, target, sorted(latest, key=lambda fact: -fact.edit))
        fact = self.latest(target)
        if fact is None:
            return _Late(verb, target, [])
        return _Late(verb, target, [fact], _outcome(fact, self._versions_if_any(fact.edit, "edit")))

    def _facts_of(self, owners: Sequence[Owner]) -> list[Fact]:
        return believed(self._store.versions(owners))

    def versions(self, target: int, column: str = "number") -> list[Fact]:
        """Returns the versions of a fact or, with the column `edit`, those that an edit recorded."""
        try:
            return self._store.history(target, column)
        except Refused as error:
            raise NotFound(str(error)) from None

    def _versions_if_any(self, target: int, column: str = "number") -> list[Fact]:
        try:
            return self._store.history(target, column)
        except Refused:
            return []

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


def _caseless(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _in_order_of(rows: Iterable[Sequence[Any]], facts: Iterable[Fact]) -> list[Fact]:
    """Returns the fact whose number starts each row, unless it has been deleted since."""
    by_number = {fact.number: fact for fact in facts}
    return [by_number[row[0]] for row in rows if row[0] in by_number]


def _outcome(fact: Fact, its_edit: Sequence[Fact]) -> str:
    """Says what has become of a fact. An approved one is retired if it only repeats another, or reports its end."""
    if fact.state == "pending":
        return "put back in the queue"
    if fact.state == "active" or fact.merged_into or fact.why.startswith("approved"):
        return "approved"
    if any(other.corrects == fact.number and other.state == "active" for other in its_edit):
        return "corrected"
    return fact.state


def _values(fact: Fact, facts: Sequence[Fact]) -> list[Fact]:
    """Returns every value that a fact's attribute has had for its owner, newest first."""
    key = fact.key
    alike = []
    for other in facts:
        if other.owner == fact.owner and other.key == key:
            alike.append(other)
    return sorted(alike, key=in_order, reverse=True)
