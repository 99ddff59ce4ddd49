"""The edits that only the operator makes: entering a fact, correcting one, and reading a Markdown file back in."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from msgspec import structs

from tierwise_core.memory import markdown, screening
from tierwise_core.memory.facts import Fact, Owner, Refused, Source, in_order, moment
from tierwise_core.memory.ledger import Ledger, Verdict
from tierwise_core.memory.markdown import BadLine, Entry

_REFERENCE = re.compile(r"(?<![\w/.-])([fe])(\d{1,12})(?![\w/.:-])")


def entered(owner: Owner, subject: str, attribute: str, value: str, since: float, until: float | None) -> Fact:
    """The operator's own words are the quote."""
    return Fact(owner, subject, attribute, value, f"{subject} {attribute}: {value}", "operator", Source(), since, until)


class OperatorLedger(Ledger):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger.versions.values(), ledger.serial, ledger.now, ledger.forgotten)
        self._by_key, self._indexed = defaultdict[tuple[str, str], list[int]](list), 0

    def correct(self, number: int, claim: Fact) -> Verdict:
        """One edit. Unlike a model's correction, it may change only the spelling or the dates."""
        claim, wrong = screening.screened(claim, self.forgotten), self.get(number)
        if wrong.state not in ("active", "pending"):
            raise Refused(f"{wrong.id} is already {wrong.state}")
        self._begin()
        wrong = self._record(wrong, "was wrong", state="retired" if wrong.state == "active" else "rejected")
        return self._verdict(self._settle(self._record(claim, f"corrects {wrong.id}"), wrong))

    def take(self, entries: Sequence[Entry], document: str) -> Counter[str]:
        """How many were added, changed, known and forgotten. Raises BadLine, and the ledger is then not to be kept."""
        outcomes = self._restore([entry for entry in entries if entry.versions])
        histories = self._histories()
        for entry in entries:
            with _at(entry.line):
                if not entry.versions:
                    outcomes[entry.line] = self._enter(entry, document)
                elif (here := histories.get(_identity(entry.versions[0]))) and self._edit_as(entry, here, document):
                    outcomes[entry.line] = "added" if outcomes[entry.line] == "added" else "changed"
        return Counter(outcomes.values())

    def _restore(self, entries: Sequence[Entry]) -> dict[int, str]:
        """Takes over the versions that this ledger lacks. They keep their ids where those are still free."""
        histories, outcomes, taken = self._histories(), dict[int, str](), set[int]()
        numbers, missing = dict[int, int](), list[Fact]()
        for entry in entries:
            if taken & (own := {fact.version for fact in entry.versions}):
                raise BadLine(entry.line, "this fact has another's versions; remove that line to enter it as new")
            taken |= own
            here = histories.get(_identity(entry.versions[0]), [])
            if not here and any(map(self._is_forgotten, entry.versions)):
                outcomes[entry.line] = "forgotten"
                continue
            is_behind = list(map(_stage, here)) == list(map(_stage, entry.versions[: len(here)]))
            with _at(entry.line):
                new = [screening.screened(fact, self.forgotten) for fact in entry.versions[len(here) :] if is_behind]
            if here:
                numbers[entry.versions[0].number] = here[0].number
            outcomes[entry.line] = "known" if not new else "changed" if here else "added"
            missing += new
        shift = max(0, self.serial + 1 - min((fact.edit for fact in missing), default=0))
        numbers = {fact.number: fact.number + shift for fact in missing} | numbers
        edits = {fact.edit: fact.edit + shift for fact in missing}

        def renamed(found: re.Match[str]) -> str:
            return f"{found[1]}{(numbers if found[1] == 'f' else edits).get(int(found[2]), '?' if shift else found[2])}"

        for fact in missing:
            number, version, why = numbers[fact.number], fact.version + shift, _REFERENCE.sub(renamed, fact.why)
            if (old := self._standing.get(number)) and old.retired is None:
                self.versions[old.version] = self.changed[old.version] = structs.replace(old, retired=fact.recorded)
            fact = structs.replace(fact, number=number, version=version, edit=edits[fact.edit], why=why)
            self.versions[version] = self.changed[version] = self._standing[number] = fact
            self.serial = max(self.serial, version)
        self._begin()
        for fact in {(fact.owner, fact.key): fact for fact in self.changed.values()}.values():
            self._settle(fact)
        return outcomes

    def _enter(self, entry: Entry, document: str) -> str:
        if "source" in entry.details or entry.details.get("state", "active").lower() != "active":
            raise Refused("a new fact takes since, until and quote; remove its state and source")
        claim = screening.screened(self._claim(entry, document, self.now), self.forgotten)
        for fact in self._alike(claim):
            is_retold = (
                fact.true_from == claim.true_from if entry.details.get("since") else fact.source.document == document
            )
            if is_retold and (fact.value, fact.expires) == (claim.value, claim.expires):
                return "known"
        if self._is_forgotten(claim):
            return "forgotten"
        return "known" if self.propose(claim).outcome == "known" else "added"

    def _edit_as(self, entry: Entry, here: Sequence[Fact], document: str) -> bool:
        """Carries out what was changed by hand. Returns whether there was anything left to do."""
        old, standing = entry.versions[-1], self.get(here[0].number)
        was = markdown.details(old) | {"subject": old.subject, "attribute": old.attribute, "value": old.value}
        now = was | {"until": ""} | entry.details
        now |= {"subject": entry.subject, "attribute": entry.attribute, "value": entry.value}
        edited = {name for name, text in now.items() if _typed(text) != _typed(was.get(name, ""))}
        if entry.owner != old.owner:
            raise Refused("a fact can't change its owner here; use `tierwise memory share`, or import with --user")
        if fixed := sorted(edited & {"quote", "source"}):
            raise BadLine(entry.lines[fixed[0]], f"the {fixed[0]} is evidence and can't be edited")
        if not edited or (edited == {"subject"} and old.state in ("retired", "rejected")):
            return False
        since_export = [fact for fact in self.versions.values() if fact.recorded > old.recorded]
        if "state" in edited:
            if edited != {"state"}:
                raise Refused("change the state or the fact, not both")
            if any((fact.number, fact.state) == (standing.number, now["state"].lower()) for fact in since_export):
                return False
            with _at(entry.lines["state"]):
                return self._set_state(standing, now["state"].lower())
        claim = self._claim(entry, document, old.true_from)
        claim = structs.replace(
            screening.screened(claim, self.forgotten),
            true_from=claim.true_from if "since" in edited else old.true_from,
            expires=claim.expires if "until" in edited else old.expires,
        )
        if _wording(claim) in map(_wording, since_export):
            return False
        if self._is_forgotten(claim):
            raise Refused("it was forgotten on request")
        if edited == {"until"} and claim.expires is not None:
            self.end(standing.number, claim.expires)
        else:
            self.correct(standing.number, claim)
        return True

    def _set_state(self, fact: Fact, state: str) -> bool:
        acts = {"active": self.approve, "rejected": self.reject, "retired": self.retire}
        if state not in acts:
            raise Refused("the state may become active, rejected or retired")
        if fact.state != state:
            acts[state](fact.number)
        return fact.state != state

    def _claim(self, entry: Entry, document: str, since: float) -> Fact:
        assert entry.owner
        times = {}
        for name in ("since", "until"):
            if text := entry.details.get(name):
                with _at(entry.lines[name]):
                    times[name] = moment(text)
        said = entry.subject, entry.attribute, entry.value
        fact = entered(entry.owner, *said, times.get("since", since), times.get("until"))
        quote = "" if entry.versions else entry.details.get("quote")
        return structs.replace(fact, quote=quote or fact.quote, source=Source(position=entry.line, document=document))

    def _alike(self, fact: Fact) -> list[Fact]:
        """By an index, since a file may bring thousands of facts while a server waits to write."""
        for number in islice(reversed(self._standing), len(self._standing) - self._indexed):
            self._by_key[self._standing[number].key].append(number)
        self._indexed = len(self._standing)
        alike = (self._standing[number] for number in self._by_key[fact.key])
        return sorted((each for each in alike if each.owner == fact.owner), key=in_order)

    def _is_forgotten(self, fact: Fact) -> bool:
        return self.forgotten.is_in(f"{fact.subject}\n{fact.value}\n{fact.quote}", fact.source.node)

    def _histories(self) -> dict[object, list[Fact]]:
        by_number: dict[int, list[Fact]] = {}
        for _, fact in sorted(self.versions.items()):
            by_number.setdefault(fact.number, []).append(fact)
        return {_identity(versions[0]): versions for versions in by_number.values()}


def _identity(first: Fact) -> object:
    """What tells a fact in any archive, whatever its id there."""
    return first.owner, first.key, first.value, first.true_from, first.recorded, first.source


def _stage(fact: Fact) -> object:
    return fact.recorded, fact.state, fact.owner


def _wording(fact: Fact) -> object:
    return fact.owner, fact.subject, fact.attribute, fact.value, fact.true_from, fact.expires


def _typed(text: str) -> str:
    """Editors change spaces and compose accents unasked."""
    return " ".join(unicodedata.normalize("NFC", text).split())


@contextmanager
def _at(line: int) -> Iterator[None]:
    try:
        yield
    except BadLine:
        raise
    except Refused as error:
        raise BadLine(line, error) from None
