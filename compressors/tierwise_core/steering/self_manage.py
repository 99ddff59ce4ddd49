"""The model's own say in its context: hints when it fills, and ranges that it replaces with a summary."""

from collections.abc import Sequence
from operator import attrgetter

from tierwise_core.common.exact_json import printable
from tierwise_core.common.transcript import Step, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Summary
from tierwise_core.recall.arguments import ToolError, span
from tierwise_core.recall.tools import Definition
from tierwise_core.rewrite.summaries import replaceable
from tierwise_core.steering.notes import Note

SUMMARIZE = Definition(
    "summarize_context",
    "Replace a finished range of messages (id, as m12-m40) with your own summary. The originals stay readable.",
    required=("id", "summary"),
)
LOG = Definition(
    "log_note",
    "Add one discovery, decision or failed approach to the Important Log, which stays when history is shortened.",
    required=("note",),
)
LOG_TO_FILE = LOG._replace(
    description=f"{LOG.description} With file (project or global), add it to that AGENTS.md, for later conversations.",
    optional=("file",),
)

_PRESSURES = (0.5, 0.75)  # the share of the limit at which each hint is due
_HINTS = (
    "[tierwise: your context is half full. When a piece of work is finished, you may look with show_context and replace"
    " it with summarize_context. Keep key findings with log_note. Go on with your task.]",
    "[tierwise: your context is nearly full, and older messages will soon be shortened. Now is the time for log_note"
    " and summarize_context. Then go on with your task.]",
)


def pressure(size: int, limit: int) -> int:
    """Says how full the context is, as the number of hints that are due: 0, 1 or 2."""
    return sum(size >= share * limit for share in _PRESSURES)


def hint(level: int) -> Note:
    return Note("hint", _HINTS[level - 1])


def choice(history: History, earlier: Sequence[Summary], cap: int, id: str, summary: str) -> Summary:
    """Checks a call of summarize_context, and returns its summary with the range that the summary will replace."""
    asked = span(id, len(history))
    start, end = _widened(asked, [*history.steps, *earlier])
    steps = replaceable(history, start, end)
    if not steps:
        raise ToolError("Nothing there can be replaced: the opening request and system messages always stay.")
    start = steps[0].start
    end = steps[-1].end
    size = history.count(summary)
    if size > cap:
        raise ToolError(f"The summary has {size} tokens, and may have {cap}. Shorten it.")
    if size >= history.tokens(start, end):
        raise ToolError(f"The summary is no shorter than {span_id(start, end)}. Shorten it, or choose more.")
    return Summary(start, end, printable(summary))


def _widened(asked: range, wholes: Sequence[Step | Summary]) -> tuple[int, int]:
    """Widens a range to all of each step and earlier choice that it touches, since neither can be split."""
    edges: list[int] = []
    for whole in wholes:
        if whole.start < asked.stop and asked.start < whole.end:
            edges += (whole.start, whole.end)
    if not edges:
        return 0, 0
    return min(edges), max(edges)


def with_choice(earlier: Sequence[Summary], new: Summary) -> tuple[Summary, ...]:
    """Adds a choice to the earlier ones, in place of any that it overlaps."""
    chosen = [new]
    for old in earlier:
        if old.end <= new.start or new.end <= old.start:
            chosen.append(old)
    chosen.sort(key=attrgetter("start"))
    return tuple(chosen)
