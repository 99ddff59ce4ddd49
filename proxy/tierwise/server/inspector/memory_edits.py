"""The operator's edits that can be undone: approve, reject, correct, retire and undo.

A form may be sent twice, or from a page that others have overtaken. It then changes nothing, and says why.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec import structs
from starlette.requests import Request
from starlette.routing import Route

from tierwise.memory import editing
from tierwise.server.inspector.memory import Memory
from tierwise.server.inspector.pages import Page, Pages, form_of
from tierwise.server.inspector.paging import number
from tierwise_core.memory.facts import Fact, Refused, day, moment
from tierwise_core.memory.operator_ledger import OperatorLedger


class _Typed(NamedTuple):
    """The fields of the form that corrects a fact."""

    value: str
    since: str
    until: str


class MemoryEdits:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def routes(self, pages: Pages) -> list[Route]:
        return [
            pages.route("/memory/facts/{fact}/approve", self.approve, "POST"),
            pages.route("/memory/facts/{fact}/reject", self.reject, "POST"),
            pages.route("/memory/facts/{fact}/retire", self.retire, "POST"),
            pages.route("/memory/facts/{fact}/correct", self.correction),
            pages.route("/memory/facts/{fact}/correct", self.correct, "POST"),
            pages.route("/memory/edits/{edit}/undo", self.undo, "POST"),
        ]

    def approve(self, request: Request) -> str:
        return self._change_state(request, "approve", OperatorLedger.approve, "/memory/queue")

    def reject(self, request: Request) -> str:
        return self._change_state(request, "reject", OperatorLedger.reject, "/memory/queue")

    def retire(self, request: Request) -> str:
        return self._change_state(request, "retire", OperatorLedger.retire, "/memory/history")

    def undo(self, request: Request) -> str:
        undone = number(request, "edit")

        def undo_once(ledger: OperatorLedger) -> None:
            if not any(fact.why == f"e{undone} undone" for fact in ledger.facts):
                ledger.undo(undone)

        try:
            edit = self._edit(undone, "edit", undo_once)
        except Refused:
            edit = None
        return f"/memory/history?done={edit}" if edit else f"/memory/history?late=undo&of={undone}"

    def correction(self, request: Request) -> Page | str:
        fact = self._memory.versions(number(request, "fact"))[-1]
        if not _can_be_corrected(fact):
            return _too_late_to_correct(fact.number)
        return self._form(request, fact, _as_typed(fact))

    def correct(self, request: Request) -> Page | str:
        wrong = number(request, "fact")
        form = form_of(request)
        typed = _Typed(*(form.get(field, "").strip() for field in _Typed._fields))
        try:
            edit = self._edit(wrong, "number", lambda ledger: _correct(ledger, wrong, form, typed))
        except Refused as error:
            fact = self._memory.latest(wrong)
            if fact is None or not _can_be_corrected(fact):
                return _too_late_to_correct(wrong)
            page = self._form(request, fact, typed, problem=str(error))
            page.status = 200 if _is_stale(form, fact) else 400
            return page
        return f"/memory/history?done={edit}" if edit else f"/memory/facts/{wrong}?late=repeat&of={wrong}"

    def _form(self, request: Request, fact: Fact, typed: _Typed, problem: str = "") -> Page:
        return self._memory.page(request, "correct.html", fact=fact, typed=typed, problem=problem)

    def _change_state(
        self, request: Request, verb: str, change: Callable[[OperatorLedger, int], object], next_page: str
    ) -> str:
        fact = number(request, "fact")
        try:
            edit = self._edit(fact, "number", lambda ledger: change(ledger, fact))
        except Refused:
            return f"{next_page}?late={verb}&of={fact}"
        return f"{next_page}?done={edit}"

    def _edit(self, target: int, column: str, change: Callable[[OperatorLedger], object]) -> int | None:
        """Changes the ledger that has a fact or an edit, and returns the number of the new edit, if there is one."""
        admin = self._memory.admin()
        versions = admin.store.history(target, column)
        with admin.editing(admin.store.around(versions)) as ledger:
            change(ledger)
        return max((fact.edit for fact in ledger.changed.values()), default=None)


def _correct(ledger: OperatorLedger, number: int, form: Mapping[str, str], typed: _Typed) -> None:
    """Applies the form to a fact. It has only days, so a date that was left alone keeps its time."""
    fact = ledger.get(number)
    shown = _as_typed(fact)
    if not _can_be_corrected(fact):
        raise Refused(f"{fact.id} is {fact.state}")
    if typed == shown:
        return
    if _is_stale(form, fact):
        raise Refused(f"{fact.id} has been edited since you opened this form; look at it again before you save")

    since = None if typed.since == shown.since else _date("True since", typed.since)
    until = _date("True until", typed.until) if typed.until not in ("", shown.until) else None
    if not typed.until:
        fact = structs.replace(fact, expires=None)
    is_only_ended = typed.value == shown.value and fact.state == "active"
    editing.correct(ledger, fact, None if is_only_ended else typed.value, since, until)


def _date(label: str, text: str) -> float:
    try:
        return moment(text)
    except Refused as error:
        raise Refused(f"{label}: {error}") from None


def _as_typed(fact: Fact) -> _Typed:
    return _Typed(fact.value, day(fact.true_from), "" if fact.expires is None else day(fact.expires))


def _can_be_corrected(fact: Fact) -> bool:
    return fact.state in ("active", "pending")


def _is_stale(form: Mapping[str, str], fact: Fact) -> bool:
    return form.get("version") != str(fact.version)


def _too_late_to_correct(number: int) -> str:
    return f"/memory/history?late=correct&of={number}"
