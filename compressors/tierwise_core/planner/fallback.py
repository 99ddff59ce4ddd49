"""What to change when the provider refuses a view: one remedy for each cause."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from tierwise_core.apis.refusals import Refusal
from tierwise_core.common.policy import Policy
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.planner import accounting, drafts
from tierwise_core.planner.drafts import Draft
from tierwise_core.planner.inputs import Inputs, Retry
from tierwise_core.planner.planning import Planning
from tierwise_core.rewrite import thinking

Remedy = Callable[[History, Policy, Inputs, Retry], Draft]


def after_refusal(history: History, policy: Policy, inputs: Inputs, retry: Retry) -> Draft:
    return _REMEDIES[retry.refusal.cause](history, policy, inputs, retry)


def _smaller_view(history: History, policy: Policy, inputs: Inputs, retry: Retry) -> Draft:
    """Rewrites for the window that the refusal shows. The draft has no reason if nothing more can go."""
    refused = retry.decision
    sent = structs.replace(refused.state, planned=refused.planned + retry.tokens_in_rounds)
    state = _after_overflow(sent, retry.refusal)
    draft = drafts.best(Planning.of(history, state, policy, inputs))
    return replace(draft, previous=refused.previous, cold=refused.cold)


def _after_overflow(state: State, refusal: Refusal) -> State:
    """Learns the window. If the provider names none, or one that we were within, it is less than we sent."""
    state = accounting.calibrated(state, state.planned, refusal.counted or 0)
    sent = int(state.planned * state.token_ratio)
    if refusal.window and refusal.window <= sent * 1.1:
        return structs.replace(state, window=refusal.window)
    return structs.replace(state, window=int(sent * 0.9))


def _no_thinking(history: History, policy: Policy, inputs: Inputs, retry: Retry) -> Draft:
    """Drops the view's thinking for good, since the provider would refuse it in later requests too."""
    refused = retry.decision
    view = thinking.without_thinking(history, refused.view, policy.profile)
    return Draft(
        state=structs.replace(refused.state, view=view),
        previous=refused.previous,
        cold=refused.cold,
        kept=0,
        spare=refused.spare,
        reason=refused.reason,
        was_reset=refused.was_reset,
    )


_REMEDIES: dict[str, Remedy] = {
    "overflow": _smaller_view,
    "thinking": _no_thinking,
}
