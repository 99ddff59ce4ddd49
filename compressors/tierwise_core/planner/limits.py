"""How large a view may be, by the budget, the model's window and its price cliff; and what a rewrite aims for."""

from typing import NamedTuple

from tierwise_core.agents.working_state import Room
from tierwise_core.common.policy import Policy
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.planner import additions
from tierwise_core.rewrite.grading import Aim


class Share(NamedTuple):
    """The room for one part of a rewritten view. It is a ceiling, and a rewrite seldom comes near all of them."""

    usual: float  # of the limit
    useful: int = 0  # tokens, which a small limit grants too
    most: float = 1.0  # of the limit

    def of(self, limit: int) -> int:
        return int(min(self.most * limit, max(self.usual * limit, self.useful)))


CHAT_LADDER = Share(0.3)
AGENT_LADDER = Share(0.02, 1500, 0.2)  # most of what an agent needs is in its working state
GLOSSARY = Share(0.025, 2300, 0.06)
STATE = Share(0.55)
FILES = Share(0.065, 5000, 0.2)
LOG = Share(0.2)

_FILLED_SHARE = 0.6  # of the limit, after a rewrite
HEADROOM = 0.95  # our counts are estimates, and a window or a price cliff is not
_LEAST_TOKENS = 200


class Limits(NamedTuple):
    """Sizes of history, in our tokens."""

    room: int | None  # the most that the window holds, if we know the window
    limit: int  # beyond it we must rewrite


def limits_for(history: History, state: State, policy: Policy, reserve: int) -> Limits:
    """Works out the limits, and leaves `reserve` tokens for what is added after planning."""
    budget = int(policy.budget / state.token_ratio) + additions.standing_tokens(history, state.view)
    limit = budget

    room = None
    window = state.window or policy.lessons.limit("overflow") or policy.profile.window
    if window is not None:
        room = _room(history, state, policy, window)
        limit = min(limit, room)

    cliff = policy.profile.cliff
    if cliff:
        below_cliff = _history_within(history, state, cliff.tokens)
        limit = min(limit, max(below_cliff, budget // 4))
    return Limits(room, max(limit - reserve, limit // 2))


def aim_for(history: History, limit: int) -> Aim:
    """Shares out the room of a rewrite. In a plain chat the prose is all there is, so more of it stays whole."""
    ladder = AGENT_LADDER if _is_agent(history) else CHAT_LADDER
    state = Room(STATE.of(limit), FILES.of(limit))
    return Aim(ladder.of(limit), GLOSSARY.of(limit), state, LOG.of(limit))


def with_room_to_grow(aim: Aim, taken: int, limit: int) -> Aim:
    """Shrinks the ladder and the log, by half at most. A view that starts nearly full is soon rewritten again."""
    free = _FILLED_SHARE * limit - taken - aim.glossary
    factor = free / max(1, aim.ladder + aim.log)
    factor = min(1.0, max(0.5, factor))
    return aim._replace(ladder=int(aim.ladder * factor), log=int(aim.log * factor))


def _is_agent(history: History) -> bool:
    """Whether most of the history is steps with results, and not talk."""
    working = sum(history.tokens(step.start, step.end) for step in history.steps if step.end > step.start + 1)
    return working > history.tokens(history.opening_end) / 2


def _room(history: History, state: State, policy: Policy, window: int) -> int:
    output = min(history.body.max_output or window // 16, window // 4)
    room = _history_within(history, state, window - output)
    if history.takes_tools:
        room -= sum(tool.tokens for tool in additions.offered_tools(history, policy))
    return max(_LEAST_TOKENS, room)


def _history_within(history: History, state: State, prompt_tokens: int) -> int:
    """The tokens of history that fit in a prompt of this size, by the provider's count."""
    ours = int(prompt_tokens * HEADROOM / state.token_ratio)
    return max(_LEAST_TOKENS, ours - history.preamble.tokens)
