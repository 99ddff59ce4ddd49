"""A rewrite: the steps after some boundary are graded by age again, and the buckets before it stay as they are."""

from collections.abc import Iterator, Sequence

from msgspec import structs

from tierwise_core.common.transcript import Step, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, View
from tierwise_core.recall.carried import carried
from tierwise_core.rewrite import summaries, thinking
from tierwise_core.rewrite.bridges import bridged
from tierwise_core.tiers import glossary, log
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
from tierwise_core.tiers.placeholders import Placeholder
from tierwise_core.tiers.render import Draft, Renderer

EVERYTHING = SUMMARY + 1  # the level of a rewrite that keeps no bucket


def boundary(history: History, view: View, level: int) -> int:
    """Where a rewrite starts that keeps the buckets of tier `level` and older."""
    graded = (bucket for bucket in view.buckets if bucket.tier >= level and bucket.kind != "summary")
    return max(
        [history.opening_end, *(bucket.end for bucket in graded if bucket.start < bucket.end <= view.whole_from)]
    )


def rewrite(renderer: Renderer, view: View, level: int, target: int, cut: int = 0) -> View:
    """A view of about `target` tokens, if the buckets that it keeps are within their shares.

    The steps before `cut` go to the last tier, whatever room there is.
    """
    history = renderer.history
    start, is_full = boundary(history, view, level), level == EVERYTHING
    if is_full:
        view = structs.replace(view, chosen=summaries.kept_choices(history, view.chosen, target))
    kept = [b for b in view.buckets if b.kind == "hidden" or (b.start < start and not (is_full and b.kind == "noted"))]
    chosen = [b for summary in view.chosen for b in summaries.chosen_buckets(renderer, summary) if b.start >= start]
    replaced = View(tuple(chosen))
    steps = [s for s in history.steps if start <= s.start < history.newest_start and not replaced.bucket_at(s.start)]
    drafts = _grade(renderer, view, steps, SUMMARY if is_full else min(level, BRIEF_DIGEST), target, cut)
    whole_from = max([start, *(draft.step.end for draft in drafts if draft.tier > NO_THINKING)])

    new = (
        View()
        .with_buckets(
            [
                *kept,
                *_oldest(renderer, [draft for draft in drafts if draft.tier == SUMMARY], view, target, cut),
                *_graded(renderer, [draft for draft in drafts if NO_THINKING < draft.tier < SUMMARY]),
                *_young(renderer, view, drafts, whole_from),
            ]
        )
        .with_buckets(chosen)
    )
    again = [] if cut else carried(history, view, whole_from, target, renderer.readable)
    ending = _ending(renderer, new, whole_from, int(target * GLOSSARY_SHARE), [*log.lines(view.log), *again])
    buckets = tuple(bridged(renderer, [*new.buckets, *ending]))
    return thinking.after_change(renderer, structs.replace(view, buckets=buckets, whole_from=whole_from))


def _grade(renderer: Renderer, view: View, steps: Sequence[Step], ceiling: int, target: int, cut: int) -> list[Draft]:
    """Fills each tier's share, from the newest step back."""
    history, drafts = renderer.history, []
    renderer.forget_results()
    for step in history.steps:
        if step.start >= history.newest_start:
            renderer.note_results(step)
    tier, room = WHOLE, LADDER[WHOLE].share * target - min(history.tokens(history.newest_start), target / 20)
    for step in reversed(steps):
        if step.role == "system":
            continue
        reached = ceiling if step.start < cut or tier == ceiling else min(ceiling, view.tier_at(step.start))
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


def _graded(renderer: Renderer, drafts: Sequence[Draft]) -> Iterator[Bucket]:
    """One bucket for each unbroken run of steps in one tier and one shape."""
    run: list[Draft] = []
    for draft in drafts:
        if draft.tier >= DIGEST and renderer.history.lasts(draft.step):
            draft = renderer.draft(draft.step, ARGUMENT_STUBS)._replace(tier=draft.tier)
        last = run[-1] if run else None
        if last and (last.tier, last.step.end, bool(last.edits)) != (draft.tier, draft.step.start, bool(draft.edits)):
            yield renderer.bucket(run)
            run = []
        run.append(draft)
    if run:
        yield renderer.bucket(run)


def _oldest(renderer: Renderer, drafts: Sequence[Draft], view: View, target: int, cut: int) -> list[Bucket]:
    """What must stay splits the span, and the text goes in its first part."""
    buckets = list(_graded(renderer, drafts))
    for number, bucket in enumerate(buckets):
        if bucket.kind == "digest":
            text = summaries.oldest(renderer, [draft.step for draft in drafts], view.summary, target, bool(cut))
            buckets[number] = renderer.said(bucket.start, bucket.end, "digest", SUMMARY, text)
            break
    return buckets


def _young(renderer: Renderer, view: View, drafts: Sequence[Draft], whole_from: int) -> list[Bucket]:
    """After the glossary, messages stay the client's own unless they lose their thinking."""
    history = renderer.history
    kept = [
        bucket
        for bucket in view.buckets
        if whole_from <= bucket.start < bucket.end and bucket.kind in ("steps", "round")
    ]
    stripped = [
        renderer.edited(index, NO_THINKING, [()])
        for draft in drafts
        if draft.tier == NO_THINKING
        for index in range(draft.step.start, draft.step.end)
        if history.info[index].thinks and not any(bucket.start <= index < bucket.end for bucket in kept)
    ]
    return [*kept, *stripped]


def _ending(renderer: Renderer, view: View, whole_from: int, tokens: int, sections: Sequence[str]) -> list[Bucket]:
    """The glossary, and what else stands between the ladder and the whole steps."""
    history, api = renderer.history, renderer.history.api
    if whole_from > history.opening_end:
        visible = (
            api.parts(api.items(piece.raw)) if piece.bucket else history.parts(piece.end - 1)
            for piece in view.pieces(history)
            if piece.end > history.compaction_start
        )
        if lines := glossary.glossary(history, "\n".join([*map(glossary.readable_text, visible), *sections]), tokens):
            placeholder = Placeholder(span_id(history.opening_end, whole_from), renderer.readable)
            heading = placeholder("names and lines from the turns above, for reference; they may be out of date")
            sections = ["\n".join([heading, *lines]), *sections]
    return [renderer.said(whole_from, whole_from, "glossary", WHOLE, "\n\n".join(sections))] if sections else []
