"""Carries a state over to a history that repeats only the start of the last one.

Many clients change their tail: they wrap the newest question in a template, end each request with a fresh note, or
blank their older results. All before the tail is still in the provider's cache, and so is its view.
"""

from collections.abc import Set
from typing import NamedTuple

from msgspec import structs

from tierwise_core.conversation.account import within
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import Bucket, View

_OWN_MESSAGES = ("steps", "round", "noted", "hidden")  # kinds of bucket that tell of no message but their own


class Overlap(NamedTuple):
    """What a history has in common with that of an earlier request."""

    shared: int  # messages at the start
    unchanged: Set[int]  # the indexes of later ones that are the same too


def view_within(view: View, overlap: Overlap) -> View | None:
    """Takes the replaced messages out of a view. It gives None if they may have left a trace in the rest."""
    if view.whole_from and view.whole_from >= overlap.shared:
        return None
    if any(summary.end >= overlap.shared for summary in view.chosen):
        return None
    kept = []
    for bucket in view.buckets:
        if bucket.end > overlap.shared and (bucket.kind not in _OWN_MESSAGES or bucket.is_joined):
            return None
        if _still_holds(bucket, overlap):
            kept.append(bucket)
        elif bucket.kind == "round" and view.log:
            return None
    if len(kept) == len(view.buckets):
        return view
    return structs.replace(view, buckets=tuple(kept))


def carried_over(history: History, state: State, view: View | None, shared: int) -> State:
    """Returns the state as if its request had ended with the shared messages, under what is left of its view."""
    planned = 0
    if view is None:
        view = View(tools=state.view.tools)
        state = structs.replace(state, wait_for=0)
    elif state.planned:
        planned = view.prompt_tokens(history) - view.tokens(history, shared)
    view_cache = within(state.account.view_cache, state.view.same_until(view, shared))
    return structs.replace(
        state,
        view=view,
        account=structs.replace(state.account, view_cache=view_cache),
        length=shared,
        tail=expected(history, state.length, shared),
        received=history.preamble.tokens + history.tokens(min(history.compaction_start, shared), shared),
        planned=planned,
    )


def with_entries_of(earlier: State, state: State) -> State:
    """Adds what an earlier request left in the cache, since the last one's entries end in the replaced messages."""
    account = state.account
    view_cache = earlier.cache_for(state.view)
    account = structs.replace(
        account,
        direct_cache=account.direct_cache + earlier.account.direct_cache,
        view_cache=account.view_cache + view_cache,
    )
    return structs.replace(state, account=account)


def expected(history: History, last_length: int, shared: int) -> int:
    """Guesses how many messages the next request will replace: as many as this one did."""
    return min(last_length, len(history)) - shared


def _still_holds(bucket: Bucket, overlap: Overlap) -> bool:
    later = range(max(bucket.start, overlap.shared), bucket.end)
    return all(index in overlap.unchanged for index in later)
