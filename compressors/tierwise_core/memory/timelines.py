"""The versions of facts, and the timeline of each subject and attribute. The ledger's edits are built on these."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice, zip_longest

from msgspec import structs

from tierwise_core.memory.facts import Fact, Refused, State, believed, in_order


class Timelines:
    """One tenant's facts, or some owners' part of them. `changed` is what the store must write."""

    def __init__(self, versions: Iterable[Fact], serial: int, now: float) -> None:
        self.versions = {fact.version: fact for fact in versions}
        self.changed: dict[int, Fact] = {}
        self.serial = serial  # the last number that was given to a version
        self.now = now
        latest = believed(self.versions.values())
        self._latest = {fact.number: fact for fact in latest}
        self._edit = 0  # the number of the edit in hand
        self._numbers_by_key: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._indexed = 0  # how many facts that has

    @property
    def facts(self) -> list[Fact]:
        """The latest version of each fact."""
        return list(self._latest.values())

    def get(self, number: int) -> Fact:
        if number not in self._latest:
            raise Refused(f"there is no fact f{number}")
        return self._latest[number]

    def timeline(self, fact: Fact) -> list[Fact]:
        """Returns the facts with the same owner, subject and attribute as this one, oldest first."""
        self._index_new_facts()
        found = []
        for number in self._numbers_by_key[fact.key]:
            other = self._latest[number]
            if other.owner == fact.owner:
                found.append(other)
        return sorted(found, key=in_order)

    def _index_new_facts(self) -> None:
        """Keeps an index, since a file may bring thousands of facts while a server waits to write."""
        unindexed = len(self._latest) - self._indexed
        newest_first = reversed(self._latest.values())
        for fact in islice(newest_first, unindexed):
            self._numbers_by_key[fact.key].append(fact.number)
        self._indexed += unindexed

    def _settle(self, fact: Fact, *others: Fact) -> Fact:
        """Ends each value on these facts' timelines where the next begins, and returns the first fact as it then is."""
        for changed in (fact, *others):
            active = [each for each in self.timeline(changed) if each.state == "active"]
            for each, following in zip_longest(active, active[1:]):
                self._set_end(each, following)
        return self._latest[fact.number]

    def _set_end(self, fact: Fact, following: Fact | None) -> None:
        until = fact.expires
        why = "reopened"
        if following and (until is None or following.true_from <= until):
            until = following.true_from
            why = f"closed by {following.id}"
        if until == fact.true_until:
            return
        if fact.edit == self._edit:
            why = fact.why
        self._record(fact, why, true_until=until)

    def _begin_edit(self) -> None:
        self._edit = self.serial + 1

    def _begin_edit_of(self, number: int, state: State) -> Fact:
        """Begins an edit of a fact, which has to be in that state."""
        fact = self.get(number)
        if fact.state != state:
            raise Refused(f"{fact.id} is {fact.state}, not {state}")
        self._begin_edit()
        return fact

    def _record(self, fact: Fact, why: str, **changes: object) -> Fact:
        """Records a new version of a fact. One edit makes at most one version of each."""
        old = self._latest.get(fact.number)
        if old and old.edit == self._edit:
            version = old.version
        else:
            self.serial += 1
            version = self.serial
            if old:
                self._put(structs.replace(old, retired=self.now))
        new = structs.replace(
            fact,
            number=fact.number or version,
            version=version,
            edit=self._edit,
            why=why,
            recorded=self.now,
            retired=None,
            **changes,
        )
        self._put(new)
        self._latest[new.number] = new
        return new

    def _put(self, fact: Fact) -> None:
        self.versions[fact.version] = fact
        self.changed[fact.version] = fact
