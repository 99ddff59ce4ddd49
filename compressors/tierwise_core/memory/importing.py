"""Reads an export back into the ledger: first the versions that it lacks, then what was edited or added by hand."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec import structs

from tierwise_core.memory.facts import ABSENT, Fact, Refused, Source, moment
from tierwise_core.memory.markdown import writing
from tierwise_core.memory.markdown.reading import BadLine, Entry
from tierwise_core.memory.operator_ledger import OperatorLedger, entered
from tierwise_core.memory.screening import screened

_REFERENCE = re.compile(r"(?<![\w/.-])([fe])(\d{1,12})(?![\w/.:-])")  # to a fact or an edit
_EVIDENCE = ("quote", "source")


def take(ledger: OperatorLedger, entries: Sequence[Entry], document: str) -> Counter[str]:
    """Imports a file's entries, and returns how many were added, changed, known and forgotten.

    Raises BadLine, and the ledger is then not to be kept.
    """
    exported = [entry for entry in entries if entry.versions]
    outcomes = _restore(ledger, exported)
    histories = _histories(ledger)
    for entry in entries:
        line = entry.line
        with _at_line(line):
            if not entry.versions:
                outcomes[line] = _add_by_hand(ledger, entry, document)
                continue
            here = histories.get(_identity(entry.versions[0]))
            if not here:
                continue
            has_changed = _edit_by_hand(ledger, entry, here[0].number, document)
            if has_changed and outcomes[line] != "added":
                outcomes[line] = "changed"
    return Counter(outcomes.values())


def _restore(ledger: OperatorLedger, entries: Sequence[Entry]) -> dict[int, str]:
    """Takes over the versions that the ledger lacks, and returns each entry's outcome by its line."""
    histories = _histories(ledger)
    outcomes = {}
    seen: set[int] = set()
    numbers_here = {}  # of the facts that the ledger has, by their numbers in the file
    missing = []
    for entry in entries:
        own = {fact.version for fact in entry.versions}
        if seen & own:
            raise BadLine(entry.line, "this fact has another's versions; remove that line to enter it as new")
        seen |= own
        first = entry.versions[0]
        here = histories.get(_identity(first), [])
        if not here and any(_is_forgotten(ledger, fact) for fact in entry.versions):
            outcomes[entry.line] = "forgotten"
            continue
        with _at_line(entry.line):
            new = [screened(fact, ledger.forgotten) for fact in _newer_versions(entry, here)]
        if here:
            numbers_here[first.number] = here[0].number
            outcomes[entry.line] = "changed" if new else "known"
        else:
            outcomes[entry.line] = "added"
        missing += new
    ledger.restore(_renumbered(missing, numbers_here, ledger.serial))
    return outcomes


def _newer_versions(entry: Entry, here: Sequence[Fact]) -> list[Fact]:
    """Returns the file's versions that follow the ledger's, or none if the two histories have parted."""
    shared = entry.versions[: len(here)]
    if _stages(shared) != _stages(here):
        return []
    return entry.versions[len(here) :]


def _renumbered(versions: Sequence[Fact], numbers_here: dict[int, int], serial: int) -> list[Fact]:
    """Moves the versions' numbers beyond the ledger's `serial`. They keep their ids where those are still free."""
    if not versions:
        return []
    first_edit = min(fact.edit for fact in versions)
    shift = max(0, serial + 1 - first_edit)
    numbers = {fact.number: fact.number + shift for fact in versions}
    numbers.update(numbers_here)
    edits = {fact.edit: fact.edit + shift for fact in versions}

    def new_link(number: int | None) -> int | None:
        return None if number is None else numbers.get(number, ABSENT)

    def new_reference(found: re.Match[str]) -> str:
        letter, digits = found.groups()
        new_numbers = numbers if letter == "f" else edits
        unknown = "?" if shift else digits
        number = new_numbers.get(int(digits), unknown)
        return f"{letter}{number}"

    return [
        structs.replace(
            fact,
            number=numbers[fact.number],
            version=fact.version + shift,
            edit=edits[fact.edit],
            corrects=new_link(fact.corrects),
            ends=new_link(fact.ends),
            why=_REFERENCE.sub(new_reference, fact.why),
        )
        for fact in versions
    ]


def _add_by_hand(ledger: OperatorLedger, entry: Entry, document: str) -> str:
    """Enters a fact that has no versions, unless this file has brought it before. Returns the outcome."""
    state = entry.details.get("state", "active")
    if "source" in entry.details or state.lower() != "active":
        raise Refused("a new fact takes since, until and quote; remove its state and source")
    claim = screened(_claim(entry, document, ledger.now), ledger.forgotten)
    is_dated = bool(entry.details.get("since"))
    for fact in ledger.timeline(claim):
        if fact.value != claim.value or fact.expires != claim.expires:
            continue
        if is_dated and fact.true_from == claim.true_from:
            return "known"
        if not is_dated and fact.source.document == document:
            return "known"
    if _is_forgotten(ledger, claim):
        return "forgotten"
    verdict = ledger.propose(claim)
    return "known" if verdict.outcome == "known" else "added"


def _edit_by_hand(ledger: OperatorLedger, entry: Entry, number: int, document: str) -> bool:
    """Carries out what was changed by hand in an exported fact. Returns whether there was anything left to do."""
    exported = entry.versions[-1]
    fact = ledger.get(number)
    if entry.owner != exported.owner:
        raise Refused("a fact can't change its owner here; use `tierwise memory share`, or import with --user")
    edited = _edited_fields(entry)
    for name in _EVIDENCE:
        if name in edited:
            raise BadLine(entry.lines[name], f"the {name} is evidence and can't be edited")
    if not edited:
        return False
    if edited == {"subject"} and exported.state in ("retired", "rejected"):
        return False  # it only stands under a heading that was renamed
    since_export = [each for each in ledger.versions.values() if each.recorded > exported.recorded]
    if "state" in edited:
        if edited != {"state"}:
            raise Refused("change the state or the fact, not both")
        with _at_line(entry.lines["state"]):
            return _set_state(ledger, fact, entry.details["state"].lower(), since_export)
    claim = screened(_claim(entry, document, exported.true_from), ledger.forgotten)
    # The file shows times to the second only, so those that weren't edited are taken from the versions.
    if "since" not in edited:
        claim = structs.replace(claim, true_from=exported.true_from)
    if "until" not in edited:
        claim = structs.replace(claim, expires=exported.expires)
    if _statement(claim) in map(_statement, since_export):
        return False
    if _is_forgotten(ledger, claim):
        raise Refused("it was forgotten on request")
    if edited == {"until"} and claim.expires is not None:
        ledger.end(number, claim.expires)
    else:
        ledger.correct(number, claim)
    return True


def _edited_fields(entry: Entry) -> set[str]:
    """Returns the names of the fields that the file shows otherwise than they were exported."""
    exported = entry.versions[-1]
    before = writing.details(exported) | _wording(exported)
    # Removing the line `until` is an edit, and removing any other is not.
    after = {"until": ""} | entry.details | _wording(entry)
    edited = set()
    for name, text in after.items():
        if _as_typed(text) != _as_typed(before.get(name, "")):
            edited.add(name)
    return edited


def _set_state(ledger: OperatorLedger, fact: Fact, state: str, since_export: Sequence[Fact]) -> bool:
    """Gives a fact a state, unless it has that or has had it since the export. Returns whether it changed."""
    for version in since_export:
        was_merged = state == "active" and version.merged_into is not None
        if version.number == fact.number and (version.state == state or was_merged):
            return False
    actions = {
        "active": ledger.approve,
        "rejected": ledger.reject,
        "retired": ledger.retire,
    }
    if state not in actions:
        raise Refused("the state may become active, rejected or retired")
    if fact.state == state:
        return False
    actions[state](fact.number)
    return True


def _claim(entry: Entry, document: str, default_since: float) -> Fact:
    """Makes the operator's fact of what the file shows."""
    assert entry.owner
    since = _time(entry, "since")
    if since is None:
        since = default_since
    until = _time(entry, "until")
    fact = entered(entry.owner, entry.subject, entry.attribute, entry.value, since, until)
    quote = entry.details.get("quote")
    if quote and not entry.versions:
        fact = structs.replace(fact, quote=quote)
    source = Source(position=entry.line, document=document)
    return structs.replace(fact, source=source)


def _time(entry: Entry, name: str) -> float | None:
    text = entry.details.get(name)
    if not text:
        return None
    with _at_line(entry.lines[name]):
        return moment(text)


def _is_forgotten(ledger: OperatorLedger, fact: Fact) -> bool:
    text = f"{fact.subject}\n{fact.value}\n{fact.quote}"
    return ledger.forgotten.is_in(text, fact.source.node)


def _histories(ledger: OperatorLedger) -> dict[object, list[Fact]]:
    """Returns each fact's versions, oldest first, by its identity."""
    by_number = defaultdict(list)
    for _, fact in sorted(ledger.versions.items()):
        by_number[fact.number].append(fact)
    return {_identity(versions[0]): versions for versions in by_number.values()}


def _identity(first: Fact) -> object:
    """Returns what tells a fact in any archive, whatever its id there, from its first version."""
    return first.owner, first.key, first.value, first.true_from, first.recorded, first.source


def _stages(versions: Sequence[Fact]) -> list[object]:
    return [(fact.recorded, fact.state, fact.owner) for fact in versions]


def _statement(fact: Fact) -> object:
    return fact.owner, _wording(fact), fact.true_from, fact.expires


def _wording(fact: Fact | Entry) -> dict[str, str]:
    return {
        "subject": fact.subject,
        "attribute": fact.attribute,
        "value": fact.value,
    }


def _as_typed(text: str) -> str:
    """Evens out spaces and accents, which editors change unasked."""
    composed = unicodedata.normalize("NFC", text)
    return " ".join(composed.split())


@contextmanager
def _at_line(line: int) -> Iterator[None]:
    """Puts a line's number on any refusal that has none."""
    try:
        yield
    except BadLine:
        raise
    except Refused as error:
        raise BadLine(line, error) from None
