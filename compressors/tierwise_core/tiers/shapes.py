"""Tiers 2 to 5: a step in its own shape, with shorter results and arguments.

The model's own prose is never cut here, because models imitate their earlier turns, marks and all.
"""

from collections.abc import Set
from typing import NamedTuple

from tierwise_core.agents import words
from tierwise_core.agents.actions import FILE_ROLES, Action
from tierwise_core.agents.claims import ERRORS_TOKENS, Key, What, keeps_call
from tierwise_core.agents.endings import Ending, confirms_edit
from tierwise_core.agents.envelopes import unwrapped
from tierwise_core.agents.records import Record
from tierwise_core.apis.requests import Edits
from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.common.media import without_encoded
from tierwise_core.common.transcript import Call, Media, Part, Result, Text
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.ladder import ALL, NO_THINKING, Tier, paste_chars, shape_at
from tierwise_core.tiers.lean import lean
from tierwise_core.tiers.placeholders import Placeholder, size_of

SHORT_RESULT_CHARS = 180  # a stub would save next to nothing
_FAILURE_CHARS = 300
_ASIDE_CHARS = 100
_ERRORS_CHARS = ERRORS_TOKENS * 7 // 2
_ARRAY_ITEMS = 10


class Shaping(NamedTuple):
    """One step, its tier, and the parts of it that belong to the working state."""

    record: Record
    tier: int
    kept: Set[Key]

    def edits(self, parts: list[Part], is_answer: bool, placeholder: Placeholder) -> Edits:
        """Lists the parts of one message that become shorter, each with its new text."""
        edits = []
        for part in parts:
            text = self._shortened(part, is_answer, placeholder)
            if text is None:
                continue
            if isinstance(part, Media) or len(text) < len(part.text):
                edits.append((part, text))
        return edits

    @property
    def _rung(self) -> Tier:
        return shape_at(self.tier)

    def _keeps(self, what: What, call_id: str = "") -> bool:
        return (what, call_id) in self.kept

    def _shortened(self, part: Part, is_answer: bool, placeholder: Placeholder) -> str | None:
        if isinstance(part, Result):
            return self._result(part, placeholder)
        if self.tier == NO_THINKING:
            return None
        if isinstance(part, Media) and not self._keeps("media"):
            return placeholder(f"{part.kind} left out")
        if isinstance(part, Text) and not is_answer:
            return self._in_users_name(part.text, placeholder)
        if isinstance(part, Call) and not keeps_call(self.kept, part.id):
            return _arguments(part, self._rung.argument_chars, placeholder)
        return None

    def _in_users_name(self, text: str, placeholder: Placeholder) -> str:
        kind = words.kind_of(text)
        if kind == "typed" or self._keeps(kind):
            return text
        if kind == "aside":
            return excerpts.preview(text, _ASIDE_CHARS, placeholder)
        return excerpts.head_and_tail(text, paste_chars(self.tier), placeholder)

    def _result(self, result: Result, placeholder: Placeholder) -> str:
        chars = self._rung.result_chars
        is_kept = self._keeps("result", result.call_id)
        action = self._action(result.call_id)
        if action is None:
            if is_kept:
                return result.text
            chars = max(chars, _FAILURE_CHARS)
            return excerpts.excerpt(_without_files(result.text, placeholder), chars, placeholder)

        text = lean(result.text, action, placeholder)
        if is_kept or chars == ALL:
            return text
        text = _without_files(text, placeholder)
        if self._keeps("errors", action.id):
            half = _ERRORS_CHARS // 2
            short = excerpts.head_and_tail(text, half, placeholder, errors=half)
        else:
            short = _short_result(text, result.text, action, chars, placeholder)
        if self._keeps("riders", action.id):
            return _with_riders(short, text)
        return short

    def _action(self, call_id: str) -> Action | None:
        """Finds a result's action. There is none if its call is of a kind that we never edit, or shares its id."""
        found = []
        for action in self.record.actions:
            if action.id == call_id:
                found.append(action)
        return found[0] if len(found) == 1 else None


def _with_riders(short: str, whole: str) -> str:
    texts = [short]
    for rider in words.riders(whole):
        if rider not in short:
            texts.append(rider)
    return "\n\n".join(texts)


def _without_files(text: str, placeholder: Placeholder) -> str:
    """A piece of a file in base64 tells the model nothing, so an excerpt spends no room on one."""
    return without_encoded(text, lambda kind: placeholder(f"{kind} in base64 left out"))


def _short_result(text: str, original: str, action: Action, chars: int, placeholder: Placeholder) -> str:
    if len(text) <= SHORT_RESULT_CHARS:
        return text
    ending = action.ending
    if ending.failed:
        return _short_failure(text, ending, chars, placeholder)
    if chars and action.role not in FILE_ROLES:  # the two ends of a file are of no use, nor is the echo of an edit
        return excerpts.excerpt(text, chars, placeholder)
    output = unwrapped(original).output
    stub = f"{size_of(output)} left out"
    if ending.text:
        stub = f"{ending.text}; {stub}"
    elif action.changes_files and confirms_edit(output):
        stub = f"it worked; {stub}"
    return placeholder(stub)


def _short_failure(text: str, ending: Ending, chars: int, placeholder: Placeholder) -> str:
    chars = max(chars, _FAILURE_CHARS)
    short = excerpts.excerpt(text, chars, placeholder)
    if short == text or not text.startswith("{"):
        return short
    mark = placeholder(ending.text)  # an outline of JSON may lack the field that said so
    return f"{mark}\n{short}"


def _arguments(call: Call, chars: int, placeholder: Placeholder) -> str:
    """Shortens a call's arguments. JSON stays valid, since some servers parse past calls."""
    text = call.text
    if len(text) <= chars:
        return text
    if call.free_text:
        return excerpts.head_and_tail(text, 2 * chars, placeholder)
    try:
        value = loads(text)
    except BadJson:  # the provider took it as it is
        preview = excerpts.preview(text, chars, placeholder)
        return dumps({"arguments": preview}).decode()
    short = excerpts.shorten_values(value, chars, placeholder, _ARRAY_ITEMS)
    if short == value:
        return text
    return dumps(short).decode()
