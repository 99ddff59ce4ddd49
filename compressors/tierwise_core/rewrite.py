"""A rewrite: the steps after some boundary are graded by age again, and the buckets before it stay as they are."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from tierwise_core.history import History
from tierwise_core.profiles import Profile
from tierwise_core.recall.carried import carried
from tierwise_core.tiers import digests, excerpts, glossary
from tierwise_core.tiers.ladder import (
    ARGUMENT_STUBS,
    BRIEF_DIGEST,
    DIGEST,
    EXCERPTS,
    GLOSSARY_SHARE,
    LADDER,
    NO_THINKING,
    SUMMARY,
    WHOLE,
)
from tierwise_core.tiers.marks import Marks
from tierwise_core.tiers.render import Draft, Renderer
from tierwise_core.transcript import Media, Part, Result, Role, Step, Text, message_id, span_id
from tierwise_core.view import Bucket, View

EVERYTHING = SUMMARY + 1  # the level of a rewrite that keeps no bucket
_BRIDGE_TEXT: dict[Role, str] = {"assistant": "Noted.", "user": "Continue."}


def boundary(history: History, view: View, level: int) -> int:
    """Where a rewrite starts that keeps the buckets of tier `level` and older."""
    ends = [bucket.end for bucket in view.buckets if bucket.tier >= level and bucket.start < bucket.end <= view.tail]
    return max([history.opening_end, *ends])


def rewrite(history: History, view: View, level: int, target: int, profile: Profile, readable: bool) -> View:
    """A view of about `target` tokens, if the buckets that it keeps are within their shares."""
    renderer, start = Renderer(history, profile, readable), boundary(history, view, level)
    ceiling = SUMMARY if level == EVERYTHING else min(level, BRIEF_DIGEST)
    steps = [step for step in history.steps if start <= step.start < history.newest_start]
    drafts = _grade(renderer, view, steps, ceiling, target)
    tail = max([start, *(draft.step.end for draft in drafts if draft.tier > NO_THINKING)])

    buckets = [bucket for bucket in view.buckets if bucket.start < start]
    buckets += _oldest(renderer, [draft.step for draft in drafts if draft.tier == SUMMARY], target)
    buckets += _graded(renderer, [draft for draft in drafts if NO_THINKING < draft.tier < SUMMARY])
    young = _young(renderer, view, drafts, tail)
    again = carried(history, view, tail, target, readable)
    buckets += _glossary(renderer, View((*buckets, *young)), tail, int(target * GLOSSARY_SHARE), again)
    new = structs.replace(view, buckets=tuple(_bridged(renderer, [*buckets, *young])), tail=tail)
    return without_thinking(history, new, profile) if profile.bound_thinking else _untied(renderer, new)


def without_thinking(history: History, view: View, profile: Profile) -> View:
    """Drops all thinking, for a provider that binds it to the exact history that it was produced after."""
    renderer, dialect, changed = Renderer(history, profile, readable=False), history.dialect, []
    for piece in view.pieces(history):
        index, facts = piece.end - 1, history.facts[piece.end - 1]
        if piece.bucket is None and (facts.thinks or facts.leans) and index >= history.floor:
            changed.append(renderer.edited(index, NO_THINKING, [()]))
    for bucket in view.buckets:
        if bucket.start >= view.tail and bucket.end > bucket.start and bucket.tier != NO_THINKING:
            messages = tuple(dialect.without_thinking(raw, profile) for raw in bucket.messages)
            changed.append(structs.replace(bucket, messages=messages))
    return view.with_buckets(changed)


def _untied(renderer: Renderer, view: View) -> View:
    """Takes the ids off answers that may lean on reasoning which is gone."""
    history, changed, gone = renderer.history, [], False
    for index, facts in enumerate(history.facts):
        if facts.thinks or facts.role == "user":
            gone = facts.thinks and view.tier_at(index) > WHOLE
        elif facts.leans and gone and index >= view.tail and view.bucket_at(index) is None:
            changed.append(renderer.edited(index, NO_THINKING, [()]))
    return view.with_buckets(changed)


def squeezed(history: History, view: View, room: int, profile: Profile, readable: bool, typed_too: bool) -> View:
    """Excerpts what is otherwise never shortened, largest first, until the whole history takes `room` tokens."""
    renderer = Renderer(history, profile, readable)
    kinds = (Result, Text, Media) if typed_too else (Result,)
    indexes = [*range(history.floor, history.opening_end), *range(history.newest_start, len(history))]
    indexes = [index for index in indexes if history.facts[index].role != "system"]
    room -= view.tokens(history) - sum(history.facts[index].tokens for index in indexes)
    changed = []
    for done, index in enumerate(sorted(indexes, key=lambda index: history.facts[index].tokens)):
        share, tokens = max(100, room // (len(indexes) - done)), history.facts[index].tokens
        parts = [part for part in history.parts(index) if isinstance(part, kinds)]
        if tokens > share and parts:
            marks = Marks(message_id(index), readable)
            edits = [(part, _cut(part, 0.7 * share / tokens, marks)) for part in parts]
            changed.append(renderer.edited(index, EXCERPTS, [edits], thinking=not profile.bound_thinking))
            tokens = changed[-1].tokens
        room -= tokens
    view = view.with_buckets(changed)
    return without_thinking(history, view, profile) if profile.bound_thinking else view


def _cut(part: Part, fraction: float, marks: Marks) -> str:
    if isinstance(part, Media):
        return marks(f"{part.kind} left out")
    return excerpts.excerpt(part.text, max(200, int(len(part.text) * fraction)), marks)


def _grade(renderer: Renderer, view: View, steps: Sequence[Step], ceiling: int, target: int) -> list[Draft]:
    """Fills each tier's share, from the newest step back."""
    history, drafts = renderer.history, []
    for step in history.steps:
        if step.start >= history.newest_start:
            renderer.note_results(step)
    tier, room = WHOLE, LADDER[WHOLE].share * target - min(history.tokens(history.newest_start), target / 20)
    for step in reversed(steps):
        if step.role == "system":
            continue
        reached = min(ceiling, view.tier_at(step.start)) if tier < ceiling else tier
        while True:
            if tier >= reached:
                draft = Draft(step, tier, 0) if tier == SUMMARY else renderer.draft(step, tier)
                if tier <= NO_THINKING and (held := view.bucket_at(step.start)) and held.kind == "round":
                    draft = draft._replace(tokens=draft.tokens + held.tokens - history.tokens(held.start, held.end))
                if draft.tokens <= room or tier == ceiling:
                    break
            tier += 1
            room += LADDER[tier].share * target
        room -= draft.tokens
        drafts.append(draft)
        if tier <= EXCERPTS:
            renderer.note_results(step)
    return drafts[::-1]


def _lasts(history: History, step: Step) -> bool:
    return any(facts.lasting or facts.role == "system" for facts in history.facts[step.start : step.end])


def _graded(renderer: Renderer, drafts: Sequence[Draft]) -> Iterator[Bucket]:
    """One bucket for each unbroken run of steps in one tier and one shape."""
    run: list[Draft] = []
    for draft in drafts:
        if draft.tier >= DIGEST and _lasts(renderer.history, draft.step):
            draft = renderer.draft(draft.step, ARGUMENT_STUBS)._replace(tier=draft.tier)
        last = run[-1] if run else None
        if last and (last.tier, last.step.end, bool(last.edits)) != (draft.tier, draft.step.start, bool(draft.edits)):
            yield renderer.bucket(run)
            run = []
        run.append(draft)
    if run:
        yield renderer.bucket(run)


def _oldest(renderer: Renderer, steps: Sequence[Step], target: int) -> list[Bucket]:
    """The last tier, which has one size however many steps it holds."""
    if not steps:
        return []
    history = renderer.history
    buckets = list(_graded(renderer, [Draft(step, SUMMARY, 0) for step in steps]))
    lines = digests.outline(history, steps, int(LADDER[SUMMARY].share * target), renderer.readable)
    heading = digests.heading(Marks(span_id(steps[0].start, steps[-1].end), renderer.readable))
    # System messages stay in place and split the span. The text goes in its first part.
    for number, bucket in enumerate(buckets):
        if bucket.kind == "digest":
            buckets[number] = renderer.said(bucket.start, bucket.end, "digest", SUMMARY, "\n".join([heading, *lines]))
            break
    return buckets


def _young(renderer: Renderer, view: View, drafts: Sequence[Draft], tail: int) -> list[Bucket]:
    """After the glossary, messages stay the client's own unless they lose their thinking."""
    history = renderer.history
    kept = [bucket for bucket in view.buckets if tail <= bucket.start < bucket.end and bucket.kind != "noted"]
    stripped = [
        renderer.edited(index, NO_THINKING, [()])
        for draft in drafts
        if draft.tier == NO_THINKING
        for index in range(draft.step.start, draft.step.end)
        if history.facts[index].thinks and not any(bucket.start <= index < bucket.end for bucket in kept)
    ]
    return sorted([*kept, *stripped], key=lambda bucket: bucket.start)


def _glossary(renderer: Renderer, view: View, tail: int, tokens: int, again: Sequence[str]) -> list[Bucket]:
    history, dialect = renderer.history, renderer.history.dialect
    if tail <= history.opening_end:
        return []
    visible = "\n".join(
        glossary.readable_text(
            dialect.parts(dialect.items(piece.raw)) if piece.bucket else history.parts(piece.end - 1)
        )
        for piece in view.pieces(history)
        if piece.end > history.floor
    )
    lines = glossary.glossary(history, "\n".join([visible, *again]), tokens)
    marks = Marks(span_id(history.opening_end, tail), renderer.readable)
    heading = marks("names and lines from the turns above, for reference; they may be out of date")
    sections = ["\n".join([heading, *lines]), *again] if lines else again
    return [renderer.said(tail, tail, "glossary", WHOLE, "\n\n".join(sections))] if sections else []


def _bridged(renderer: Renderer, buckets: Sequence[Bucket]) -> Iterator[Bucket]:
    """Puts a turn between any two messages that the client never had side by side, and that may not be."""
    history = renderer.history
    real = [bucket for bucket in buckets if bucket.kind != "bridge"]
    position, previous, ours = 0, None, False

    def bridge(at: int, following: Role) -> Iterator[Bucket]:
        between: tuple[Role, ...] = history.dialect.bridges.get((previous, following), ()) if previous else ()
        for role in between:
            yield renderer.said(at, at, "bridge", WHOLE, _BRIDGE_TEXT[role], role)

    for bucket in (*real, None):
        if position < (end := bucket.start if bucket else len(history)):
            if ours:
                yield from bridge(position, history.facts[position].role)
            previous, ours = history.facts[end - 1].role, False
        if bucket is None:
            return
        made = bucket.kind in ("digest", "glossary")
        if bucket.roles:
            if ours or made:
                yield from bridge(bucket.start, bucket.roles[0])
            previous = bucket.roles[-1]
        yield bucket
        position, ours = bucket.end, made
