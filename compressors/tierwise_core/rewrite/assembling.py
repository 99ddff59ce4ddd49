"""Writes graded steps into a view. The buckets before the rewrite's start stay as they are."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import structs

from tierwise_core.conversation.view import Bucket, View
from tierwise_core.recall.passages import readable_text
from tierwise_core.rewrite import boundaries, roles, summaries, thinking
from tierwise_core.rewrite.grading import Graded, Grader
from tierwise_core.tiers import digests, glossary, log, sizes
from tierwise_core.tiers.ladder import BRIEF_DIGEST, DIGEST, EXCERPTS, LADDER, NO_THINKING, SUMMARY
from tierwise_core.tiers.render import Renderer
from tierwise_core.tiers.shapes import Shaping

_GLOSSARY_HEADING = "names from the shortened steps, for their spelling only"
SUPPLEMENT_SHARE = 0.5  # of the glossary's room
_LONGEST_ANSWER_BETWEEN = 1000  # tokens
_FIRST_ANSWER_SHARE = 0.25  # of the working state's room


def graded_from(grader: Grader, start: int) -> list[Graded]:
    """Returns the steps that a rewrite from `start` writes. Only one from the very beginning can add a summary."""
    if start <= grader.history.opening_end:
        return grader.graded
    later = [graded for graded in grader.graded if graded.step.start >= start]
    return [grader.at_tier(each.step, BRIEF_DIGEST) if each.tier == SUMMARY else each for each in later]


def rewrite(renderer: Renderer, grader: Grader, start: int) -> View:
    history = renderer.history
    old = grader.view
    graded = _with_first_answer(renderer, grader, graded_from(grader, start))
    graded = _with_answers_between(renderer, graded)
    whole_from = max([start, *(each.step.end for each in graded if each.tier > NO_THINKING)])

    buckets = _kept(old, start, is_full=start <= history.opening_end)
    buckets += _ladder(renderer, grader, [each for each in graded if each.step.end <= whole_from])
    buckets += _young(renderer, old, graded, whole_from)
    chosen = [bucket for own in old.chosen for bucket in summaries.chosen_buckets(renderer, grader.records, own)]
    view = View().with_buckets(buckets).with_buckets(bucket for bucket in chosen if bucket.start >= start)

    added = _glossary(renderer, grader, view, range(start, whole_from)) + _important_log(renderer, old, whole_from)
    legal = roles.in_legal_order(renderer, [*view.buckets, *added])
    positions = [*boundaries.boundaries(View(tuple(legal))), _settled_end(grader, graded, start), whole_from]
    marked = boundaries.with_boundaries(legal, positions)
    return thinking.after_change(renderer, structs.replace(old, buckets=tuple(marked), whole_from=whole_from))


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


def _with_first_answer(renderer: Renderer, grader: Grader, graded: list[Graded]) -> list[Graded]:
    """Where a digest may not follow the opening request, the model's real first step stays between them."""
    if not graded or not roles.must_stand_between(renderer, "user", "user"):
        return graded
    first = graded[0]
    is_after_opening = first.step.start == renderer.history.opening_end
    tokens = sizes.in_own_shape(first.record, first.tier, first.kept)
    room = min(_LONGEST_ANSWER_BETWEEN, grader.aim.state.total * _FIRST_ANSWER_SHARE)
    if not is_after_opening or tokens > room:
        return graded
    return [first._replace(is_collapsed=False), *graded[1:]]


def _with_answers_between(renderer: Renderer, graded: Sequence[Graded]) -> list[Graded]:
    """Where a user's message may not follow a tool's, the model's real answer stays between them."""
    if not roles.must_stand_between(renderer, "tool", "user"):
        return list(graded)
    history = renderer.history
    shown = {each.step.start for each in graded if not each.is_collapsed} | {history.newest_start}
    result = []
    follows_a_result = False
    for each in graded:
        end = each.step.end
        is_before_user = end in shown and end < len(history) and history.info[end].role == "user"
        is_short_answer = each.record.is_answer and each.record.said_tokens <= _LONGEST_ANSWER_BETWEEN
        if follows_a_result and is_before_user and is_short_answer:
            each = each._replace(is_collapsed=False)
        if not each.is_collapsed:
            follows_a_result = history.info[end - 1].role == "tool"
        result.append(each)
    return result


def _ladder(renderer: Renderer, grader: Grader, graded: Sequence[Graded]) -> list[Bucket]:
    runs = list(_runs(graded))
    oldest = [run for run in runs if _is_left_out(run[0])]
    paths = digests.Paths()
    buckets = []
    for run in runs:
        first = run[0]
        start = first.step.start
        end = run[-1].step.end
        if not first.is_collapsed:
            buckets.append(_in_own_shape(renderer, first))
        elif not _is_left_out(first):
            buckets.append(_digest(renderer, run, paths))
        elif run is oldest[-1]:  # it stands last, so that what it tells of has all come before
            text = summaries.oldest(renderer, grader, [each for run in oldest for each in run])
            buckets.append(renderer.said(start, end, "digest", SUMMARY, text))
        else:
            text = renderer.placeholder(start, end)("steps left out")
            buckets.append(renderer.said(start, end, "digest", SUMMARY, text))
    return buckets


def _runs(graded: Sequence[Graded]) -> Iterator[list[Graded]]:
    """Groups neighbours that collapse at one tier. Any other step stands alone."""
    run = list(graded[:1])
    for earlier, later in pairwise(graded):
        are_alike = earlier.is_collapsed and later.is_collapsed and earlier.tier == later.tier
        are_alike &= _is_left_out(earlier) == _is_left_out(later)
        if not are_alike or earlier.step.end != later.step.start:
            yield run
            run = []
        run.append(later)
    if run:
        yield run


def _is_left_out(graded: Graded) -> bool:
    return graded.is_collapsed and graded.tier == SUMMARY and not graded.kept


def _in_own_shape(renderer: Renderer, graded: Graded) -> Bucket:
    shaping = Shaping(graded.record, max(EXCERPTS, graded.tier), graded.kept)
    bucket = renderer.shaped(graded.step, shaping)
    rounds = graded.rounds
    if rounds is None:
        return bucket
    # The hidden rounds stand for the step's first messages.
    api = renderer.history.api
    replaced = rounds.end - rounds.start
    earlier = tuple(api.without_thinking(raw, renderer.profile) for raw in rounds.messages)
    return structs.replace(
        bucket,
        messages=earlier + bucket.messages[replaced:],
        roles=rounds.roles + bucket.roles[replaced:],
        tokens=rounds.tokens + bucket.tokens,
    )


def _digest(renderer: Renderer, run: Sequence[Graded], paths: digests.Paths) -> Bucket:
    tier = run[0].tier
    start = run[0].step.start
    end = run[-1].step.end
    chars = LADDER[tier].prose_chars
    lines = []
    for each in run:
        lines += digests.step_lines(renderer.history, each.step, each.record, chars, renderer.readable, each.kept)
    heading = renderer.placeholder(start, end)(digests.HEADING if lines else "steps left out")
    return renderer.said(start, end, "digest", tier, "\n".join([heading, *digests.joined(lines, paths)]))


def _young(renderer: Renderer, old: View, graded: Sequence[Graded], whole_from: int) -> list[Bucket]:
    """After the glossary, messages stay the client's own unless they lose their thinking or their padding."""
    buckets = []
    for bucket in roles.apart(old.buckets):
        if whole_from <= bucket.start < bucket.end and bucket.kind in ("steps", "round"):
            buckets.append(bucket)
    covered = View(tuple(buckets))
    for each in graded:
        span = range(each.step.start, each.step.end)
        if each.tier == NO_THINKING and span.start >= whole_from and not any(map(covered.bucket_at, span)):
            bucket = renderer.shaped(each.step, Shaping(each.record, NO_THINKING, each.kept))
            if bucket.tokens < renderer.history.tokens(span.start, span.stop):
                buckets.append(bucket)
    return buckets


def glossary_tokens(grader: Grader, start: int) -> int:
    """The room for new names. A glossary that stays in the cache needs only a supplement."""
    for bucket in grader.view.buckets:
        if bucket.kind == "glossary" and bucket.start < start:
            return int(grader.aim.glossary * SUPPLEMENT_SHARE)
    return grader.aim.glossary


def _glossary(renderer: Renderer, grader: Grader, view: View, written: range) -> list[Bucket]:
    """Lists names before the last answer or digest that was written, where the next rewrite can leave them be."""
    history = renderer.history
    places = []
    for bucket in view.buckets:
        if bucket.start in written and (bucket.kind == "digest" or bucket.roles[:1] == ("assistant",)):
            places.append(bucket.start)
    if not places:
        return []
    tokens = glossary_tokens(grader, written.start)
    names = glossary.glossary(history, _visible(renderer, view), tokens, _failed_edits(grader))
    if not names:
        return []
    heading = renderer.placeholder(history.opening_end, written.stop)(_GLOSSARY_HEADING)
    return [renderer.said(places[-1], places[-1], "glossary", 0, f"{heading}\n{' '.join(names)}")]


def _important_log(renderer: Renderer, view: View, whole_from: int) -> list[Bucket]:
    """It changes often, so it stands last."""
    return [renderer.said(whole_from, whole_from, "glossary", 0, text) for text in log.lines(view.log)]


def _visible(renderer: Renderer, view: View) -> str:
    history = renderer.history
    api = history.api
    texts = []
    for piece in view.pieces(history):
        if piece.end > history.compaction_start:
            parts = api.parts(api.items(piece.raw)) if piece.bucket else history.parts(piece.end - 1)
            texts.append(readable_text(parts))
    return "\n".join(texts)


def _failed_edits(grader: Grader) -> set[int]:
    """Names in an edit that failed may be in no file."""
    starts = set()
    for step, record in grader.records.items():
        if any(action.role in ("edit", "write") and action.ending.failed for action in record.actions):
            starts.add(step.start)
    return starts
