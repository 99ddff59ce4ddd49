"""Writes graded steps into a view. The buckets before the rewrite's start stay as they are."""

from collections.abc import Sequence

from msgspec import structs

from tierwise_core.conversation.view import Bucket, View
from tierwise_core.rewrite import answers, boundaries, buckets, insertions, roles, summaries, thinking
from tierwise_core.rewrite.grading import Graded, Grader
from tierwise_core.tiers.ladder import BRIEF_DIGEST, DIGEST, NO_THINKING, SUMMARY
from tierwise_core.tiers.render import Renderer


def rewrite(renderer: Renderer, grader: Grader, start: int) -> View:
    """Writes the view anew from `start`, in an order of roles and with thinking that the provider accepts."""
    old = grader.view
    graded = graded_from(grader, start)
    graded = answers.with_first_answer(renderer, grader, graded)
    graded = answers.with_answers_between(renderer, graded)
    whole_from = _ladder_end(graded, start)
    graded = answers.with_last_answer(renderer, graded, whole_from)

    view = _steps_written(renderer, grader, graded, start, whole_from)
    written = list(view.buckets)
    written += insertions.glossary_buckets(renderer, grader, view, range(start, whole_from))
    written += insertions.log_buckets(renderer, old, whole_from)
    legal = roles.in_legal_order(renderer, written)

    positions = boundaries.boundaries(View(tuple(legal)))
    positions.append(_settled_end(grader, graded, start))
    positions.append(whole_from)
    marked = boundaries.with_boundaries(legal, positions)
    view = structs.replace(old, buckets=tuple(marked), whole_from=whole_from)
    return thinking.after_change(renderer, view)


def graded_from(grader: Grader, start: int) -> list[Graded]:
    """Returns the steps that a rewrite from `start` writes. Only one from the very beginning can add a summary."""
    if start <= grader.history.opening_end:
        return grader.graded
    later = []
    for graded in grader.graded:
        if graded.step.start < start:
            continue
        if graded.tier == SUMMARY:
            graded = grader.at_tier(graded.step, BRIEF_DIGEST)
        later.append(graded)
    return later


def _ladder_end(graded: Sequence[Graded], start: int) -> int:
    for each in reversed(graded):
        if each.tier > NO_THINKING:
            return each.step.end
    return start


def _steps_written(renderer: Renderer, grader: Grader, graded: Sequence[Graded], start: int, whole_from: int) -> View:
    """Returns a view of all that stands for the client's messages."""
    old = grader.view
    on_ladder = [each for each in graded if each.step.end <= whole_from]
    is_full = start <= renderer.history.opening_end
    written = _kept(old, start, is_full)
    written += buckets.ladder(renderer, grader, on_ladder)
    written += buckets.young(renderer, old, graded, whole_from)

    chosen = []
    for summary in old.chosen:
        for bucket in summaries.chosen_buckets(renderer, grader.records, summary):
            if bucket.start >= start:
                chosen.append(bucket)
    return View().with_buckets(written).with_buckets(chosen)


def _kept(old: View, start: int, is_full: bool) -> list[Bucket]:
    kept = []
    for bucket in old.buckets:
        is_written_again = bucket.start >= start or (is_full and bucket.kind == "noted")
        if bucket.kind == "hidden" or not is_written_again:
            kept.append(bucket)
    return kept


def _settled_end(grader: Grader, graded: Sequence[Graded], start: int) -> int:
    """Finds the end of the steps that the next rewrite would most likely write just as they are."""
    end = start
    for each in graded:
        is_passing = each.kept and each.step.start not in grader.state.lasting
        if each.tier < DIGEST or is_passing or each.rounds:
            break
        end = each.step.end
    return end
