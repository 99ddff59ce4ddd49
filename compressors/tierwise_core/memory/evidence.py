"""No quote, no fact: finds a claim's words in what was really said, and so who said them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from tierwise_core.common.folding import words
from tierwise_core.common.transcript import CLIENT_NOTE, Part, Result, Role, Text
from tierwise_core.memory import wording
from tierwise_core.memory.facts import TRUST, Fact, Origin, Owner, Refused, Source, day, moment
from tierwise_core.memory.phrases import Phrases

_PROJECT_NOTES = re.compile(r"\s*# AGENTS\.md|\s*This session is being continued")  # a client's, in the user's name
# To the last closing tag, since the content may hold one of its own.
_TAGGED = re.compile(
    r"<([\w-]*(?:reminder|context|result|output|response|document|file|attachment)[\w-]*)\b[^>]*>(?:.*</\1>|.*)", re.S
)
_SHORTEST_QUOTE = 2  # words
_SEARCHED_CHARS = 2000  # of a quote
_TRUSTED = [origin for origin in TRUST if TRUST[origin]]
_THE_USER = frozenset({"user", "user s"})


class Said(NamedTuple):
    """A piece of text that a fact may quote."""

    text: str
    origin: Origin
    source: Source
    at: float


def said_in(role: Role, parts: Iterable[Part], source: Source, at: float) -> Iterator[Said]:
    """Yields what a message holds that a fact may rest on. System text and a client's own notes are not among it."""
    if role == "system":
        return
    for part in parts:
        if isinstance(part, Result):
            yield Said(part.text, "tool", source, at)
        elif isinstance(part, Text) and role == "assistant":
            yield Said(part.text, "assistant", source, at)
        elif isinstance(part, Text):
            yield from _said_as_user(part.text, source, at)


def claim(owner: Owner, given: Mapping[str, str], record: Sequence[Said], system: str, known: Iterable[Fact]) -> Fact:
    """Makes a fact of a model's proposal, which has the fields of memory_write. Raises Refused.

    A fact that says more than its speaker did is put down to the assistant, and so waits for sign-off.
    """
    said, quote = locate(given["quote"], record)
    active = [fact for fact in known if fact.state == "active"]
    fact = Fact(
        owner=owner,
        subject=given["subject"],
        attribute=given["attribute"],
        value=given["value"],
        quote=quote,
        origin=said.origin,
        source=said.source,
        true_from=said.at,
    )
    _check_is_news(fact, system, active)
    since = _time(given.get("since"), said)
    if since is not None:
        fact = structs.replace(fact, true_from=since)
    fact = structs.replace(fact, expires=_time(given.get("until"), said))
    if TRUST[said.origin] and not _is_speakers(fact, said, record, active):
        return structs.replace(fact, origin="assistant")
    return fact


def locate(quote: str, record: Sequence[Said]) -> tuple[Said, str]:
    """Returns the most trusted and then the newest text that has the quote, and the quote as it stands there."""
    if len(words(quote)) < _SHORTEST_QUOTE:
        raise Refused("the quote is too short to show anything; give the whole sentence")
    phrases = Phrases([quote[:_SEARCHED_CHARS]])
    spellings = {}
    for index, said in enumerate(record):
        if spelling := phrases.spelling_in(said.text):
            spellings[index] = spelling
    if not spellings:
        raise Refused("no message has that quote; copy it letter for letter (system text and memory don't count)")
    chosen = _speaker_among(list(spellings), record)
    return record[chosen], spellings[chosen]


def _said_as_user(text: str, source: Source, at: float) -> Iterator[Said]:
    """Parts what the user typed from what their client has put around it."""
    if _PROJECT_NOTES.match(text):
        return
    for tagged in _TAGGED.finditer(text):
        if not _is_system_tag(tagged[1]):
            yield Said(tagged[0], "tool", source, at)
    typed = _TAGGED.sub("\n", text)
    if typed.strip() and not CLIENT_NOTE.match(typed):
        yield Said(typed, "user", source, at)


def _is_system_tag(tag: str) -> bool:
    return "reminder" in tag or "context" in tag


def _speaker_among(indexes: Sequence[int], record: Sequence[Said]) -> int:
    """Chooses, of the places in the record that have a quote, the one that it is put down to."""
    for index in indexes:
        origin = record[index].origin
        if origin == "tool":
            return index  # someone who pastes a tool's words, perhaps to ask about them, doesn't vouch for them
        if origin != "assistant":
            break
    return max(reversed(indexes), key=lambda index: TRUST[record[index].origin])


def _time(text: str | None, said: Said) -> float | None:
    """Reads a proposed date. The day on which the words were said stands for that very moment."""
    if not text:
        return None
    at = moment(text)
    if day(at) == day(said.at):
        return said.at
    return at


def _check_is_news(fact: Fact, system: str, active: Sequence[Fact]) -> None:
    """Refuses small talk, and what a model only repeats from its system prompt or from memory."""
    if _restates_system(fact, system):
        raise Refused("it restates the system prompt")
    if fact.origin == "assistant":
        for other in active:
            if other.has_value_of(fact) and wording.overlaps(fact.subject, other.subject):
                raise Refused("it restates what memory already holds")
    if wording.is_small_talk(fact.quote):
        raise Refused("the quote is small talk")


def _restates_system(fact: Fact, system: str) -> bool:
    if wording.has_phrase(system, fact.quote):
        return True
    if fact.origin != "assistant" or not wording.rests_on(fact.value, system):
        return False
    return wording.rests_on(fact.subject, system) or "assistant" in fact.subject.lower()


def _is_speakers(fact: Fact, said: Said, record: Sequence[Said], active: Sequence[Fact]) -> bool:
    """Tells whether the subject, attribute and value all come from the speaker, or from facts already taken."""
    untrusted = _text_from(record, ("tool", "untrusted"))
    if not wording.rests_on(fact.value, fact.quote, untrusted):
        return False
    subject, attribute = fact.key
    known_attributes = {other.key[1] for other in active}
    if attribute not in known_attributes and not wording.is_label(attribute, fact.quote, untrusted):
        return False
    known_subjects = {other.key[0] for other in active}
    return (
        subject in _THE_USER
        or subject in known_subjects
        or wording.has_phrase(_text_from(record, _TRUSTED), subject)
        or wording.rests_on(subject, said.text, untrusted)
    )


def _text_from(record: Sequence[Said], origins: Collection[Origin]) -> str:
    texts = [said.text for said in record if said.origin in origins]
    return "\n".join(texts)
