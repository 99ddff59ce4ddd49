"""The model's own say in its context: hints when it fills, and ranges that it replaces with a summary."""

from collections.abc import Sequence

from tierwise_core.common.exact_json import printable
from tierwise_core.common.transcript import span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Summary
from tierwise_core.recall.arguments import ToolError, span
from tierwise_core.recall.tools import Definition
from tierwise_core.rewrite.summaries import replaceable
from tierwise_core.steering.notes import Note

SUMMARIZE = Definition(
    "summarize_context",
    "Replace a finished range of messages (id, as m12-m40) with your own summary. The originals stay readable.",
    ("id", "summary"),
)
LOG = Definition(
    "log_note",
    "Add one discovery, decision or failed approach to the Important Log, which stays when history is shortened.",
    ("note",),
)
LOG_TO_FILE = LOG._replace(
    description=f"{LOG.description} With file (project or global), add it to that AGENTS.md, for later conversations.",
    optional=("file",),
)

_PRESSURES = (0.5, 0.75)
_HINTS = (
    "[tierwise: your context is half full. When a piece of work is finished, you may look with show_context and replace"
    " it with summarize_context. Keep key findings with log_note. Go on with your task.]",
    "[tierwise: your context is nearly full, and older messages will soon be shortened. Now is the time for log_note"
    " and summarize_context. Then go on with your task.]",
)


def pressure(size: int, limit: int) -> int:
    return sum(size >= share * limit for share in _PRESSURES)


def hint(level: int) -> Note:
    return Note("hint", _HINTS[level - 1])


def choice(history: History, earlier: Sequence[Summary], cap: int, id: str, summary: str) -> Summary:
    """The range grows to whole steps, and to the whole of an earlier choice that it touches."""
    asked = span(id, len(history))
    spans = [(step.start, step.end) for step in history.steps] + [(old.start, old.end) for old in earlier]
    edges = [edge for start, end in spans if start < asked.stop and asked.start < end for edge in (start, end)]
    steps = replaceable(history, min(edges, default=0), max(edges, default=0))
    if not steps:
        raise ToolError("Nothing there can be replaced: the opening request and system messages always stay.")
    start, end, size = steps[0].start, steps[-1].end, history.count(summary)
    if size > cap:
        raise ToolError(f"The summary has {size} tokens, and may have {cap}. Shorten it.")
    if size >= history.tokens(start, end):
        raise ToolError(f"The summary is no shorter than {span_id(start, end)}. Shorten it, or choose more.")
    return Summary(start, end, printable(summary))


def with_choice(earlier: Sequence[Summary], new: Summary) -> tuple[Summary, ...]:
    kept = (old for old in earlier if old.end <= new.start or new.end <= old.start)
    return tuple(sorted([*kept, new], key=lambda summary: summary.start))
