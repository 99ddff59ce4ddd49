"""How large a view may be: by the budget, by the model's window, and by its price cliff."""

from typing import NamedTuple

from tierwise_core.common.policy import Policy
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.planner import additions

TARGET_SHARE = 0.3  # of the limit
_HEADROOM = 0.95  # our counts are estimates, and a window or a price cliff is not
_LEAST_TOKENS = 200


class Limits(NamedTuple):
    """Sizes of history, in our tokens."""

    room: int | None  # the most that the window holds, if we know the window
    limit: int  # beyond it we must rewrite
    target: int  # what a rewrite aims for


def limits_for(history: History, state: State, policy: Policy, known_window: int | None, reserve: int) -> Limits:
    """Works out the limits, and leaves `reserve` tokens for what is added after planning."""
    budget = int(policy.budget / state.token_ratio) + additions.standing_tokens(history, state.view)
    limit = budget

    room = None
    window = state.window or known_window or policy.profile.window
    if window is not None:
        room = _room(history, state, policy, window)
        limit = min(limit, room)

    cliff = policy.profile.cliff
    if cliff:
        below_cliff = _history_within(history, state, cliff.tokens)
        limit = min(limit, max(below_cliff, budget // 4))
    return Limits(room, max(limit - reserve, limit // 2), int(limit * TARGET_SHARE))


def _room(history: History, state: State, policy: Policy, window: int) -> int:
    output = min(history.body.max_output or window // 16, window // 4)
    room = _history_within(history, state, window - output)
    if history.takes_tools:
        room -= sum(tool.tokens for tool in additions.offered_tools(history, policy))
    return max(_LEAST_TOKENS, room)


def _history_within(history: History, state: State, prompt_tokens: int) -> int:
    """The tokens of history that fit in a prompt of this size, by the provider's count."""
    ours = int(prompt_tokens * _HEADROOM / state.token_ratio)
    return max(_LEAST_TOKENS, ours - history.preamble.tokens)
