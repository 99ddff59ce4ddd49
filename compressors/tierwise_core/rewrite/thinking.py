"""Thinking that a change of the history has invalidated."""

from msgspec import structs

from tierwise_core.history import History
from tierwise_core.profiles import Profile
from tierwise_core.tiers.ladder import NO_THINKING, WHOLE
from tierwise_core.tiers.render import Renderer
from tierwise_core.view import View


def after_change(renderer: Renderer, view: View) -> View:
    if renderer.profile.bound_thinking:
        return without_thinking(renderer.history, view, renderer.profile)
    return _untied(renderer, view)


def without_thinking(history: History, view: View, profile: Profile) -> View:
    """Drops all thinking, for a provider that binds it to the exact history that it was produced after."""
    renderer, dialect, changed = Renderer(history, profile, readable=False), history.dialect, []
    for piece in view.pieces(history):
        index, facts = piece.end - 1, history.facts[piece.end - 1]
        if piece.bucket is None and (facts.thinks or facts.leans) and index >= history.floor:
            changed.append(renderer.edited(index, NO_THINKING, [()]))
    for bucket in view.buckets:
        if bucket.start >= view.tail and bucket.end > bucket.start and bucket.tier != NO_THINKING:
            messages = tuple(dialect.without_thinking(raw, profile) for raw in bucket.messages)
            changed.append(structs.replace(bucket, messages=messages))
    return view.with_buckets(changed)


def _untied(renderer: Renderer, view: View) -> View:
    """Takes the ids off answers that may lean on reasoning which is gone."""
    history, changed, gone = renderer.history, [], False
    for index, facts in enumerate(history.facts):
        if facts.thinks or facts.role == "user":
            gone = facts.thinks and view.tier_at(index) > WHOLE
        elif facts.leans and gone and index >= view.tail and view.bucket_at(index) is None:
            changed.append(renderer.edited(index, NO_THINKING, [()]))
    return view.with_buckets(changed)
