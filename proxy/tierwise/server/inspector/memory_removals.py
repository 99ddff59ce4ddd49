"""What can't be undone: forgetting a fact, and erasing a user.

Each first shows what will go. Its form carries a hash of that, so that nothing goes which the operator has not seen.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence

from starlette.requests import Request
from starlette.routing import Route

from tierwise.archive.browse import Archive, Filter
from tierwise.common.scope import Scope
from tierwise.engine.parts import Parts
from tierwise.memory import editing
from tierwise.memory.erasing import Erasure
from tierwise.memory.forgetting import forget
from tierwise.server.inspector import paging
from tierwise.server.inspector.memory import Memory
from tierwise.server.inspector.pages import Page, Pages, form_of
from tierwise.server.inspector.paging import number, paged
from tierwise_core.common.format1 import digest
from tierwise_core.memory.facts import Fact, Refused


class MemoryRemovals:
    def __init__(self, memory: Memory, parts: Parts) -> None:
        self._memory = memory
        self._parts = parts
        self._turn = threading.Lock()  # the second of two clicks waits, and then finds nothing left

    def routes(self, pages: Pages) -> list[Route]:
        return [
            pages.route("/memory/facts/{fact}/forget", self.ask_to_forget),
            pages.route("/memory/facts/{fact}/forget", self.forget, "POST"),
            pages.route("/memory/erase", self.ask_to_erase),
            pages.route("/memory/erase", self.erase, "POST"),
        ]

    def ask_to_forget(self, request: Request) -> Page:
        return self._forget_page(request, self._to_forget(request))

    def forget(self, request: Request) -> Page:
        with self._turn:
            facts = self._to_forget(request)
            if not facts or not _is_confirmed(request, _ids(facts)):
                return self._forget_page(request, facts)
            try:
                gone = forget(self._parts.database, [number(request, "fact")])
            except Refused:  # another worker was quicker
                gone = []
            return self._forget_page(request, [], forgotten=list(dict.fromkeys(_ids(gone))))

    def ask_to_erase(self, request: Request) -> Page:
        whose = self._to_erase(request)
        if whose.user is None:
            return self._memory.page(request, "erase.html", whose=whose)
        erasure = Erasure(Archive(self._parts.database), whose)
        return self._erase_page(request, whose, erasure, erasure.facts())

    def erase(self, request: Request) -> Page:
        with self._turn:
            whose = self._to_erase(request)
            if whose.user is None:
                return self.ask_to_erase(request)
            erasure = Erasure(Archive(self._parts.database), whose)
            facts = erasure.facts()
            ids = _all_ids(erasure, facts)
            if not ids or not _is_confirmed(request, ids):
                return self._erase_page(request, whose, erasure, facts)
            erased = erasure.carry_out(self._parts.clock())
            owners = {Scope(fact.owner.tenant, fact.owner.user, fact.owner.project) for fact in facts}
            self._parts.release(owners.union(_by_scope(erasure)))
            return self._memory.page(request, "erase.html", whose=whose, erased=erased)

    def _to_forget(self, request: Request) -> list[Fact]:
        admin = self._memory.admin()
        try:
            return editing.would_forget(admin, admin.facts([f"f{number(request, 'fact')}"]))
        except Refused:
            return []

    def _to_erase(self, request: Request) -> Filter:
        return paging.whose(request, self._parts.database)

    def _forget_page(self, request: Request, facts: Sequence[Fact], forgotten: Sequence[str] = ()) -> Page:
        return self._memory.page(
            request,
            "forget.html",
            number=number(request, "fact"),
            facts=facts,
            forgotten=forgotten,
            seen=_hash(_ids(facts)),
            has_changed=request.method == "POST",
        )

    def _erase_page(self, request: Request, whose: Filter, erasure: Erasure, facts: Sequence[Fact]) -> Page:
        shared_first = sorted(facts, key=lambda fact: fact.owner.audience == "user")
        return self._memory.page(
            request,
            "erase.html",
            whose=whose,
            scopes=sorted(_by_scope(erasure).items()),
            conversation_count=len(erasure.conversations),
            fact_count=len(facts),
            has_hashes=bool(erasure.hashes()),
            shared_count=sum(fact.owner.audience != "user" for fact in facts),
            page=paged(request, shared_first),
            seen=_hash(_all_ids(erasure, facts)),
            has_changed=request.method == "POST",
        )


def _by_scope(erasure: Erasure) -> Counter[Scope]:
    return Counter(Scope(each.tenant, each.user, each.project) for each in erasure.conversations)


def _ids(facts: Iterable[Fact]) -> list[str]:
    return [fact.id for fact in facts]


def _all_ids(erasure: Erasure, facts: Iterable[Fact]) -> list[str]:
    ids = [conversation.id for conversation in erasure.conversations] + _ids(facts)
    return [*ids, "hashes"] if erasure.hashes() else ids


def _hash(ids: Iterable[str]) -> str:
    return digest(" ".join(sorted(ids)).encode()).hex()


def _is_confirmed(request: Request, ids: Iterable[str]) -> bool:
    return form_of(request).get("seen") == _hash(ids)
