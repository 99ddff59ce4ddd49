"""Steps at a tier, as bytes on the wire."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tierwise_core.apis.requests import Edits
from tierwise_core.common.counting import FRAMING_TOKENS, rough_tokens, tokens_of
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Call, Media, Part, Result, Role, Step, Thinking, message_id, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, Kind
from tierwise_core.tiers import digests, ladder, rungs
from tierwise_core.tiers.placeholders import Placeholder


class Draft(NamedTuple):
    """A step at a tier, not yet written out."""

    step: Step
    tier: int
    tokens: int  # an estimate
    edits: Sequence[Edits] = ()  # for each message
    lines: Sequence[str] = ()  # for a digest


class Renderer:
    def __init__(self, history: History, profile: Profile, readable: bool) -> None:
        self.history, self.profile, self.readable = history, _as_observed(history, profile), readable
        self._later: dict[str, int] = {}  # calls and results, and the newest message that has each

    def forget_results(self) -> None:
        self._later.clear()

    def note_results(self, step: Step) -> None:
        """Steps are met newest first, so that an older one can tell that its result was superseded."""
        calls = self._calls(step)
        for index in range(step.start + 1, step.end):
            for part in self.history.parts(index):
                if isinstance(part, Result) and not part.failed:
                    for key in self._keys(part, calls):
                        self._later.setdefault(key, index)

    def draft(self, step: Step, tier: int) -> Draft:
        history, span = self.history, range(step.start, step.end)
        if tier == ladder.WHOLE:
            return Draft(step, tier, history.tokens(step.start, step.end))
        if tier >= ladder.DIGEST:
            lines = digests.step_lines(history, step, tier > ladder.DIGEST, self.readable)
            return Draft(step, tier, sum(map(rough_tokens, lines)), lines=lines)
        calls = self._calls(step)
        edits = [self._edits(index, tier, calls, step.end) for index in span]
        return Draft(step, tier, sum(map(self._estimate, span, edits)), edits)

    def bucket(self, drafts: Sequence[Draft]) -> Bucket:
        """Neighbouring steps of one tier."""
        start, end, tier = drafts[0].step.start, drafts[-1].step.end, drafts[0].tier
        if not drafts[0].edits:
            return self.digest(start, end, tier, [line for draft in drafts for line in draft.lines])
        edits = [message_edits for draft in drafts for message_edits in draft.edits]
        return self.edited(start, tier, edits)

    def edited(self, start: int, tier: int, edits: Sequence[Edits], thinking: bool = False) -> Bucket:
        """Messages from `start` on, each with its edits."""
        api, messages, tokens, changed = self.history.api, [], 0, list[Part]()
        for index, changes in enumerate(edits, start):
            items, info = self.history.items(index), self.history.info[index]
            api.edit(items, changes)
            if (info.thinks or info.needs_reasoning_item) and not thinking:
                items = api.drop_thinking(items, self.profile)
            messages.append(api.pack(items))
            if changes or info.thinks:
                changed += api.parts(api.items(messages[-1]))
            else:
                tokens += info.tokens
        tokens += tokens_of(changed, self.history.count) if changed else 0
        roles = tuple(info.role for info in self.history.info[start : start + len(edits)])
        return Bucket(start, start + len(edits), "steps", tier, tokens, tuple(messages), roles)

    def digest(self, start: int, end: int, tier: int, lines: Sequence[str]) -> Bucket:
        if not lines:
            return Bucket(start, end, "digest", tier, 0, (), ())
        heading = digests.heading(Placeholder(span_id(start, end), self.readable))
        return self.said(start, end, "digest", tier, "\n".join([heading, *lines]))

    def said(self, start: int, end: int, kind: Kind, tier: int, text: str, role: Role = "user") -> Bucket:
        """One message of our own."""
        raw = self.history.api.pack(self.history.api.say(role, text, self.profile))
        return Bucket(start, end, kind, tier, self.history.count(text) + FRAMING_TOKENS, (raw,), (role,))

    def _calls(self, step: Step) -> dict[str, Call]:
        return {part.id: part for part in self.history.parts(step.start) if isinstance(part, Call)}

    def _keys(self, result: Result, calls: dict[str, Call]) -> list[str]:
        call = calls.get(result.call_id)
        return [result.text, f"{call.name}\0{call.text}"] if call else [result.text]

    def _edits(self, index: int, tier: int, calls: dict[str, Call], step_end: int) -> Edits:
        placeholder, edits = Placeholder(message_id(index), self.readable), []
        for part in self.history.parts(index):
            tool, repeated_at = "", None
            if isinstance(part, Result):
                tool = calls[part.call_id].name if part.call_id in calls else ""
                later = (self._later.get(key, 0) for key in self._keys(part, calls))
                repeated_at = next((message_id(found) for found in later if found >= step_end), None)
            context = rungs.Context(placeholder, tool, repeated_at, self.history.info[index].acts_in_text)
            text = ladder.shorten(part, tier, context)
            if text is not None and (isinstance(part, Media) or len(text) < len(part.text)):
                edits.append((part, text))
        return edits

    def _estimate(self, index: int, edits: Edits) -> int:
        """Counting is the dearest part of a rewrite, so it waits until a step's tier is settled."""
        info = self.history.info[index]
        if not edits and not info.thinks:
            return info.tokens
        changed = {part.at: text for part, text in edits}
        kept = [part for part in self.history.parts(index) if not isinstance(part, Thinking)]
        return sum(FRAMING_TOKENS + rough_tokens(changed.get(part.at, part.text)) for part in kept)


def _as_observed(history: History, profile: Profile) -> Profile:
    """A deployment's name says nothing of its model, but its answers do."""
    last = next((index for index in reversed(range(len(history))) if history.info[index].thinks), None)
    if profile.name == "other" and last is not None and history.parts(last)[0].at == (0, "reasoning_content"):
        return replace(profile, needs_reasoning=True)
    return profile
