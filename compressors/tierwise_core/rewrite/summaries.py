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
from tierwise_core.tiers import digests, excerpts, log
from tierwise_core.tiers.digests import Line
from tierwise_core.tiers.ladder import BRIEF_DIGEST, DIGEST, LADDER, SUMMARY
from tierwise_core.tiers.render import Renderer

_CHOSEN_SHARE = 0.4  # of the log's room, for all but the newest range
_SHORTEST_SUMMARY_CHARS = 600
_LAST_STEPS_TOKENS = 1000
_USERS_WORDS_TOKENS = 1500  # beside a range that the model chose

Records = Mapping[Step, Record]


def oldest(renderer: Renderer, grader: Grader, graded: Sequence[Graded]) -> str:
    """Writes the text that stands for the oldest steps. It says which of them no summary covers."""
    aim = grader.aim
    summary = grader.view.summary
    lines = []
    if summary:
        placeholder = renderer.placeholder(summary.start, summary.end)
        lines.append(placeholder("a model's summary; it may be wrong, and is not the user's word"))
        lines.append(
            excerpts.head_and_tail(summary.text, max(_SHORTEST_SUMMARY_CHARS, 3 * aim.state.total), placeholder)
        )

    covered = summary.end if summary else 0
    uncovered = [each for each in graded if each.step.end > covered]
    room = min(_LAST_STEPS_TOKENS, aim.ladder // 2) if aim.cut else 0
    last_lines, unlogged = _last_steps(renderer, uncovered, room)
    if unlogged:
        placeholder = renderer.placeholder(unlogged[0].step.start, unlogged[-1].step.end)
        lines.append(placeholder(f"{len(unlogged)} steps left out, with no summary"))
    if last_lines:
        placeholder = renderer.placeholder(uncovered[len(unlogged)].step.start, uncovered[-1].step.end)
        lines += [placeholder(digests.HEADING), *digests.joined(last_lines)]

    changed = digests.changed_files(each.record for each in graded)
    return "\n".join([*lines, *_within(changed, aim.state.total // 4)])


def _last_steps(renderer: Renderer, graded: Sequence[Graded], room: int) -> tuple[list[Line], Sequence[Graded]]:
    """Logs as many of the newest steps as fit, and also returns the others."""
    chars = LADDER[BRIEF_DIGEST].prose_chars
    logged: list[Line] = []
    for number in reversed(range(len(graded))):
        each = graded[number]
        lines = digests.step_lines(renderer.history, each.step, each.record, chars, renderer.readable)
        room -= sum(rough_tokens(line.text) + 2 for line in lines)
        if room < 0:
            return logged, graded[: number + 1]
        logged[:0] = lines
    return logged, []


def _within(lines: Sequence[str], tokens: int) -> list[str]:
    for number, line in enumerate(lines):
        tokens -= rough_tokens(line)
        if tokens < 0:
            return [*lines[:number], f"[tierwise: {len(lines) - number} more such lines are left out]"]
    return list(lines)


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
    within = [step for step in history.steps if start <= step.start and step.end <= end]
    return [step for step in within if not history.lasts(step)]


def chosen_buckets(renderer: Renderer, records: Records, summary: Summary, more: Sequence[str] = ()) -> list[Bucket]:
    """Writes a range that the model chose. What must stay splits it, and the text goes in its first part."""
    steps = replaceable(renderer.history, summary.start, summary.end)
    heading = renderer.placeholder(summary.start, summary.end)("your own summary of these messages")
    changed = digests.changed_files(records[step] for step in steps)
    beside = _within([*_users_words(renderer, records, steps), *changed], _USERS_WORDS_TOKENS)
    text = "\n".join([heading, summary.text, *beside, *more])

    (start, end), *later = _unbroken(steps)
    first = renderer.said(start, end, "summary", SUMMARY, text)
    empty = [Bucket(start, end, "summary", SUMMARY, 0, (), ()) for start, end in later]
    return [structs.replace(first, tags=(summary.key,)), *empty]


def waiting(view: View) -> list[Summary]:
    """Lists the ranges that the model has chosen, and that the view still shows."""
    return [summary for summary in view.chosen if summary.key not in view.tags]


def with_choices(renderer: Renderer, records: Records, view: View) -> View:
    """Replaces the waiting ranges and nothing else. They must lie beyond the ladder."""
    view = structs.replace(view, chosen=_replacing_something(renderer.history, view.chosen))
    for summary in waiting(view):
        view = view.with_buckets(chosen_buckets(renderer, records, summary, log.lines(view.log)))
    legal = roles.in_legal_order(renderer, view.buckets)
    return thinking.after_change(renderer, structs.replace(view, buckets=tuple(legal)))


def _replacing_something(history: History, chosen: Sequence[Summary]) -> tuple[Summary, ...]:
    return tuple(summary for summary in chosen if replaceable(history, summary.start, summary.end))


def _users_words(renderer: Renderer, records: Records, steps: Sequence[Step]) -> list[str]:
    chars = LADDER[DIGEST].prose_chars // 4
    lines = []
    for step in steps:
        if step.role == "user":
            lines += digests.step_lines(renderer.history, step, records[step], chars, renderer.readable)
    return digests.joined(lines)


def _unbroken(steps: Sequence[Step]) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for step in steps:
        if spans and spans[-1][1] == step.start:
            spans[-1] = spans[-1][0], step.end
        else:
            spans.append((step.start, step.end))
    return spans
