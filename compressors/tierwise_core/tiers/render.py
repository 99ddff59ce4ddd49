"""Steps at a tier, as bytes on the wire."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from tierwise_core.apis.requests import Edits
from tierwise_core.common.counting import FRAMING_TOKENS, tokens_of
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Role, Step, message_id, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, Kind
from tierwise_core.tiers.placeholders import Placeholder
from tierwise_core.tiers.shapes import Shaping


class Renderer:
    def __init__(self, history: History, profile: Profile, readable: bool) -> None:
        """`readable` says that the model has a tool that returns originals."""
        self.history = history
        self.profile = _as_observed(history, profile)
        self.readable = readable

    def placeholder(self, start: int, end: int) -> Placeholder:
        return Placeholder(span_id(start, end), self.readable)

    def shaped(self, step: Step, shaping: Shaping) -> Bucket:
        """Writes one step in its own shape."""
        history = self.history
        edits = []
        for index in range(step.start, step.end):
            is_answer = history.info[index].role == "assistant"
            placeholder = Placeholder(message_id(index), self.readable)
            edits.append(shaping.edits(history.parts(index), is_answer, placeholder))
        return self.edited(step.start, shaping.tier, edits)

    def edited(self, start: int, tier: int, edits: Sequence[Edits], thinking: bool = False) -> Bucket:
        """Writes the messages from `start` on, each with its edits, and without their thinking unless asked."""
        history = self.history
        api = history.api
        messages = []
        tokens = 0
        for index, changes in enumerate(edits, start):
            message = history.info[index]
            items = history.items(index)
            api.edit(items, changes)
            if (message.thinks or message.needs_reasoning_item) and not thinking:
                items = api.drop_thinking(items, self.profile)
            if self._signs_calls:
                items = api.with_signed_call(items)
            raw = api.pack(items)
            messages.append(raw)
            if changes or message.thinks:
                tokens += tokens_of(list(api.parts(api.items(raw))), history.count)
            else:
                tokens += message.tokens
        end = start + len(edits)
        roles = tuple(message.role for message in history.info[start:end])
        return Bucket(start, end, "steps", tier, tokens, tuple(messages), roles)

    def said(self, start: int, end: int, kind: Kind, tier: int, text: str, role: Role = "user") -> Bucket:
        """Writes one message of our own."""
        api = self.history.api
        raw = api.pack(api.say(role, text, self.profile))
        tokens = self.history.count(text) + FRAMING_TOKENS
        return Bucket(start, end, kind, tier, tokens, (raw,), (role,))

    @cached_property
    def _signs_calls(self) -> bool:
        history = self.history
        for raw, message in zip(history.messages, history.info, strict=True):
            if message.role == "assistant" and history.api.has_signed_call(raw):
                return True
        return False


def _as_observed(history: History, profile: Profile) -> Profile:
    """A model's name doesn't say what its host demands, but the answers that the client sends back do."""
    messages = zip(history.messages, history.info, strict=True)
    answers = (raw for raw, message in messages if message.role == "assistant")
    return replace(profile, needs_reasoning=history.api.needs_reasoning(profile, answers))
