"""Takes forgotten facts out of what we have stored: views, summaries, hidden rounds, and originals."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from msgspec import structs

from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.conversation.view import Bucket, Summary, View
from tierwise_core.memory.facts import Fact
from tierwise_core.memory.phrases import Phrases
from tierwise_core.memory.wording import spaced
from tierwise_core.steering.rounds import Rounds

GONE = "[forgotten]"
# These fields are the API's own, and a message is not valid without them.
_STRUCTURE = (
    *("type", "role", "id", "name", "call_id", "tool_call_id", "tool_use_id", "mimeType"),
    *("signature", "encrypted_content", "thoughtSignature"),
)
_TELLING_CHARS = 20  # a part of a line that is longer than this is no chance match

Scrub = Callable[[str], str]


class Scrubber:
    """Removes some facts from what is stored of one conversation.

    A summary may retell a fact in any words, so all summaries go if the source of one is among its `nodes`.
    """

    def __init__(self, facts: Sequence[Fact], api: Api, nodes: Collection[bytes]) -> None:
        self._redactor = Redactor(facts)
        self._api = api
        self._sources = [fact.source for fact in facts if fact.source.node in nodes]
        self._quotes = Phrases(fact.quote for fact in facts if fact.quote != GONE)
        # An id stands before its quoted subject in a brief, and before "no longer holds" in a correction.
        ids = [rf'(?<!\w){fact.id}(?= ["n])' for fact in facts]
        self._ids = re.compile("|".join(ids))
        self._statements = set(map(_subject_and_value, facts))

    @property
    def holds_source(self) -> bool:
        return bool(self._sources)

    def original(self, raw: bytes, beside: Collection[bytes | None]) -> bytes:
        """Returns a client's message without the facts. `beside` are its node and the node before it."""
        return self._message(raw, lambda text: self._redactor.untold(text, beside))

    def drops(self, summary: Summary) -> bool:
        """Tells whether a summary has to go."""
        text = "\n".join([summary.text, *summary.log])
        return self.holds_source or self._tells_a_fact(text)

    def view(self, view: View) -> View:
        """Returns the view without the facts, which makes the next request a rewrite; or itself, if it has none."""
        summaries = filter(None, (view.summary, *view.chosen))
        dropped = list(filter(self.drops, summaries))
        removed_lines = _lines_of(dropped)
        log = []
        for entry in view.log:
            goes_with_summary = dropped and not entry.is_noted
            if goes_with_summary or self._tells_a_fact(entry.text):
                removed_lines.add(f"- {entry.text}")
            else:
                log.append(entry)
        scrubbed = structs.replace(
            view,
            buckets=tuple(self._bucket(bucket, removed_lines) for bucket in view.buckets),
            summary=None if view.summary in dropped else view.summary,
            chosen=tuple(summary for summary in view.chosen if summary not in dropped),
            log=tuple(log),
        )
        if scrubbed == view:
            return view
        return structs.replace(scrubbed, is_scrubbed=True)

    def is_in(self, rounds: Rounds) -> bool:
        """Tells whether hidden rounds hold any of the facts."""
        messages = (*rounds.earlier, rounds.answer, *rounds.results)
        return any(self._rewritten(raw, set()) is not raw for raw in messages)

    def excerpt(self, text: str) -> str:
        """Scrubs a text that was cut short, such as an error. It may hold any piece of a fact, so it goes whole."""
        said = spaced(text)
        has_value = any(value in said for _, value in self._statements)
        return GONE if self.holds_source or has_value or self._tells_a_fact(text) else text

    def _bucket(self, bucket: Bucket, removed_lines: set[str]) -> Bucket:
        """Scrubs a bucket. One that stands for a fact's source, or for the reply to it, loses the bare value too."""
        messages = [self._rewritten(raw, removed_lines) for raw in bucket.messages]
        near = [source.node for source in self._sources if bucket.start <= source.position <= bucket.end]
        if near:
            messages = [self.original(raw, near) for raw in messages]
        return structs.replace(bucket, messages=tuple(messages))

    def _rewritten(self, raw: bytes, removed_lines: set[str]) -> bytes:
        """Scrubs a message of our own making, in which whole lines may go."""

        def scrub_line(line: str) -> str:
            if self._tells_a_fact(line) or _is_part(line, removed_lines):
                return GONE
            return line

        def scrub(text: str) -> str:
            lines = self._quotes.replaced(text, GONE).split("\n")
            return "\n".join(map(scrub_line, lines))

        return self._message(raw, scrub)

    def _tells_a_fact(self, text: str) -> bool:
        if self._ids.search(text) or self._quotes.are_in(text):
            return True
        said = spaced(text)
        return any(value in said and subject in said for subject, value in self._statements)

    def _message(self, raw: bytes, scrub: Scrub) -> bytes:
        """Scrubs each text in a message, and returns the same object if none has changed."""
        items = self._api.items(raw)
        scrubbed = self._json(items, scrub)
        if scrubbed == items:
            return raw
        return self._api.pack(scrubbed)

    def _json(self, value: Any, scrub: Scrub, name: str = "") -> Any:
        if isinstance(value, list):
            return [self._json(inner, scrub) for inner in value]
        if name in _STRUCTURE:
            return value
        if isinstance(value, dict):
            return self._object(value, scrub)
        if not isinstance(value, str):
            return value
        if name == "arguments":
            return self._arguments(value, scrub)
        return scrub(value)

    def _object(self, fields: dict[str, Any], scrub: Scrub) -> dict[str, Any]:
        # The arguments of memory_write spread one fact over several fields.
        if "value" in fields:
            joined = " ".join(map(str, fields.values()))
            if self._tells_a_fact(joined):
                return dict.fromkeys(fields, GONE)
        return {name: self._json(value, scrub, name) for name, value in fields.items()}

    def _arguments(self, text: str, scrub: Scrub) -> str:
        """Scrubs a tool call's arguments, which are JSON inside a string, so that they stay JSON."""
        try:
            parsed = loads(text)
        except BadJson:
            return scrub(text)
        scrubbed = self._json(parsed, scrub)
        if scrubbed == parsed:
            return text
        return dumps(scrubbed).decode()


class Redactor:
    """Takes the quotes and values of some facts out of texts.

    A value alone may be any common word, so it goes only with its subject, in its source, or in the reply to that.
    """

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._quotes = Phrases(fact.quote for fact in facts)
        self._any_value = Phrases(fact.value for fact in facts)
        self._facts = facts

    def untold(self, text: str, beside: Collection[bytes | None]) -> str:
        """Returns a text without the facts. `beside` are the nodes that count as its own."""
        scrubbed = self._quotes.replaced(text, GONE)
        if not self._any_value.are_in(scrubbed):
            return scrubbed
        said = spaced(text)
        values = []
        for fact in self._facts:
            node = fact.source.node
            is_near_source = bool(node) and node in beside
            if is_near_source or spaced(fact.key[0]) in said:
                values.append(fact.value)
        return Phrases(values).replaced(scrubbed, GONE)


def _subject_and_value(fact: Fact) -> tuple[str, str]:
    return spaced(fact.key[0]), spaced(fact.value)


def _lines_of(summaries: Sequence[Summary]) -> set[str]:
    lines: set[str] = set()
    for summary in summaries:
        lines.update(summary.text.split("\n"))
    return {line for line in lines if line.strip()}


def _is_part(line: str, lines: set[str]) -> bool:
    """Tells whether a line is one of these or a part of one, since a summary may have been cut in mid-line."""
    if line in lines:
        return True
    return len(line) > _TELLING_CHARS and any(line in whole for whole in lines)
