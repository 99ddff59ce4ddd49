"""Thinking that a change of the history has invalidated."""

from msgspec import structs

from tierwise_core.common.profiles import Profile
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View
from tierwise_core.tiers.ladder import NO_THINKING, WHOLE
from tierwise_core.tiers.render import Renderer


def after_change(renderer: Renderer, view: View) -> View:
    if renderer.profile.bound_thinking:
        return without_thinking(renderer.history, view, renderer.profile)
    return _untied(renderer, view)


def without_thinking(history: History, view: View, profile: Profile) -> View:
    """Drops all thinking, for a provider that binds it to the exact history that it was produced after."""
    renderer, api, changed = Renderer(history, profile, readable=False), history.api, []
    for piece in view.pieces(history):
        index, info = piece.end - 1, history.info[piece.end - 1]
        if piece.bucket is None and (info.thinks or info.needs_reasoning_item) and index >= history.compaction_start:
            changed.append(renderer.edited(index, NO_THINKING, [()]))
    for bucket in view.buckets:
        if bucket.start >= view.whole_from and bucket.end > bucket.start and bucket.tier != NO_THINKING:
            messages = tuple(api.without_thinking(raw, profile) for raw in bucket.messages)
            changed.append(structs.replace(bucket, messages=messages))
    return view.with_buckets(changed)


def _untied(renderer: Renderer, view: View) -> View:
    """Takes the ids off answers that may lean on reasoning which is gone."""
    history, changed, gone = renderer.history, [], False
    for index, info in enumerate(history.info):
        if info.thinks or info.role == "user":
            gone = info.thinks and view.tier_at(index) > WHOLE
        elif info.needs_reasoning_item and gone and index >= view.whole_from and view.bucket_at(index) is None:
            changed.append(renderer.edited(index, NO_THINKING, [()]))
    return view.with_buckets(changed)
