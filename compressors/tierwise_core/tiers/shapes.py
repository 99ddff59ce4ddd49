"""Tiers 2 to 5: a step in its own shape, with shorter results and arguments.

The model's own prose is never cut here, because models imitate their earlier turns, marks and all.
"""

from collections.abc import Set
from typing import NamedTuple

from tierwise_core.agents import words
from tierwise_core.agents.actions import Action
from tierwise_core.agents.claims import ERRORS_TOKENS, Key
from tierwise_core.agents.envelopes import unwrapped
from tierwise_core.agents.records import Record
from tierwise_core.apis.requests import Edits
from tierwise_core.common.exact_json import BadJson, dumps, loads
from tierwise_core.common.transcript import Call, Media, Part, Result, Text
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.ladder import ALL, ARGUMENT_STUBS, DIGEST, LADDER, NO_THINKING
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
            if text is not None and (isinstance(part, Media) or len(text) < len(part.text)):
                edits.append((part, text))
        return edits

    def _shortened(self, part: Part, is_answer: bool, placeholder: Placeholder) -> str | None:
        if self.tier == NO_THINKING and not isinstance(part, Result):
            return None
        if isinstance(part, Media) and ("media", "") not in self.kept:
            return placeholder(f"{part.kind} left out")
        if isinstance(part, Text) and not is_answer:
            return self._in_users_name(part.text, placeholder)
        rung = LADDER[min(self.tier, ARGUMENT_STUBS)]
        if isinstance(part, Call) and not self.kept & {("call", part.id), ("written", part.id)}:
            return _arguments(part, rung.argument_chars, placeholder)
        if isinstance(part, Result):
            return self._result(part, rung.result_chars, placeholder)
        return None

    def _in_users_name(self, text: str, placeholder: Placeholder) -> str:
        kind = words.kind_of(text)
        if (kind, "") in self.kept or kind == "typed":
            return text
        if kind == "aside":
            return excerpts.preview(text, _ASIDE_CHARS, placeholder)
        chars = LADDER[DIGEST if self.tier <= DIGEST else DIGEST + 1].prose_chars
        return excerpts.head_and_tail(text, chars, placeholder)

    def _result(self, result: Result, chars: int, placeholder: Placeholder) -> str:
        actions = [action for action in self.record.actions if action.id == result.call_id]
        if len(actions) != 1:  # its call is of a kind that we never edit, or shares its id
            if ("result", result.call_id) in self.kept:
                return result.text
            return excerpts.excerpt(result.text, max(chars, _FAILURE_CHARS), placeholder)
        [action] = actions
        text = lean(result.text, action, placeholder)
        if chars == ALL or ("result", action.id) in self.kept:
            return text
        if ("errors", action.id) in self.kept:
            short = excerpts.head_and_tail(text, _ERRORS_CHARS // 2, placeholder, errors=_ERRORS_CHARS // 2)
        else:
            short = _short_result(text, result.text, action, chars, placeholder)
        riders = words.riders(text) if ("riders", action.id) in self.kept else []
        return "\n\n".join([short, *(rider for rider in riders if rider not in short)])


def _short_result(text: str, original: str, action: Action, chars: int, placeholder: Placeholder) -> str:
    if len(text) <= SHORT_RESULT_CHARS:
        return text
    ending = action.ending
    if ending.failed:
        chars = max(chars, _FAILURE_CHARS)
    elif action.role in ("read", "edit", "write"):  # the two ends of a file are of no use, nor is the echo of an edit
        chars = 0
    if chars:
        short = excerpts.excerpt(text, chars, placeholder)
        may_hide_ending = ending.failed and short != text and text.startswith("{")
        return f"{placeholder(ending.text)}\n{short}" if may_hide_ending else short
    size = f"{size_of(unwrapped(original).output)} left out"
    return placeholder(f"{ending.text}; {size}" if ending.text else size)


def _arguments(call: Call, chars: int, placeholder: Placeholder) -> str:
    """Shortens a call's arguments. JSON stays valid, since some servers parse past calls."""
    if chars == ALL or len(call.text) <= chars:
        return call.text
    if call.free_text:
        return excerpts.head_and_tail(call.text, 2 * chars, placeholder)
    try:
        value = loads(call.text)
    except BadJson:  # the provider took it as it is
        preview = excerpts.preview(call.text, chars, placeholder)
        return dumps({"arguments": preview}).decode()
    short = excerpts.shorten_values(value, chars, placeholder, _ARRAY_ITEMS)
    return call.text if short == value else dumps(short).decode()
