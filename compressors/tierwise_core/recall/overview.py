"""show_context: what is where."""

from itertools import groupby

from tierwise_core.common.exact_json import printable
from tierwise_core.common.transcript import Call, Thinking, message_id, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View
from tierwise_core.recall.arguments import span
from tierwise_core.tiers.excerpts import start_of
from tierwise_core.tiers.ladder import LADDER

_TOKENS_PER_ROW = 45


def tiers(history: History, view: View) -> list[str]:
    """The totals, and a line for each run of messages in one tier."""
    lines = [f"{len(history)} messages of {history.tokens():,} tokens, shown in {view.tokens(history):,}."]
    for tier, run in groupby(range(len(history)), view.tier_at):
        indexes = list(run)
        start, end = indexes[0], indexes[-1] + 1
        lines.append(
            f"{span_id(start, end)}: {len(indexes)} of {history.tokens(start, end):,} tokens,"
            f" tier {tier} ({LADDER[tier].name})"
        )
    return lines if len(lines) <= 30 else [*lines[:15], "…", *lines[-14:]]


def show(history: History, view: View, cap: int, id: str = "") -> str:
    """Rows for as many messages as fit. In a longer range each row stands for several."""
    indexes = span(id, len(history)) if id else range(len(history))
    totals = tiers(history, view)
    stride = -(-len(indexes) // max(3, (cap // 2 - 10 * len(totals)) // _TOKENS_PER_ROW))
    rows = [_row(history, view, indexes[at : at + stride]) for at in range(0, len(indexes), stride)]
    hint = ["Give a range as id to see its messages one by one."] if stride > 1 else []
    return printable("\n".join([*totals, "", "id | tokens | tier | preview", *rows, *hint]))


def _row(history: History, view: View, indexes: range) -> str:
    shown = next((index for index in indexes if history.info[index].role == "user"), indexes[0])
    parts = [part for part in history.parts(shown) if not isinstance(part, Thinking)]
    preview = " ".join(
        f"{part.name} {part.text[:200]}" if isinstance(part, Call) else part.text[:200] for part in parts
    )
    who = history.info[shown].role if len(indexes) == 1 else f"{message_id(shown)} {history.info[shown].role}"
    size = history.tokens(indexes.start, indexes.stop)
    return f"{span_id(indexes.start, indexes.stop)} | {size} | {view.tier_at(shown)} | {who}: {start_of(preview, 80)}"
