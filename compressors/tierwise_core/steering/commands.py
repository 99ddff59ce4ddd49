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
    target: int | None = None
    is_reset: bool = False


def asked_by(command: Command, history: History, view: View, budget: int) -> Asked | None:
    if command.name == "context":
        return None
    if command.name == "compact":
        asked = Asked(history.newest_start, RESET_TARGET, is_reset=True)
    else:
        target = min(budget * 3 // 10, max(RESET_TARGET, view.tokens(history) // 3))
        recent = min(target, view.tokens(history)) // 4
        starts = (step.start for step in history.steps if history.tokens(step.start) <= recent)
        asked = Asked(min(history.newest_start, max(view.whole_from, next(starts, len(history)))), target)
    return asked if any(history.opening_end <= step.start < asked.cut for step in history.steps) else None


def hiding(history: History, view: View) -> View:
    """The model never sees a command, or our reply."""
    new = [index for index in history.hidden if view.bucket_at(index) is None]
    return view.with_buckets(Bucket(index, index + 1, "hidden", 0, 0, (), ()) for index in new) if new else view


def done(history: History, before: View, after: View, asked: Asked, trouble: str | None) -> str:
    what = "replaced with a summary" if trouble is None else f"replaced with a digest, since {trouble}"
    return (
        f"{REPLY_PREFIX} {span_id(history.opening_end, asked.cut)} {what}. The history went from"
        f" {before.tokens(history):,} to {after.tokens(history):,} tokens. Every original is kept."
    )


def describe_context(history: History, view: View, budget: int) -> str:
    totals, *tiers = overview.tiers(history, view)
    extras = [f"A summary covers {span_id(view.summary.start, view.summary.end)}."] if view.summary else []
    extras += [f"Entries in the Important Log: {len(view.log)}."] if view.log else []
    extras.append(f"System text and tools take {history.preamble.tokens:,} tokens more.")
    heading = f"{REPLY_PREFIX} {totals} The budget is {budget:,}."
    return "\n".join([heading, "", *(f"- {line}" for line in (*tiers, *extras))])
