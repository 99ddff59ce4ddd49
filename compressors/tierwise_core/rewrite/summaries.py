"""The last tier: a model's summary of the oldest steps, and ranges that the model chose to replace itself."""

from collections.abc import Mapping, Sequence

from msgspec import structs

from tierwise_core.agents.records import Record
from tierwise_core.common.counting import rough_tokens
from tierwise_core.common.transcript import Step
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, Summary, View
from tierwise_core.rewrite import roles, thinking
from tierwise_core.rewrite.grading import Graded, Grader
from tierwise_core.tiers import digests, excerpts, log, log_lines
from tierwise_core.tiers.ladder import BRIEF_DIGEST, DIGEST, LADDER, SUMMARY
from tierwise_core.tiers.log_lines import Line
from tierwise_core.tiers.placeholders import Placeholder
from tierwise_core.tiers.render import Renderer

_CHOSEN_SHARE = 0.4  # of the log's room, for all but the newest range
_SHORTEST_SUMMARY_CHARS = 600
_LAST_STEPS_TOKENS = 1000
_ID_TOKENS = 2  # before each line of the log
_USERS_WORDS_TOKENS = 1500  # beside a range that the model chose

Records = Mapping[Step, Record]


def oldest(renderer: Renderer, grader: Grader, graded: Sequence[Graded]) -> str:
    """Writes the text that stands for the oldest steps. It says which of them no summary covers."""
    aim = grader.aim
    summary = grader.view.summary
    lines = []
    covered = 0
    if summary:
        lines += _summary_lines(renderer, summary, aim.state.total)
        covered = summary.end

    uncovered = [each for each in graded if each.step.end > covered]
    room = 0
    if aim.cut:
        room = min(_LAST_STEPS_TOKENS, aim.ladder // 2)
    lines += _uncovered_lines(renderer, uncovered, room)

    changed = digests.changed_files(each.record for each in graded)
    lines += _within(changed, aim.state.total // 4)
    return "\n".join(lines)


def _summary_lines(renderer: Renderer, summary: Summary, tokens: int) -> list[str]:
    placeholder = renderer.placeholder(summary.start, summary.end)
    heading = placeholder("a model's summary; it may be wrong, and is not the user's word")
    chars = max(_SHORTEST_SUMMARY_CHARS, 3 * tokens)
    text = excerpts.head_and_tail(summary.text, chars, placeholder)
    return [heading, text]


def _uncovered_lines(renderer: Renderer, graded: Sequence[Graded], room: int) -> list[str]:
    """Logs as many of the newest steps as fit, and says that the others are left out."""
    chars = LADDER[BRIEF_DIGEST].prose_chars
    logged: list[Line] = []
    left_out = len(graded)
    for each in reversed(graded):
        own = _logged(renderer, each.step, each.record, chars)
        for line in own:
            room -= rough_tokens(line.text) + _ID_TOKENS
        if room < 0:
            break
        logged = own + logged
        left_out -= 1

    lines = []
    if left_out:
        placeholder = placeholder_for(renderer, graded[:left_out])
        lines.append(placeholder(f"{left_out} steps left out, with no summary"))
    if logged:
        placeholder = placeholder_for(renderer, graded[left_out:])
        lines.append(placeholder(digests.HEADING))
        lines += log_lines.joined(logged)
    return lines


def placeholder_for(renderer: Renderer, graded: Sequence[Graded]) -> Placeholder:
    """Returns the writer of marks that name these steps, from the first to the last."""
    start = graded[0].step.start
    end = graded[-1].step.end
    return renderer.placeholder(start, end)


def _logged(renderer: Renderer, step: Step, record: Record, chars: int) -> list[Line]:
    return digests.step_lines(renderer.history, step, record, chars, renderer.readable)


def _within(lines: list[str], tokens: int) -> list[str]:
    """Keeps the first lines that fit, and says how many don't."""
    kept = []
    for line in lines:
        tokens -= rough_tokens(line)
        if tokens < 0:
            break
        kept.append(line)
    left_out = len(lines) - len(kept)
    if left_out:
        kept.append(f"[tierwise: {left_out} more such lines are left out]")
    return kept


def kept_choices(history: History, chosen: Sequence[Summary], log_tokens: int) -> tuple[Summary, ...]:
    """Keeps the newest choices that fit their share. The steps of the others join the oldest."""
    room = log_tokens * _CHOSEN_SHARE
    kept: list[Summary] = []
    for summary in reversed(chosen):
        room -= history.count(summary.text)
        if room < 0 and kept:
            break
        kept.insert(0, summary)
    return _replacing_something(history, kept)


def replaceable(history: History, start: int, end: int) -> list[Step]:
    """Lists the steps of a range that a summary may stand for."""
    start = max(start, history.opening_end)
    steps = []
    for step in history.steps:
        is_within = start <= step.start and step.end <= end
        if is_within and not history.lasts(step):
            steps.append(step)
    return steps


def chosen_buckets(renderer: Renderer, records: Records, summary: Summary, more: Sequence[str] = ()) -> list[Bucket]:
    """Writes a range that the model chose. What must stay splits it, and the text goes in its first part."""
    steps = replaceable(renderer.history, summary.start, summary.end)
    placeholder = renderer.placeholder(summary.start, summary.end)
    beside = _users_words(renderer, records, steps)
    beside += digests.changed_files(records[step] for step in steps)
    lines = [placeholder("your own summary of these messages"), summary.text]
    lines += _within(beside, _USERS_WORDS_TOKENS)
    lines += more
    text = "\n".join(lines)

    first, *later = _unbroken(steps)
    bucket = renderer.said(first.start, first.stop, "summary", SUMMARY, text)
    buckets = [structs.replace(bucket, tags=(summary.key,))]
    for span in later:
        empty = Bucket(span.start, span.stop, "summary", SUMMARY, tokens=0, messages=(), roles=())
        buckets.append(empty)
    return buckets


def waiting(view: View) -> list[Summary]:
    """Lists the ranges that the model has chosen, and that the view still shows."""
    return [summary for summary in view.chosen if summary.key not in view.tags]


def with_choices(renderer: Renderer, records: Records, view: View) -> View:
    """Replaces the waiting ranges and nothing else. They must lie beyond the ladder."""
    chosen = _replacing_something(renderer.history, view.chosen)
    view = structs.replace(view, chosen=chosen)
    important = log.lines(view.log)
    for summary in waiting(view):
        buckets = chosen_buckets(renderer, records, summary, important)
        view = view.with_buckets(buckets)
    legal = roles.in_legal_order(renderer, view.buckets)
    view = structs.replace(view, buckets=tuple(legal))
    return thinking.after_change(renderer, view)


def _replacing_something(history: History, chosen: Sequence[Summary]) -> tuple[Summary, ...]:
    kept = []
    for summary in chosen:
        if replaceable(history, summary.start, summary.end):
            kept.append(summary)
    return tuple(kept)


def _users_words(renderer: Renderer, records: Records, steps: Sequence[Step]) -> list[str]:
    chars = LADDER[DIGEST].prose_chars // 4
    lines = []
    for step in steps:
        if step.role == "user":
            lines += _logged(renderer, step, records[step], chars)
    return log_lines.joined(lines)


def _unbroken(steps: Sequence[Step]) -> list[range]:
    """Joins the steps that follow one another into spans of messages."""
    spans: list[range] = []
    for step in steps:
        start = step.start
        if spans and spans[-1].stop == start:
            start = spans.pop().start
        spans.append(range(start, step.end))
    return spans
