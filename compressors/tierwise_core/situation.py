"""What the planner is given, and what it decides."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct

from tierwise_core.history import History
from tierwise_core.markers import Marking
from tierwise_core.profiles import Profile
from tierwise_core.steering.commands import Asked
from tierwise_core.steering.notes import Notes
from tierwise_core.view import Summary, Tool, View

Reason = Literal["budget", "pays", "cold", "asked"]
Cold = Literal["first", "client_change", "expired"]


class State(Struct, frozen=True):
    """All that one request leaves for the next."""

    view: View = View()
    length: int = 0  # messages in the history
    at: float = 0.0
    preamble: bytes = b""
    rent: dict[int, float] = {}  # by level, in input tokens at full price
    wait_for: int = 0  # after a rewrite that wasn't worth it, the size at which to look again
    scale: float = 1.0  # the provider's tokens for each of ours
    model: str = ""
    window: int | None = None  # of that model, learned from an overflow
    received: int = 0  # the whole prompt, in our tokens
    planned: int = 0
    hinted: int = 0  # the level of pressure that the model has been told of


class Plan(NamedTuple):
    state: State
    reason: Reason | None
    marking: Marking | None  # None if the request goes out as it came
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
