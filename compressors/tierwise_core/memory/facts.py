"""A fact, and the questions that its two timelines answer: when it was true, and when we believed so."""

import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from msgspec import Struct

Audience = Literal["user", "project", "tenant"]
Origin = Literal["operator", "user", "document", "assistant", "tool", "untrusted"]
State = Literal["active", "pending", "rejected", "retired"]

TRUST: dict[Origin, int] = {"operator": 2, "user": 1, "document": 1, "assistant": 0, "tool": 0, "untrusted": 0}
DAY = 86_400
MERGED = "merged into "  # and an id
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")
_WORD_OR_SIGN = re.compile(rf"{_WORD.pattern}|[+#$€£<>%]|(?<!\w)-(?=\d)")


class Refused(ValueError):
    """An edit that the ledger doesn't take; the message says why."""


class Owner(NamedTuple):
    """One end user in one project, everyone in a project, or everyone in a tenant."""

    tenant: str
    audience: Audience
    user: str = ""
    project: str = ""

    def widened(self, audience: Audience) -> "Owner":
        if audience == "project" and not self.project:
            raise Refused("there is no project to share with")
        return (
            self
            if audience == self.audience
            else Owner(self.tenant, audience, "", self.project * (audience == "project"))
        )


class Source(Struct, frozen=True):
    """A message or a document. An operator's entry has neither."""

    conversation: str = ""
    position: int = 0  # from 1: the message, or the document's line
    node: bytes = b""
    document: str = ""

    def __str__(self) -> str:
        if self.conversation:
            return f"{self.conversation} m{self.position}"
        return f"{self.document}:{self.position}" if self.document else "the operator"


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

    @property
    def id(self) -> str:
        return f"f{self.number}"

    @property
    def key(self) -> tuple[str, str]:
        return folded(self.subject).removeprefix("the "), folded(self.attribute)

    @property
    def merged_into(self) -> str | None:
        """A duplicate ends without having become untrue."""
        return self.why.removeprefix(MERGED) if self.why.startswith(MERGED) else None

    def is_true(self, at: float) -> bool:
        return self.state == "active" and self.true_from <= at and (self.true_until is None or at < self.true_until)


def believed(versions: Iterable[Fact], at: float | None = None) -> list[Fact]:
    """The versions that stood at that time, or stand now."""
    if at is None:
        return [fact for fact in versions if fact.retired is None]
    return [fact for fact in versions if fact.recorded <= at and (fact.retired is None or at < fact.retired)]


def true_at(facts: Iterable[Fact], at: float) -> list[Fact]:
    """Newest first. Where a personal and a shared fact differ, the newer counts."""
    newest = {fact.key: fact for fact in sorted(facts, key=in_order) if fact.is_true(at)}
    return sorted(newest.values(), key=in_order, reverse=True)


def in_order(fact: Fact) -> tuple[float, int]:
    return fact.true_from, fact.number


def words(text: str) -> list[str]:
    """In scripts without spaces, each character counts as one."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def folded(text: str) -> str:
    """Without case and punctuation, but for the signs that tell C++ from C#, and -5 from 5."""
    return " ".join(_WORD_OR_SIGN.findall(unicodedata.normalize("NFKC", text).casefold())) or text.strip()


def day(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).date().isoformat()


def moment(text: str, end_of_day: bool = False) -> float:
    """An ISO date or time, in UTC unless it says otherwise."""
    try:
        parsed = datetime.fromisoformat(text := text.strip())
    except ValueError:
        raise Refused(f"{text[:40]!r} is not a date; write it as 2026-03-01") from None
    if not 1900 <= parsed.year < 9000:
        raise Refused(f"{text[:40]!r} is too far from today")
    at = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    return at + DAY - 0.001 if end_of_day and len(text) <= len("2026-03-01") else at


def number_of(id: str, letter: str = "f") -> int:
    if not re.fullmatch(rf"{letter}[0-9]{{1,15}}", id := id.strip()):
        raise Refused(f"{id[:40]!r} is not an id; they look like {letter}12")
    return int(id[1:])
