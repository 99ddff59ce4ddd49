"""What joins a view besides the client's messages, and when: our tools, notes, and a finished summary."""

from msgspec import structs

from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner.situation import Situation
from tierwise_core.recall import tools
from tierwise_core.rewrite.thinking import without_thinking
from tierwise_core.steering.notes import with_notes
from tierwise_core.tiers import log


def on_arrival(situation: Situation, state: State, view: View) -> View:
    """Only where the provider has no prefix to lose may anything but the new messages change."""
    if not situation.notes and not situation.tools_at_once:
        return view
    history, given = situation.history, view
    is_fresh = not state.length or history.opening_end == len(history)
    is_free = is_fresh or state.preamble != history.preamble.identity
    if situation.tools_at_once and is_free and history.takes_tools and not view.tools:
        view = structs.replace(view, tools=situation.tools)
    if not is_fresh:
        return _noted(situation, view, range(state.length, len(history)))
    view = structs.replace(view, buckets=tuple(bucket for bucket in view.buckets if bucket.kind != "noted"))
    place = range(history.newest_start, len(history)) if history.compaction_start else range(history.opening_end)
    if (view := _noted(situation, view, place, is_start=True)) == given:
        return given
    return without_thinking(history, view, situation.profile) if situation.profile.bound_thinking else view


def adopting(situation: Situation, view: View) -> View:
    """What a full rewrite starts from."""
    view, summary = (
        structs.replace(view, tools=tools.updated(view.tools, situation.tools), is_scrubbed=False),
        situation.summary,
    )
    if situation.asked and situation.asked.is_reset and summary:
        view = structs.replace(view, chosen=())
    if summary is None or summary == view.summary:
        return view
    return structs.replace(view, summary=summary, log=log.extended(view.log, summary.log, is_noted=False))


def after_rewrite(situation: Situation, view: View, is_full: bool) -> View:
    history = situation.history
    if is_full and not history.compaction_start:  # the provider's compaction must stay as it is
        view = _noted(situation, view, range(history.opening_end), is_start=True)
    return _noted(
        situation, view, range(history.newest_start, len(history)), is_start=is_full and history.compaction_start > 0
    )


def standing_tokens(history: History, view: View) -> int:
    """Notes on the opening request come on top of the budget, as system text does."""
    noted = (bucket for bucket in view.buckets[:8] if bucket.kind == "noted" and bucket.end <= history.opening_end)
    return sum(bucket.tokens - history.tokens(bucket.start, bucket.end) for bucket in noted)


def _noted(situation: Situation, view: View, within: range, is_start: bool = False) -> View:
    if not situation.notes or not within:
        return view
    return with_notes(situation.history, view, situation.notes(view.tags, is_start), within)
