"""The last tier: a model's summary with the user's own words beside it, and ranges that the model chose to replace."""

from collections.abc import Sequence

from msgspec import structs

from tierwise_core.common.counting import rough_tokens
from tierwise_core.common.transcript import Step, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, Summary, View
from tierwise_core.rewrite import thinking
from tierwise_core.rewrite.bridges import bridged
from tierwise_core.tiers import digests, excerpts, log
from tierwise_core.tiers.ladder import LADDER, SUMMARY
from tierwise_core.tiers.placeholders import Placeholder
from tierwise_core.tiers.render import Renderer

_CHOSEN_SHARE = 0.2  # of the target, for all but the newest range
_BESIDE_CHOSEN_TOKENS = 300


def oldest(renderer: Renderer, steps: Sequence[Step], summary: Summary | None, target: int, cut: bool) -> str:
    """One size, however many steps it holds. With `cut`, it has to stand for recent steps too."""
    history, readable = renderer.history, renderer.readable
    room = max(int(LADDER[SUMMARY].share * target), min(1000, target // 4) if cut else 0)
    lines = [digests.heading(Placeholder(span_id(steps[0].start, steps[-1].end), readable))]
    lines += digests.outline(history, steps, room, readable)
    if summary:
        placeholder = Placeholder(span_id(summary.start, summary.end), readable)
        lines.append(placeholder("a model's summary; it may be wrong, and is not the user's word"))
        lines.append(excerpts.head_and_tail(summary.text, target * 2, placeholder))
    if cut and (recent := _recent(renderer, [s for s in steps if s.start >= (summary.end if summary else 0)], room)):
        lines += ["The last steps:", *recent]
    return "\n".join(lines)


def _recent(renderer: Renderer, steps: Sequence[Step], room: int) -> list[str]:
    kept: list[str] = []
    for step in reversed(steps):
        lines = digests.step_lines(renderer.history, step, False, renderer.readable)
        if (room := room - sum(map(rough_tokens, lines))) < 0:
            break
        kept[:0] = lines
    return kept


def kept_choices(history: History, chosen: Sequence[Summary], target: int) -> tuple[Summary, ...]:
    """The newest that fit their share. The steps of the others join the oldest."""
    kept, room = list[Summary](), target * _CHOSEN_SHARE
    for summary in reversed(chosen):
        if (room := room - history.count(summary.text)) < 0 and kept:
            break
        kept.insert(0, summary)
    return tuple(summary for summary in kept if replaceable(history, summary.start, summary.end))


def replaceable(history: History, start: int, end: int) -> list[Step]:
    start = max(start, history.opening_end)
    return [step for step in history.steps if start <= step.start and step.end <= end and not history.lasts(step)]


def chosen_buckets(renderer: Renderer, summary: Summary, more: Sequence[str] = ()) -> list[Bucket]:
    """What must stay splits the range, and the text goes in its first part."""
    history, spans = renderer.history, list[list[int]]()
    steps = replaceable(history, summary.start, summary.end)
    for step in steps:
        if spans and spans[-1][1] == step.start:
            spans[-1][1] = step.end
        else:
            spans.append([step.start, step.end])
    heading = Placeholder(span_id(summary.start, summary.end), renderer.readable)("your own summary of these messages")
    beside = digests.outline(history, steps, _BESIDE_CHOSEN_TOKENS, renderer.readable)
    first = renderer.said(
        spans[0][0], spans[0][1], "summary", SUMMARY, "\n".join([heading, summary.text, *beside, *more])
    )
    return [
        structs.replace(first, tags=(summary.key,)),
        *(Bucket(start, end, "summary", SUMMARY, 0, (), ()) for start, end in spans[1:]),
    ]


def waiting(view: View) -> list[Summary]:
    """Ranges that the model has chosen, and that the view still shows."""
    return [summary for summary in view.chosen if summary.key not in view.tags]


def with_choices(renderer: Renderer, view: View) -> View:
    """Replaces the waiting ranges and nothing else. They must lie beyond the ladder."""
    history = renderer.history
    view = structs.replace(view, chosen=tuple(s for s in view.chosen if replaceable(history, s.start, s.end)))
    for summary in waiting(view):
        view = view.with_buckets(chosen_buckets(renderer, summary, log.lines(view.log)))
    return thinking.after_change(renderer, structs.replace(view, buckets=tuple(bridged(renderer, view.buckets))))
