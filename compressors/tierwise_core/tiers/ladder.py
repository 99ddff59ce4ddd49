"""The ladder: how much of a step each tier keeps, and the tier's share of the room.

Tiers fall with age and never rise. A tier's unused share passes to the next. The working state stays whole at every
tier, and takes no part of these shares.
"""

import sys
from typing import NamedTuple

ALL = sys.maxsize


class Tier(NamedTuple):
    name: str
    share: float
    result_chars: int = 0  # 0 leaves only a stub
    argument_chars: int = 0  # of each value
    prose_chars: int = ALL  # of each text of the model's or the user's


LADDER = (
    Tier("whole", 0.125, ALL, ALL),
    Tier("no thinking", 0.5, ALL, ALL),
    Tier("excerpts", 0.125, 1200, ALL),
    Tier("result stubs", 0.05, 0, ALL),
    Tier("short arguments", 0.025, 0, 400),
    Tier("argument stubs", 0.025, 0, 120),
    Tier("digest", 0.15, prose_chars=4000),
    Tier("brief digest", 0.0, prose_chars=400),  # it has a room of its own, until a summary takes its place
    Tier("summary", 0.0, prose_chars=0),
)

WHOLE = 0
NO_THINKING = 1
EXCERPTS = 2
ARGUMENT_STUBS = 5
DIGEST = 6
BRIEF_DIGEST = 7
SUMMARY = 8


def shape_at(tier: int) -> Tier:
    """Returns the limits for a step that keeps its shape, as one in the working state does even beyond tier 5."""
    return LADDER[min(tier, ARGUMENT_STUBS)]


def paste_chars(tier: int) -> int:
    """Returns how much stays of a long text in the user's name, in a step that keeps its shape."""
    if tier <= DIGEST:
        return LADDER[DIGEST].prose_chars
    return LADDER[BRIEF_DIGEST].prose_chars
