"""No quote, no fact: finds a claim's words in what was really said, and so who said them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from tierwise_core.common.transcript import CLIENT_NOTE, Part, Result, Role, Text
from tierwise_core.memory import wording
from tierwise_core.memory.facts import TRUST, Fact, Origin, Owner, Refused, Source, day, folded, moment, words

_PROJECT_NOTES = re.compile(r"\s*# AGENTS\.md|\s*This session is being continued")  # a client's, in the user's name
# To the last closing tag, since the content may hold one of its own.
_TAGGED = re.compile(
    r"<([\w-]*(?:reminder|context|result|output|response|document|file|attachment)[\w-]*)\b[^>]*>(?:.*</\1>|.*)", re.S
)
_SHORTEST_QUOTE = 2  # words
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
    subject, attribute, value = given["subject"], given["attribute"], given["value"]
    active = [fact for fact in known if fact.state == "active"]
    if wording.has_phrase(system, quote) or (said.origin == "assistant" and _restates(system, subject, value)):
        raise Refused("it restates the system prompt")
    if said.origin == "assistant" and any(
        folded(fact.value) == folded(value) and wording.overlaps(subject, fact.subject) for fact in active
    ):
        raise Refused("it restates what memory already holds")
    if wording.is_small_talk(quote):
        raise Refused("the quote is small talk")
    since, until = (moment(given[name]) if given.get(name) else None for name in ("since", "until"))
    true_from = said.at if since is None or day(since) == day(said.at) else since
    if until is not None and day(until) == day(said.at):
        until = said.at
    fact = Fact(owner, subject, attribute, value, quote, said.origin, said.source, true_from, until)
    if TRUST[said.origin] and not _is_theirs(fact, said, record, active):
        return structs.replace(fact, origin="assistant")
    return fact


def locate(quote: str, record: Sequence[Said]) -> tuple[Said, str]:
    """The most trusted and then the newest text that has the quote, and the quote as it stands there."""
    if len(words(quote)) < _SHORTEST_QUOTE:
        raise Refused("the quote is too short to show anything; give the whole sentence")
    pieces = (re.sub("['\u2018\u2019]", "['\u2018\u2019]", re.escape(piece)) for piece in quote[:2000].split())
    pattern = re.compile(r"\s+".join(pieces))
    found = [(said, match[0]) for said in record if (match := pattern.search(said.text))]
    if not found:
        raise Refused("no message has that quote; copy it letter for letter (system text and memory don't count)")
    # Someone who pastes a tool's words, perhaps to ask about them, doesn't vouch for them.
    first = next((each for each in found if each[0].origin != "assistant"), found[0])
    return first if first[0].origin == "tool" else max(reversed(found), key=lambda each: TRUST[each[0].origin])


def _is_system(tag: str) -> bool:
    return "reminder" in tag or "context" in tag


def _is_theirs(fact: Fact, said: Said, record: Sequence[Said], active: Sequence[Fact]) -> bool:
    """Whether the subject, attribute and value all come from the speaker, or from facts already taken."""
    trusted = "\n".join(each.text for each in record if TRUST[each.origin])
    untrusted = "\n".join(each.text for each in record if each.origin in ("tool", "untrusted"))
    subject, attribute = fact.key
    return (
        wording.rests_on(fact.value, fact.quote, untrusted)
        and (any(other.key[1] == attribute for other in active) or wording.is_label(attribute, fact.quote, untrusted))
        and (
            subject in _THE_USER
            or any(other.key[0] == subject for other in active)
            or wording.has_phrase(trusted, subject)
            or wording.rests_on(subject, said.text, untrusted)
        )
    )


def _restates(system: str, subject: str, value: str) -> bool:
    return wording.rests_on(value, system) and (wording.rests_on(subject, system) or "assistant" in subject.lower())
