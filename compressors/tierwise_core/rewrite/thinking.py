"""Drops the thinking that a change of the history has invalidated."""

from msgspec import structs

from tierwise_core.common.profiles import Profile
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, View
from tierwise_core.tiers.ladder import NO_THINKING, WHOLE
from tierwise_core.tiers.render import Renderer


def after_change(renderer: Renderer, view: View) -> View:
    """Takes out of a changed view what the provider would now refuse of the model's thinking."""
    if renderer.profile.bound_thinking:
        return without_thinking(renderer.history, view, renderer.profile)
    return _untied(renderer, view)


def without_thinking(history: History, view: View, profile: Profile) -> View:
    """Drops all thinking, for a provider that binds it to the exact history that it was produced after."""
    renderer = Renderer(history, profile, readable=False)
    changed = []
    for index in range(history.compaction_start, len(history)):
        message = history.info[index]
        has_thinking = message.thinks or message.needs_reasoning_item
        if has_thinking and view.bucket_at(index) is None:
            changed.append(_answer_without_thinking(renderer, index))
    for bucket in view.buckets:
        is_young = view.whole_from <= bucket.start < bucket.end
        if history.api.keeps_signatures or (is_young and bucket.tier != NO_THINKING):
            messages = messages_without_thinking(history, bucket, profile)
            changed.append(structs.replace(bucket, messages=messages))
    return view.with_buckets(changed)


def messages_without_thinking(history: History, bucket: Bucket, profile: Profile) -> tuple[bytes, ...]:
    messages = []
    for raw in bucket.messages:
        messages.append(history.api.without_thinking(raw, profile))
    return tuple(messages)


def _answer_without_thinking(renderer: Renderer, index: int) -> Bucket:
    return renderer.edited(index, NO_THINKING, edits=[()])


def _untied(renderer: Renderer, view: View) -> View:
    """Takes the ids off answers that may need a reasoning item which is gone."""
    changed = []
    is_gone = False
    for index, message in enumerate(renderer.history.info):
        if message.thinks or message.role == "user":
            is_gone = message.thinks and view.tier_at(index) > WHOLE
        elif message.needs_reasoning_item and is_gone and view.bucket_at(index) is None:
            changed.append(_answer_without_thinking(renderer, index))
    return view.with_buckets(changed)
