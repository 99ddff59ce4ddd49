"""Takes forgotten facts out of what we have stored: views, summaries, hidden rounds, and originals."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from msgspec import structs

from tierwise_core.apis.api import Api
from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.conversation.view import Summary, View
from tierwise_core.memory.facts import Fact, words
from tierwise_core.steering.rounds import Rounds

GONE = "[forgotten]"
_STRUCTURE = ("type", "role", "id", "name", "call_id", "tool_call_id", "tool_use_id", "signature", "encrypted_content")


class Scrubber:
    def __init__(self, facts: Sequence[Fact], api: Api, holds_source: bool) -> None:
        """A summary may retell a fact in any words, so with `holds_source` all summaries go."""
        self._api, self._holds_source = api, holds_source
        self._quotes = re.compile("|".join(_pattern(fact.quote) for fact in facts if fact.quote != GONE) or "(?!)")
        self._ids = re.compile("|".join(rf'(?<!\w){fact.id}(?= ["n])' for fact in facts))
        self._facts = facts
        self._pairs = {(_spaced(fact.key[0]), _spaced(fact.value)) for fact in facts}

    def original(self, raw: bytes, beside: Collection[bytes | None]) -> bytes:
        """`beside` are the nodes of the message and of the one that it follows."""
        return self._message(raw, lambda text: untold(text, self._facts, beside))

    def drops(self, summary: Summary) -> bool:
        return self._holds_source or self._tells("\n".join([summary.text, *summary.log]))

    def view(self, view: View) -> View:
        """The same object if there was nothing to remove. Otherwise the next request is a rewrite."""
        dropped = [summary for summary in (view.summary, *view.chosen) if summary and self.drops(summary)]
        log = tuple(entry for entry in view.log if not self._tells(entry.text) and (entry.is_noted or not dropped))
        retold = {line for summary in dropped for line in summary.text.split("\n") if line.strip()}
        retold |= {f"- {entry.text}" for entry in view.log if entry not in log}
        buckets = tuple(
            structs.replace(bucket, messages=tuple(self._derived(raw, retold) for raw in bucket.messages))
            for bucket in view.buckets
        )
        summary, chosen = (
            None if view.summary in dropped else view.summary,
            tuple(s for s in view.chosen if s not in dropped),
        )
        new = structs.replace(view, buckets=buckets, summary=summary, chosen=chosen, log=log)
        return view if new == view else structs.replace(new, is_scrubbed=True)

    def is_in(self, rounds: Rounds) -> bool:
        return any(self._derived(raw, set()) is not raw for raw in (*rounds.earlier, rounds.answer, *rounds.results))

    def _derived(self, raw: bytes, retold: set[str]) -> bytes:
        def scrub(text: str) -> str:
            lines = self._quotes.sub(GONE, text).split("\n")
            return "\n".join(GONE if self._tells(line) or _is_part(line, retold) else line for line in lines)

        return self._message(raw, scrub)

    def _tells(self, text: str) -> bool:
        if self._ids.search(text) or self._quotes.search(text):
            return True
        spaced = _spaced(text)
        return any(value in spaced and subject in spaced for subject, value in self._pairs)

    def _message(self, raw: bytes, scrub: Callable[[str], str]) -> bytes:
        items = self._api.items(raw)
        return raw if (scrubbed := self._value(items, scrub)) == items else self._api.pack(scrubbed)

    def _value(self, value: Any, scrub: Callable[[str], str], name: str = "") -> Any:
        if isinstance(value, list):
            return [self._value(inner, scrub) for inner in value]
        if not isinstance(value, str | dict) or name in _STRUCTURE:
            return value
        if isinstance(value, dict):
            # The arguments of memory_write spread one fact over several fields.
            if "value" in value and self._tells(" ".join(map(str, value.values()))):
                return dict.fromkeys(value, GONE)
            return {key: self._value(inner, scrub, key) for key, inner in value.items()}
        if name == "arguments":
            try:
                parsed = loads(value)
            except BadJson:
                return scrub(value)
            return value if (scrubbed := self._value(parsed, scrub)) == parsed else dumps(scrubbed).decode()
        return scrub(value)


def untold(text: str, facts: Sequence[Fact], beside: Collection[bytes | None]) -> str:
    """A value alone may be any common word, so it goes only with its subject, in its source, or in the reply."""
    scrubbed = text
    for fact in facts:
        scrubbed = re.sub(_pattern(fact.quote), GONE, scrubbed)
    for fact in facts:
        value = re.compile(rf"(?<![a-z0-9]){_pattern(fact.value)}(?![a-z0-9])", re.IGNORECASE)
        is_near = fact.source.node != b"" and fact.source.node in beside
        if value.search(scrubbed) and (is_near or _spaced(fact.key[0]) in _spaced(text)):
            scrubbed = value.sub(GONE, scrubbed)
    return scrubbed


def _pattern(phrase: str) -> str:
    return r"\s+".join(map(re.escape, phrase.split()))


def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


def _is_part(line: str, lines: set[str]) -> bool:
    """A summary may have been cut in mid-line."""
    return line in lines or (len(line) > 20 and any(line in whole for whole in lines))
