"""Which remedies to try when the provider refuses a request, and the view that each one makes."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from msgspec import structs

from tierwise_core.apis.refusals import Refusal
from tierwise_core.common.lessons import Remedy
from tierwise_core.common.policy import Policy
from tierwise_core.common.profiles import MINUTE
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner import additions, drafts, old_media, windows
from tierwise_core.planner.drafts import Draft
from tierwise_core.planner.inputs import Inputs, Retry
from tierwise_core.planner.planning import Planning
from tierwise_core.recall import tools
from tierwise_core.rewrite import thinking
from tierwise_core.steering import plain_rounds
from tierwise_core.tiers.render import Renderer

UNEDITED_SECONDS = 15 * MINUTE  # short, since it costs all savings, and a new try costs only a refusal

_GENERAL: tuple[Remedy, ...] = ("rounds", "markers", "tools", "usage_option", "original")
# The steps for each cause, in order. Those that would change nothing are passed over.
_BY_CAUSE: dict[str, tuple[Remedy, ...]] = {
    "overflow": ("overflow", "original"),
    "bytes": ("bytes", "overflow", "original"),
    "pictures": ("pictures", "original"),
    "thinking": ("thinking", *_GENERAL),
    "reasoning": ("reasoning", *_GENERAL),
    "markers": ("markers", *_GENERAL),
    "usage_option": ("usage_option", *_GENERAL),
    "unknown": _GENERAL,
    "fault": ("again", *_GENERAL),
    "outage": _GENERAL,
}
_TRIES: dict[Remedy, int] = {"overflow": 3, "bytes": 3, "pictures": 3}  # an unnamed limit may take several
_MOST_RETRIES = 7
REWRITING = ("overflow", "reasoning", "tools")  # the remedies that need all of a rewrite's inputs


def remedies(refusal: Refusal, retried: Sequence[Remedy]) -> list[Remedy]:
    """Lists what is left to try, after the steps that a request has taken."""
    if "original" in retried:  # the client's own request can lose only thinking that was bound to a view of ours
        is_bound = refusal.cause == "thinking" and retried[-1] == "original"
        return ["thinking"] if is_bound else []
    if len(retried) >= _MOST_RETRIES - 1:
        return ["original"]
    in_order = dict.fromkeys(_BY_CAUSE[refusal.cause])
    return [remedy for remedy in in_order if retried.count(remedy) < _TRIES.get(remedy, 1)]


def after_refusal(history: History, policy: Policy, inputs: Inputs, retry: Retry) -> Draft:
    """Makes the draft for a remedy. `policy` has the lesson already that the remedy would teach."""
    refused = retry.decision
    draft = Draft(
        state=refused.state,
        previous=refused.previous,
        cold=refused.cold,
        kept=refused.kept,
        spare=refused.spare,
        reason=refused.reason,
        was_reset=refused.was_reset,
        is_short=refused.markers.field is None,
        as_it_came=not refused.sends_view,
    )
    return _DRAFTS[retry.remedy](history, policy, inputs, retry, draft)


def unexpired(state: State, now: float) -> State:
    """Forgets what a conversation learned too long ago, since the provider may have changed."""
    if state.window and not state.window_until:  # format 1 kept no date
        state = structs.replace(state, window_until=now + windows.KNOWN_SECONDS)
    if state.window and now >= state.window_until:
        state = structs.replace(state, window=None, window_until=0.0)
    if state.unedited_until and now >= state.unedited_until:
        state = structs.replace(state, unedited_until=0.0)
    return state


def within_limits(history: History, policy: Policy, draft: Draft) -> Draft:
    """Keeps a view within the bytes and the pictures that the provider is known to take."""
    most_bytes = policy.lessons.limit("bytes")
    if most_bytes and _bytes(history, draft.state.view) > most_bytes:
        draft = _within_bytes(history, policy, draft, most_bytes)
    most_pictures = policy.lessons.limit("pictures")
    may_have_more = most_pictures and (draft.reason or _brings_media(history, draft.previous.length))
    if most_pictures and may_have_more and len(pictures(history, draft.state.view)) > most_pictures:
        draft = _within_pictures(history, policy, draft, most_pictures)
    return draft


def unedited(draft: Draft) -> Draft:
    """Gives up the view, so that the client's own bytes go out."""
    state = structs.replace(draft.state, view=_unwritten(draft.state.view), wait_for=0)
    return replace(draft, state=state, reason=None, was_reset=False, as_it_came=True, is_short=True)


def pictures(history: History, view: View) -> list[old_media.Shown]:
    return [each for each in old_media.shown(history, view) if each.part.kind == "image"]


def _smaller_view(history: History, policy: Policy, inputs: Inputs, retry: Retry, refused: Draft) -> Draft:
    """Rewrites for the window that the refusal shows. The view stays as it is if nothing more can go."""
    refusal = retry.refusal if retry.refusal.cause == "overflow" else Refusal("overflow")
    planned = retry.decision.planned + retry.tokens_in_rounds
    sent = structs.replace(refused.state, planned=planned, unedited_until=0.0)
    draft = drafts.best(Planning.of(history, windows.to_fit(sent, refusal), policy, inputs))
    if draft.reason is None:
        return refused
    had_media = bool(old_media.shown(history, sent.view))
    state = windows.to_keep(draft.state, refusal, had_media, inputs.now)
    return replace(draft, state=state, previous=refused.previous, cold=refused.cold)


def _fewer_bytes(history: History, policy: Policy, inputs: Inputs, retry: Retry, refused: Draft) -> Draft:
    most = policy.lessons.limit("bytes") or 0
    return _within_bytes(history, policy, refused, most)


def _fewer_pictures(history: History, policy: Policy, inputs: Inputs, retry: Retry, refused: Draft) -> Draft:
    most = policy.lessons.limit("pictures") or 0
    return _within_pictures(history, policy, refused, most)


def _no_thinking(history: History, policy: Policy, inputs: Inputs, retry: Retry, refused: Draft) -> Draft:
    """Drops the view's thinking for good, since the provider would refuse it in later requests too."""
    view = thinking.without_thinking(history, refused.state.view, policy.profile)
    return replace(_with_view(refused, view), as_it_came=False)


def _plain_rounds(history: History, policy: Policy, inputs: Inputs, retry: Retry, refused: Draft) -> Draft:
    view = refused.state.view
    changed = []
    for bucket in view.buckets:
        if bucket.kind == "round":
            messages = plain_rounds.plain(history, view, bucket.messages)
            changed.append(structs.replace(bucket, messages=messages))
    return _with_view(refused, view.with_buckets(changed))


def _same_view(history: History, policy: Policy, inputs: Inputs, retry: Retry, refused: Draft) -> Draft:
    return refused


def _written_again(history: History, policy: Policy, inputs: Inputs, retry: Retry, refused: Draft) -> Draft:
    """Makes the view anew from the client's messages, so that no old bucket names a tool or lacks its thinking."""
    old = refused.state.view
    blank = structs.replace(refused.state, view=_unwritten(old), length=0, wait_for=0)
    planning = Planning.of(history, blank, policy, inputs)
    draft = drafts.best(planning) if old.whole_from else drafts.appended(planning)
    view = draft.state.view
    if policy.profile.bound_thinking:
        view = thinking.without_thinking(history, view, policy.profile)
    draft = replace(draft, previous=refused.previous, cold=refused.cold, is_short=view.is_empty)
    return _with_view(draft, view)


def _original(history: History, policy: Policy, inputs: Inputs, retry: Retry, refused: Draft) -> Draft:
    state = structs.replace(refused.state, unedited_until=inputs.now + UNEDITED_SECONDS)
    return unedited(replace(refused, state=state, kept=0))


_DRAFTS: dict[Remedy, Callable[[History, Policy, Inputs, Retry, Draft], Draft]] = {
    "overflow": _smaller_view,
    "bytes": _fewer_bytes,
    "pictures": _fewer_pictures,
    "thinking": _no_thinking,
    "reasoning": _written_again,
    "rounds": _plain_rounds,
    "markers": _same_view,
    "tools": _written_again,
    "original": _original,
}


def _within_bytes(history: History, policy: Policy, draft: Draft, most: int) -> Draft:
    """Goes down to half the limit, since each such change voids the cache."""
    view = draft.state.view
    excess = _bytes(history, view) - most // 2
    leaving = []
    for each in old_media.in_order_of_leaving(history, old_media.shown(history, view)):
        if excess > 0:
            leaving.append(each)
            excess -= each.size
    return _without_media(history, policy, draft, leaving)


def _within_pictures(history: History, policy: Policy, draft: Draft, most: int) -> Draft:
    shown = pictures(history, draft.state.view)
    excess = max(0, len(shown) - (most + 1) // 2)
    leaving = old_media.in_order_of_leaving(history, shown)[:excess]
    return _without_media(history, policy, draft, leaving)


def _without_media(history: History, policy: Policy, draft: Draft, leaving: Sequence[old_media.Shown]) -> Draft:
    """The model gets our tools with the marks, so that it can look at a picture again."""
    if not leaving:
        return draft
    view = draft.state.view
    if not view.tools:
        view = structs.replace(view, tools=additions.offered_tools(history, policy))
    readable = any(tool.name == tools.READ.name for tool in view.tools_for(history))
    view = old_media.without(Renderer(history, policy.profile, readable), view, leaving)
    changed = _with_view(draft, view)
    state = structs.replace(changed.state, unedited_until=0.0)
    return replace(changed, state=state, reason=draft.reason or "budget", as_it_came=False, is_short=False)


def _with_view(draft: Draft, view: View) -> Draft:
    return replace(draft, state=structs.replace(draft.state, view=view), kept=0)


def _unwritten(view: View) -> View:
    """Keeps only what a model wrote for the view, which a later rewrite can use."""
    return View(summary=view.summary, chosen=view.chosen, log=view.log)


def _bytes(history: History, view: View) -> int:
    beside_messages = len(history.body.raw) - sum(map(len, history.messages))
    return beside_messages + sum(len(piece.raw) for piece in view.pieces(history))


def _brings_media(history: History, start: int) -> bool:
    return any(old_media.has_media(history, index) for index in range(start, len(history)))
