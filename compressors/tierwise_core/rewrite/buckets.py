"""Writes graded steps as buckets: the old ones down the ladder, and the young ones nearly as they came."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from msgspec import structs

from tierwise_core.conversation.view import Bucket, View
from tierwise_core.rewrite import roles, summaries, thinking
from tierwise_core.rewrite.grading import Graded, Grader
from tierwise_core.tiers import digests, log_lines
from tierwise_core.tiers.ladder import EXCERPTS, LADDER, NO_THINKING, SUMMARY
from tierwise_core.tiers.render import Renderer
from tierwise_core.tiers.shapes import Shaping

_LEFT_OUT = "steps left out"

Run = list[Graded]


def ladder(renderer: Renderer, grader: Grader, graded: Sequence[Graded]) -> list[Bucket]:
    """Writes each step in its own shape, or in a digest with its neighbours."""
    runs = list(_runs(graded))
    oldest = [run for run in runs if _is_left_out(run[0])]
    paths = log_lines.Paths()
    buckets = []
    for run in runs:
        first = run[0]
        if not first.is_collapsed:
            buckets.append(_in_own_shape(renderer, first))
            paths.pass_over(first.record.actions)
            continue
        if not _is_left_out(first):
            text = _digest(renderer, run, paths)
        elif run is oldest[-1]:  # it stands last, so that what it tells of has all come before
            left_out = list(chain.from_iterable(oldest))
            text = summaries.oldest(renderer, grader, left_out)
        else:
            placeholder = summaries.placeholder_for(renderer, run)
            text = placeholder(_LEFT_OUT)
        start = first.step.start
        end = run[-1].step.end
        bucket = renderer.said(start, end, "digest", first.tier, text)
        buckets.append(bucket)
    return buckets


def young(renderer: Renderer, old: View, graded: Sequence[Graded], whole_from: int) -> list[Bucket]:
    """Writes the steps after the ladder, which stay the client's own unless they lose their thinking or padding."""
    buckets = []
    for bucket in roles.apart(old.buckets):
        is_young = whole_from <= bucket.start < bucket.end
        if is_young and bucket.kind in ("steps", "round"):
            buckets.append(bucket)

    covered = View(tuple(buckets))
    for each in graded:
        step = each.step
        if each.tier != NO_THINKING or step.start < whole_from:
            continue
        span = range(step.start, step.end)
        if any(map(covered.bucket_at, span)):
            continue
        shaping = Shaping(each.record, NO_THINKING, each.kept)
        bucket = renderer.shaped(step, shaping)
        if bucket.tokens < renderer.history.tokens(step.start, step.end):
            buckets.append(bucket)
    return buckets


def _runs(graded: Sequence[Graded]) -> Iterator[Run]:
    """Groups neighbours that collapse at one tier. Any other step stands alone."""
    run = list(graded[:1])
    for earlier, later in pairwise(graded):
        if not _collapse_together(earlier, later):
            yield run
            run = []
        run.append(later)
    if run:
        yield run


def _collapse_together(earlier: Graded, later: Graded) -> bool:
    if not earlier.is_collapsed or not later.is_collapsed:
        return False
    if earlier.step.end != later.step.start:
        return False
    if earlier.tier != later.tier:
        return False
    return _is_left_out(earlier) == _is_left_out(later)


def _is_left_out(graded: Graded) -> bool:
    return graded.is_collapsed and graded.tier == SUMMARY and not graded.kept


def _in_own_shape(renderer: Renderer, graded: Graded) -> Bucket:
    tier = max(EXCERPTS, graded.tier)
    shaping = Shaping(graded.record, tier, graded.kept)
    bucket = renderer.shaped(graded.step, shaping)
    rounds = graded.rounds
    if rounds is None:
        return bucket
    # The hidden rounds stand for the step's first messages.
    replaced = rounds.end - rounds.start
    earlier = thinking.messages_without_thinking(renderer.history, rounds, renderer.profile)
    return structs.replace(
        bucket,
        messages=earlier + bucket.messages[replaced:],
        roles=rounds.roles + bucket.roles[replaced:],
        tokens=rounds.tokens + bucket.tokens,
    )


def _digest(renderer: Renderer, run: Run, paths: log_lines.Paths) -> str:
    history = renderer.history
    readable = renderer.readable
    lines = []
    for each in run:
        chars = LADDER[each.tier].prose_chars
        lines += digests.step_lines(history, each.step, each.record, chars, readable, each.kept)
    placeholder = summaries.placeholder_for(renderer, run)
    if not lines:
        return placeholder(_LEFT_OUT)
    heading = placeholder(digests.HEADING)
    log = log_lines.joined(lines, paths)
    return "\n".join([heading, *log])
