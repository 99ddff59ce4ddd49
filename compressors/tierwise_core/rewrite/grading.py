"""Gives each step a tier by its age, and says which of its parts stay whole. Nothing is rendered yet."""

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tierwise_core.agents.claims import Key
from tierwise_core.agents.records import Record, records_of
from tierwise_core.agents.timeline import Dated, timeline
from tierwise_core.agents.working_state import Room, WorkingState, working_state
from tierwise_core.common.tool_roles import Vocabulary
from tierwise_core.common.transcript import Step
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, View
from tierwise_core.tiers import sizes
from tierwise_core.tiers.ladder import (
    BRIEF_DIGEST,
    DIGEST,
    EXCERPTS,
    LADDER,
    NO_THINKING,
    SUMMARY,
    WHOLE,
)

_NOTHING: frozenset[Key] = frozenset()


class Aim(NamedTuple):
    """The tokens that a rewrite may give to each part of the view."""

    ladder: int  # tiers 0 to 6
    glossary: int
    state: Room
    log: int  # the brief digest, beyond which steps leave the view even without a summary
    cut: int = 0  # the steps before this message go to the last tier, whatever room there is
    until: int | None = None  # the steps from this message on stay as they are, since the client will change them

    def within(self, tokens: int) -> "Aim":
        """Scales every part down, so that together they take no more than this."""
        total = self.ladder + self.glossary + self.state.total + self.log
        factor = min(1.0, tokens / max(1, total))

        def scaled(room: int) -> int:
            return int(room * factor)

        return self._replace(
            ladder=scaled(self.ladder),
            glossary=scaled(self.glossary),
            state=Room(scaled(self.state.total), scaled(self.state.files)),
            log=scaled(self.log),
        )


class Graded(NamedTuple):
    step: Step
    record: Record
    tier: int
    kept: Set[Key]
    tokens: int  # a guess
    is_collapsed: bool  # into a digest, or into nothing
    rounds: Bucket | None  # hidden rounds that stay with it


@dataclass(frozen=True)
class Grader:
    """Grades a history that is now sent under `view`."""

    history: History
    view: View
    aim: Aim
    vocabulary: Vocabulary

    @property
    def end(self) -> int:
        """Where the steps that may be shortened end."""
        newest_start = self.history.newest_start
        return newest_start if self.aim.until is None else min(newest_start, self.aim.until)

    @cached_property
    def records(self) -> dict[Step, Record]:
        return records_of(self.history, self.vocabulary)

    @cached_property
    def timeline(self) -> list[Dated]:
        return timeline(self.records)

    @cached_property
    def state(self) -> WorkingState:
        return working_state(self.history, self.timeline, self.aim.state)

    @cached_property
    def graded(self) -> list[Graded]:
        """The steps that may be shortened, oldest first. Each tier's share is filled from the newest step back."""
        history = self.history
        newest = history.tokens(self.end)
        tier = WHOLE
        room = self._share(WHOLE) - min(newest, self.aim.ladder / 10)
        graded = []
        for step in self._steps_newest_first():
            while True:
                if tier == SUMMARY or self._may_stand_at(step, tier):
                    candidate = self.at_tier(step, tier)
                    charge = _charge(candidate)
                    if tier == SUMMARY or charge <= room:
                        break
                tier += 1
                room += self._share(tier)
            room -= charge
            graded.append(candidate)
        return graded[::-1]

    def at_tier(self, step: Step, tier: int) -> Graded:
        """Says what a step would be like at a tier."""
        record = self.records[step]
        kept = self.state.kept.get(step.start, _NOTHING)
        rounds = self._rounds(step, tier)
        is_collapsed = self._collapses(step, tier)
        if is_collapsed:
            tokens = sizes.in_digest(record, tier, kept)
        elif tier >= EXCERPTS:
            tokens = sizes.in_own_shape(record, tier, kept)
        else:
            tokens = self.history.tokens(step.start, step.end)
        if tier == NO_THINKING:
            tokens -= record.thinking_tokens
        if rounds:
            tokens += rounds.tokens
        return Graded(step, record, tier, kept, max(0, tokens), is_collapsed, rounds)

    def _steps_newest_first(self) -> list[Step]:
        span = range(self.history.opening_end, self.end)
        steps = []
        for step in reversed(self.records):
            is_shortened = step.start in span and step.role != "system"
            if is_shortened and not self._is_replaced(step) and not self.history.follows_reference(step):
                steps.append(step)
        return steps

    def _is_replaced(self, step: Step) -> bool:
        """Whether the model has put a summary of its own in a step's place."""
        for own in self.view.chosen:
            if own.start <= step.start < own.end:
                return not self.history.lasts(step)
        return False

    def _share(self, tier: int) -> float:
        if tier == BRIEF_DIGEST:
            return self.aim.log
        return LADDER[tier].share * self.aim.ladder

    def _may_stand_at(self, step: Step, tier: int) -> bool:
        if step.start < self.aim.cut:
            return False
        summary = self.view.summary
        is_summarised = summary and step.end <= summary.end
        if tier == BRIEF_DIGEST and is_summarised:
            return False
        return tier >= self.view.tier_at(step.start)  # tiers never rise

    def _collapses(self, step: Step, tier: int) -> bool:
        kept = self.state.kept.get(step.start, _NOTHING)
        if tier < DIGEST or any(part != "written" for part, _ in kept):
            return False
        return not self.history.lasts(step) and self._rounds(step, tier) is None

    def _rounds(self, step: Step, tier: int) -> Bucket | None:
        """What the model has just fetched with our tools lasts through one more rewrite, to spare it a third fetch."""
        if step.start < max(self.view.whole_from, self.aim.cut):
            return None
        bucket = self.view.bucket_at(step.start)
        if bucket is None or bucket.kind != "round":
            return None
        if tier <= NO_THINKING or bucket.start in self._fetched:
            return bucket
        return None

    @cached_property
    def _fetched(self) -> set[int]:
        """The starts of the newest hidden rounds, as many as the room for files holds."""
        room = self.aim.state.files
        starts = set()
        for bucket in reversed(self.view.buckets):
            is_new = bucket.start >= self.view.whole_from
            if bucket.kind == "round" and is_new and bucket.tokens <= room:
                room -= bucket.tokens
                starts.add(bucket.start)
        return starts


def _charge(graded: Graded) -> int:
    """What a step takes of its tier's share. Its parts in the working state have a room of their own."""
    if graded.tier >= DIGEST and not graded.is_collapsed:
        return 0
    if not graded.kept:
        return graded.tokens
    if graded.is_collapsed:
        return sizes.in_digest(graded.record, graded.tier)
    kept_tokens = sizes.in_own_shape(graded.record, DIGEST, graded.kept)
    return max(0, graded.tokens - kept_tokens)
