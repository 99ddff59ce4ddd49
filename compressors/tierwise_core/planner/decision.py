"""What the planner decides. A decision is final: after a refusal, the planner makes a new one."""

from dataclasses import dataclass
from typing import Literal

from tierwise_core.conversation.markers import CacheMarkers
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View

Action = Literal["forwarded", "appended", "rewritten", "command", "off", "shadow", "holdout", "fail-open"]
Reason = Literal["budget", "pays", "cold", "asked"]
Stop = Literal["dearer", "shared_cache"]
Cold = Literal["first", "client_change", "expired"]


@dataclass(frozen=True)
class Decision:
    """What to send for a request, what to store for the next, and which jobs are due."""

    action: Action
    reason: Reason | None  # for a rewrite
    was_reset: bool
    stopped: Stop | None  # why the conversation is not being rewritten, since we would lose on it

    view: View
    markers: CacheMarkers
    sends_view: bool  # otherwise the client's own bytes go out
    reply: str | None  # to a typed command, for which the model is not asked

    state: State  # for the next request
    previous: State
    cold: Cold | None  # why the previous request can't be in the cache
    has_diverged: bool  # the client has changed messages that it had sent before

    planned: int  # tokens in the whole prompt, under the view
    kept: int  # tokens at its start that the previous request had too
    spare: int  # tokens by which it may grow
    summary_is_due: bool

    @property
    def tokens_received(self) -> int:
        """The size of the client's prompt, as the provider would count it."""
        return round(self.state.received * self.state.token_ratio)

    @property
    def tokens_planned(self) -> int:
        """The size of the prompt under the view, as the provider would count it."""
        return round(self.planned * self.state.token_ratio)
