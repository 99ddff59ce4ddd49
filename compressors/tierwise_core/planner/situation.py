"""What the planner is given, and what it decides."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from tierwise_core.common.profiles import Profile
from tierwise_core.conversation.history import History
from tierwise_core.conversation.markers import CacheMarkers
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import Summary, Tool
from tierwise_core.steering.commands import Asked
from tierwise_core.steering.notes import Notes

Reason = Literal["budget", "pays", "cold", "asked"]
Cold = Literal["first", "client_change", "expired"]


class Plan(NamedTuple):
    state: State
    reason: Reason | None
    marking: CacheMarkers | None  # None if the request goes out as it came
    cold: Cold | None  # why the previous request can't be in the cache
    previous: State
    kept: int  # tokens at the start that the previous request had too
    spare: int  # tokens that may still be added
    was_reset: bool = False


@dataclass(frozen=True)
class Situation:
    history: History
    profile: Profile
    budget: int
    now: float
    diverged: bool = False  # the client has changed something that it had sent before
    window: int | None = None  # learned from an overflow in another conversation
    overflowed: bool = False  # the provider has just refused this history as too long
    tools: tuple[Tool, ...] = ()  # to offer from the first rewrite on
    tools_at_once: bool = False  # or from the start, for a feature that the operator turned on
    notes: Notes | None = None
    summary: Summary | None = None  # the newest finished one
    asked: Asked | None = None
    reserve: int = 0  # tokens that will be added after planning
