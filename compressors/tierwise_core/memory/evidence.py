"""No quote, no fact: finds a claim's words in what was really said, and so who said them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tierwise_core.memory.facts import TRUST, Fact, Origin, Owner, Refused, Source, day, folded, moment, words
from tierwise_core.recall.terms import STOP_WORDS
from tierwise_core.transcript import CLIENT_NOTE, Part, Result, Role, Text

_PROJECT_NOTES = re.compile(r"\s*# AGENTS\.md|\s*This session is being continued")  # a client's, in the user's name
_TAGGED = re.compile(
    r"<([\w-]*(?:reminder|context|result|output|document|file|attachment)[\w-]*)\b[^>]*>.*?(?:</\1>|\Z)", re.S
)
_SHORTEST_QUOTE = 2  # words
_STEM = 4  # letters
_THE_USER = frozenset({"user", "user s"})


class Said(NamedTuple):
    text: str
    origin: Origin
    source: Source
    at: float


def said_in(role: Role, parts: Iterable[Part], source: Source, at: float) -> Iterator[Said]:
    """What a message holds that a fact may rest on. System text and a client's own notes are not among it."""
    for part in parts if role != "system" else ():
        if isinstance(part, Result):
            yield Said(part.text, "tool", source, at)
        elif isinstance(part, Text) and role == "assistant":
            yield Said(part.text, "assistant", source, at)
        elif isinstance(part, Text) and not _PROJECT_NOTES.match(part.text):
            yield from (
                Said(found[0], "tool", source, at) for found in _TAGGED.finditer(part.text) if not _is_system(found[1])
            )
            if (typed := _TAGGED.sub("\n", part.text)).strip() and not CLIENT_NOTE.match(typed):
                yield Said(typed, "user", source, at)


def claim(owner: Owner, given: Mapping[str, str], record: Sequence[Said], system: str, known: Iterable[Fact]) -> Fact:
    """`given` is a model's proposal: the fields of memory_write. Raises Refused."""
    said, quote = locate(given["quote"], record)
    subject, value = given["subject"], given["value"]
    if f" {folded(quote)} " in f" {folded(system)} " or (
        said.origin == "assistant" and _restates(system, subject, value)
    ):
        raise Refused("it restates the system prompt")
    since, until = (moment(given[name]) if given.get(name) else None for name in ("since", "until"))
    true_from = said.at if since is None or day(since) == day(said.at) else since
    if until is not None and day(until) == day(said.at):
        until = said.at
    # Otherwise any words at all could ride on a harmless quote of the user's.
    trusted = "\n".join(
        [*(each.text for each in record if TRUST[each.origin]), *(f.subject for f in known if f.state == "active")]
    )
    is_theirs = _rests_on(value, quote) and (
        folded(subject).removeprefix("the ") in _THE_USER or _rests_on(subject, trusted)
    )
    origin: Origin = "assistant" if TRUST[said.origin] and not is_theirs else said.origin
    return Fact(owner, subject, given["attribute"], value, quote, origin, said.source, true_from, until)


def locate(quote: str, record: Sequence[Said]) -> tuple[Said, str]:
    """The most trusted and then the newest text that has the quote, and the quote as it stands there."""
    if len(words(quote)) < _SHORTEST_QUOTE:
        raise Refused("the quote is too short to show anything; give the whole sentence")
    pieces = (re.sub("['\u2018\u2019]", "['\u2018\u2019]", re.escape(piece)) for piece in quote[:2000].split())
    pattern = re.compile(r"\s+".join(pieces))
    for said in sorted(record[::-1], key=lambda said: -TRUST[said.origin]):
        if found := pattern.search(said.text):
            return said, found[0]
    raise Refused("no message has that quote; copy it letter for letter (system text and memory itself don't count)")


def _is_system(tag: str) -> bool:
    return "reminder" in tag or "context" in tag


def _stems(text: str) -> set[str]:
    return {word if word.isdigit() else word[:_STEM] for word in words(text)}


def _rests_on(text: str, evidence: str) -> bool:
    """Nearly all its words are there. A number that is spelled another way, as in a date, counts as half of one."""
    telling = [word for word in words(text) if word not in STOP_WORDS] or words(text)
    there = _stems(evidence)
    missing = sum(
        0.5 if word.isdigit() else 1
        for word in telling
        if not _stems(word.lstrip("0") or word) & there and word not in there
    )
    return missing <= min(2, len(telling) * 0.34)


def _restates(system: str, subject: str, value: str) -> bool:
    return (
        bool(system.strip())
        and _rests_on(value, system)
        and (_rests_on(subject, system) or "assistant" in subject.lower())
    )
