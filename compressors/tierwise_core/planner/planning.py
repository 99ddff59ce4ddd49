"""One request as the planner sees it before it decides: the view with the new messages, its size and its limits."""

from dataclasses import dataclass

from msgspec import structs

from tierwise_core.common.model_names import LONGEST_NAME
from tierwise_core.common.policy import Policy
from tierwise_core.common.transcript import Command
from tierwise_core.conversation.history import History
from tierwise_core.conversation.markers import CacheMarkers, marking
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.planner import additions, rotation
from tierwise_core.planner.decision import Cold
from tierwise_core.planner.inputs import Inputs
from tierwise_core.planner.limits import Limits, limits_for
from tierwise_core.recall import automatic
from tierwise_core.steering import commands
from tierwise_core.steering.commands import Asked


@dataclass(frozen=True)
class Planning:
    history: History
    policy: Policy
    inputs: Inputs
    previous: State
    state: State  # if we only append
    markers: CacheMarkers
    size: int  # of the history under that state's view, in our tokens
    reserve: int  # tokens that will be added after planning
    limits: Limits
    command: Command | None
    asked: Asked | None  # the rewrite that the command asks for

    @classmethod
    def of(cls, history: History, state: State, policy: Policy, inputs: Inputs) -> "Planning":
        previous = additions.resumed(history, state, policy, inputs)
        view = commands.hiding(history, previous.view)
        command = _command(history, policy, inputs)
        asked = commands.asked_by(command, history, view, policy.budget) if command else None
        only_replies = command and history.command and not asked
        if not inputs.append_only and not only_replies:
            view = additions.on_arrival(history, previous, view, policy, inputs)

        state = _for_model(structs.replace(previous, view=view), history)
        reserve = _reserve(history, previous, policy, inputs)
        return cls(
            history=history,
            policy=policy,
            inputs=inputs,
            previous=previous,
            state=state,
            markers=marking(history, view, policy.profile, state.tail, policy.lessons),
            size=view.tokens(history),
            reserve=reserve,
            limits=limits_for(history, state, policy, reserve),
            command=command,
            asked=asked,
        )

    @property
    def view(self) -> View:
        return self.state.view

    @property
    def cold(self) -> Cold | None:
        """Why the previous request can't be in the provider's cache, if it can't."""
        if not self.state.length:
            return "first"
        if not self.history.preamble.continues(self.state.preamble):
            return "client_change"
        idle = self.inputs.now - self.state.at
        return "expired" if idle > self._cache_seconds else None

    @property
    def left(self) -> rotation.Left:
        """The preambles that the conversation has lately turned away from, this request included."""
        return rotation.left_by(self.state, self.history.preamble.prefix, self.inputs.now, self._cache_seconds)

    @property
    def _cache_seconds(self) -> float:
        return max(self.policy.profile.cache_seconds, self.markers.long_life)

    @property
    def overflows(self) -> bool:
        """Whether the view is too long for the window, by our count or by the provider's word."""
        if self.inputs.retry:
            return True
        return self.limits.room is not None and self.size > self.limits.room


def _command(history: History, policy: Policy, inputs: Inputs) -> Command | None:
    if policy.mode != "on" or inputs.append_only or inputs.retry:
        return None
    return history.command or inputs.queued_command


def _for_model(state: State, history: History) -> State:
    """Forgets a window that was learned for another model."""
    model = history.body.model[:LONGEST_NAME]
    if state.model == model:
        return state
    return structs.replace(state, model=model, window=None)


def _reserve(history: History, previous: State, policy: Policy, inputs: Inputs) -> int:
    if inputs.retry:
        return inputs.retry.tokens_in_rounds
    # A repeated request has had its recall, unless it has no answer yet, and so starts afresh.
    is_repeat = previous.length == len(history) != history.opening_end
    return 0 if is_repeat else automatic.allowance(history, policy.budget)
