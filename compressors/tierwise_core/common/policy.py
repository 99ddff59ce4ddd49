"""How one request is to be treated. Nothing after the engine's first step reads these choices from the settings."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from tierwise_core.common.lessons import Lessons
from tierwise_core.common.profiles import Profile
from tierwise_core.common.tool_roles import Vocabulary

Mode = Literal["on", "off", "shadow", "holdout"]
SMALLEST_BUDGET = 1000
_LONGEST_LABEL = 64
LABEL_RULE = f"1 to {_LONGEST_LABEL} printable characters"


def is_label(text: object) -> bool:
    return isinstance(text, str) and 0 < len(text) <= _LONGEST_LABEL and text.isprintable()


@dataclass(frozen=True)
class Features:
    """What a conversation gets besides the ladder and recall."""

    side_calls: bool = True  # there is a way to ask a model ourselves
    summaries: bool = True
    self_manage: bool = False
    notes_writable: bool = False
    memory: bool = False
    vocabulary: Vocabulary = ()  # the roles that the settings give to the app's tools


@dataclass(frozen=True)
class Policy:
    """The mode and the budget of a request. The engine fills in the rest, from its settings and the model."""

    mode: Mode = "on"
    budget: int = 96_000  # tokens of history
    label: str | None = field(default=None, kw_only=True)  # a team's own grouping, for the figures
    profile: Profile = field(default_factory=Profile, kw_only=True)
    features: Features = field(default_factory=Features, kw_only=True)
    lessons: Lessons = field(default_factory=Lessons, kw_only=True)

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise ValueError(f"mode must be 'on', 'off', 'shadow' or 'holdout', not {self.mode!r}")
        if self.budget < SMALLEST_BUDGET:
            raise ValueError(f"budget must be at least {SMALLEST_BUDGET} tokens, not {self.budget}")
        if self.label is not None and not is_label(self.label):
            raise ValueError(f"label must be {LABEL_RULE}")

    @property
    def only_plans(self) -> bool:
        """Whether views are planned, priced and stored, while the provider gets the client's own requests."""
        return self.mode in ("shadow", "holdout")
