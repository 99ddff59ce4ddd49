"""The ladder: what each tier gives up, on top of those before it, and its share of a rewritten history.

Tiers fall with age and never rise. A tier's unused share passes to the next.
"""

from collections.abc import Callable
from typing import NamedTuple

from tierwise_core.common.transcript import Part
from tierwise_core.tiers import rungs

Rung = Callable[[Part, rungs.Context], str | None]  # a part's new text, or None if the rung is not about such parts


class Tier(NamedTuple):
    name: str
    share: float
    keeps: float  # roughly the part of a step that is left, for guessing what a rewrite would remove
    rung: Rung | None = None


LADDER = (
    Tier("whole", 0.12, 1.0),
    Tier("no thinking", 0.22, 0.9),
    Tier("excerpts", 0.1, 0.45, rungs.excerpt_results),
    Tier("result stubs", 0.04, 0.3, rungs.stub_results),
    Tier("short arguments", 0.01, 0.2, rungs.shorten_arguments),
    Tier("argument stubs", 0.01, 0.15, rungs.stub_arguments),
    Tier("digest", 0.03, 0.1),
    Tier("brief digest", 0.04, 0.05),
    Tier("summary", 0.06, 0.0),
)
GLOSSARY_SHARE = 0.37

WHOLE, NO_THINKING, EXCERPTS, ARGUMENT_STUBS, DIGEST, BRIEF_DIGEST, SUMMARY = 0, 1, 2, 5, 6, 7, 8


def shorten(part: Part, tier: int, context: rungs.Context) -> str | None:
    """The lowest rung that is about a part decides what is left of it."""
    for step in LADDER[tier:NO_THINKING:-1]:
        if step.rung and (text := step.rung(part, context)) is not None:
            return text
    return None
