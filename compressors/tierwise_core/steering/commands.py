"""What /summarize and /compact ask for, and what we reply to a command."""

from typing import NamedTuple

from tierwise_core.common.transcript import REPLY_PREFIX, Command, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, View
from tierwise_core.recall import overview
from tierwise_core.rewrite.fitting import RESET_TARGET

NOTHING_TO_DO = f"{REPLY_PREFIX} There is nothing to shorten yet."
FAILED = f"{REPLY_PREFIX} The command could not be carried out, and nothing has changed. The proxy's log says why."


class Asked(NamedTuple):
    """A rewrite that someone asked for."""

    cut: int = 0  # the steps before it go to the last tier
    target: int | None = None  # tokens
    is_reset: bool = False


def asked_by(command: Command, history: History, view: View, budget: int) -> Asked | None:
    """Returns the rewrite that a command asks for, or None if it asks for none or there is nothing to shorten."""
    if command.name == "context":
        return None
    if command.name == "compact":
        asked = Asked(history.newest_start, RESET_TARGET, is_reset=True)
    else:
        asked = _asked_by_summarize(history, view, budget)
    for step in history.steps:
        if history.opening_end <= step.start < asked.cut:
            return asked
    return None


def _asked_by_summarize(history: History, view: View, budget: int) -> Asked:
    """Aims at a third of the view, within 30% of the budget. The latest steps stay whole, in a quarter of that."""
    size = view.tokens(history)
    third = max(RESET_TARGET, size // 3)
    target = min(third, budget * 3 // 10)
    recent_tokens = min(target, size) // 4
    cut = max(view.whole_from, _start_of_recent(history, recent_tokens))
    return Asked(min(cut, history.newest_start), target)


def _start_of_recent(history: History, tokens: int) -> int:
    """Finds the first step from which the rest of the history takes no more than this many tokens."""
    for step in history.steps:
        if history.tokens(step.start) <= tokens:
            return step.start
    return len(history)


def hiding(history: History, view: View) -> View:
    """Takes commands and our replies out of the view, since the model must never see them."""
    buckets = []
    for index in history.hidden:
        if view.bucket_at(index) is None:
            buckets.append(Bucket(index, index + 1, "hidden", tier=0, tokens=0, messages=(), roles=()))
    if not buckets:
        return view
    return view.with_buckets(buckets)


def done(history: History, before: View, after: View, asked: Asked, trouble: str | None) -> str:
    """Writes our reply to /summarize or /compact. `trouble` says why no summary could be had."""
    outcome = "replaced with a summary"
    if trouble is not None:
        outcome = f"replaced with a digest, since {trouble}"
    ids = span_id(history.opening_end, asked.cut)
    old_size = before.tokens(history)
    new_size = after.tokens(history)
    return (
        f"{REPLY_PREFIX} {ids} {outcome}. The history went from"
        f" {old_size:,} to {new_size:,} tokens. Every original is kept."
    )


def describe_context(history: History, view: View, budget: int) -> str:
    """Writes our reply to /context, which says what is in each tier."""
    totals, *points = overview.tiers(history, view)
    if view.summary:
        ids = span_id(view.summary.start, view.summary.end)
        points.append(f"A summary covers {ids}.")
    if view.log:
        points.append(f"Entries in the Important Log: {len(view.log)}.")
    points.append(f"System text and tools take {history.preamble.tokens:,} tokens more.")
    lines = [f"{REPLY_PREFIX} {totals} The budget is {budget:,}.", ""]
    lines += [f"- {point}" for point in points]
    return "\n".join(lines)
