"""A fact, and the questions that its two timelines answer: when it was true, and when we believed so."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from tierwise_core.common.folding import words

Audience = Literal["user", "project", "tenant"]
Origin = Literal["operator", "user", "document", "assistant", "tool", "untrusted"]
State = Literal["active", "pending", "rejected", "retired"]

TRUST: dict[Origin, int] = {
    "operator": 2,
    "user": 1,
    "document": 1,
    "assistant": 0,
    "tool": 0,
    "untrusted": 0,
}
DAY = 86_400
ABSENT = -1  # in place of the number of a fact that an import did not bring
MERGED = "merged into "  # an id follows
_NAMES_CORRECTED = re.compile(r"(?:corrects|waits for sign-off: it would (?:retire|change)) f([0-9]{1,15})\b")


class Refused(ValueError):
    """An edit that the ledger doesn't take; the message says why."""


class Owner(NamedTuple):
    """One end user in one project, everyone in a project, or everyone in a tenant."""

    tenant: str
    audience: Audience
    user: str = ""
    project: str = ""

    def widened(self, audience: Audience) -> "Owner":
        """Returns the project or the tenant that this owner belongs to."""
        if audience == "project" and not self.project:
            raise Refused("there is no project to share with")
        if audience == self.audience:
            return self
        if audience == "project":
            return Owner(self.tenant, audience, project=self.project)
        return Owner(self.tenant, audience)

    def with_wider(self) -> set["Owner"]:
        """Returns this owner, and each one that its facts can be shared with."""
        found = {self, self.widened("tenant")}
        if self.project:
            found.add(self.widened("project"))
        return found


class Source(Struct, frozen=True):
    """A message or a document. An operator's entry has neither."""

    conversation: str = ""
    position: int = 0  # from 1: the message, or the document's line
    node: bytes = b""
    document: str = ""

    def __str__(self) -> str:
        if self.conversation:
            return f"{self.conversation} m{self.position}"
        if self.document:
            return f"{self.document}:{self.position}"
        return "the operator"


class Fact(Struct, frozen=True):
    """One version of a fact. An edit retires a version and records another, and changes none."""

    owner: Owner
    subject: str
    attribute: str
    value: str
    quote: str
    origin: Origin
    source: Source
    true_from: float
    expires: float | None = None  # its own end, if one is known
    true_until: float | None = None  # that, or when a newer value took over
    state: State = "active"
    number: int = 0  # the same in all its versions
    version: int = 0
    edit: int = 0  # shared by the versions that were recorded together
    why: str = ""
    recorded: float = 0.0
    retired: float | None = None
    speaker: Owner | None = None  # whose words it holds, where its first owner doesn't tell
    corrects: int | None = None  # the number of a fact that was never true
    ends: int | None = None  # the number of a fact whose end is all that this one reports

    @property
    def id(self) -> str:
        return f"f{self.number}"

    @property
    def key(self) -> tuple[str, str]:
        """The subject and the attribute, which together have one value at a time."""
        return subject_key(self.subject), folded(self.attribute)

    @property
    def merged_into(self) -> str | None:
        """The id of the fact that this one duplicates, in which case it has ended without becoming untrue."""
        if self.why.startswith(MERGED):
            return self.why.removeprefix(MERGED)
        return None

    @property
    def amends(self) -> int | None:
        """The number of the fact that this one corrects or ends. Format 1 named it only in a first version's reason."""
        named = _NAMES_CORRECTED.match(self.why)
        return self.corrects or self.ends or (int(named[1]) if named else None)

    def is_true(self, at: float) -> bool:
        if self.state != "active" or at < self.true_from:
            return False
        return self.true_until is None or at < self.true_until

    def was_believed(self, at: float) -> bool:
        if at < self.recorded:
            return False
        return self.retired is None or at < self.retired

    def has_value_of(self, other: "Fact") -> bool:
        """Tells whether two facts have the same value, case and punctuation aside."""
        return folded(self.value) == folded(other.value)


def believed(versions: Iterable[Fact], at: float | None = None) -> list[Fact]:
    """Returns the versions that stood at that time, or stand now."""
    if at is None:
        return [fact for fact in versions if fact.retired is None]
    return [fact for fact in versions if fact.was_believed(at)]


def true_at(facts: Iterable[Fact], at: float) -> list[Fact]:
    """Returns the facts that are true at a time, newest first. Of a personal and a shared value, the newer counts."""
    newest = {}
    for fact in sorted(facts, key=in_order):
        if fact.is_true(at):
            newest[fact.key] = fact
    return sorted(newest.values(), key=in_order, reverse=True)


def in_order(fact: Fact) -> tuple[float, int]:
    """Returns the key that sorts facts by when they became true."""
    return fact.true_from, fact.number


def folded(text: str) -> str:
    """Returns the form in which two spellings of the same words are equal."""
    return " ".join(words(text)) or text.strip()


def subject_key(subject: str) -> str:
    """Returns the form in which two spellings of one subject are equal."""
    return folded(subject).removeprefix("the ")


def day(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).date().isoformat()


def moment(text: str, end_of_day: bool = False) -> float:
    """Reads an ISO date or time, which is in UTC unless it says otherwise."""
    text = text.strip()
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise Refused(f"{text[:40]!r} is not a date; write it as 2026-03-01") from None
    if not 1900 <= parsed.year < 9000:
        raise Refused(f"{text[:40]!r} is too far from today")
    if not parsed.tzinfo:
        parsed = parsed.replace(tzinfo=UTC)
    is_whole_day = len(text) <= len("2026-03-01")
    if end_of_day and is_whole_day:
        return parsed.timestamp() + DAY - 0.001
    return parsed.timestamp()


def number_of(id: str, letter: str = "f") -> int:
    """Reads the number in the id of a fact, or with the letter `e`, of an edit."""
    id = id.strip()
    if not re.fullmatch(rf"{letter}[0-9]{{1,15}}", id):
        raise Refused(f"{id[:40]!r} is not an id; they look like {letter}12")
    return int(id[1:])
