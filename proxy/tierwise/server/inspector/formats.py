"""Figures, times and text, as templates show them."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

from tierwise.archive import plain
from tierwise_core.memory.facts import day
from tierwise_core.tiers.ladder import LADDER
from tierwise_core.tiers.placeholders import MARK

_NOTHING = "\N{EN DASH}"
_MINUS = "\N{MINUS SIGN}"
_WHOLE_MARK = re.compile(rf"{MARK.pattern}\]?")


def inert(value: object) -> object:
    """Applied to all that a template prints, before it is escaped."""
    return plain.inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def count(value: float | None) -> str:
    return _NOTHING if value is None else f"{value:,.0f}"


def counted(value: int, noun: str) -> str:
    return f"{value:,} {noun}{'' if value == 1 else 's'}"


def short(value: float) -> str:
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= size * 0.9995:
            return f"{value / size:.3g}{unit}"
    return f"{value:.0f}"


def dollars(value: float | None, places: int | None = None) -> str:
    if value is None:
        return _NOTHING
    places = places or (4 if 0 < round(abs(value), 4) < 0.1 else 2)
    return f"{_MINUS if round(value, places) < 0 else ''}${abs(value):,.{places}f}"


def share(part: float | None, whole: float | None) -> str:
    return f"{round(100 * part / whole)}%".replace("-", _MINUS) if part is not None and whole else _NOTHING


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M")


def preview(text: str) -> str:
    return " ".join(text[:400].split())[:200]


def with_marks(text: str) -> Markup:
    """Our marks of what was cut stand out."""
    return _highlighted(text, _WHOLE_MARK)


def with_words(text: str, words: Sequence[str]) -> Markup | str:
    return _highlighted(text, re.compile("|".join(map(re.escape, words)), re.IGNORECASE)) if words else text


def _highlighted(text: str, pattern: re.Pattern[str]) -> Markup:
    pieces = re.split(f"({pattern.pattern})", plain.inert(text), flags=pattern.flags)
    return Markup().join(Markup("<mark>%s</mark>") % piece if at % 2 else piece for at, piece in enumerate(pieces))


def with_query(query: dict[str, str], **changes: object) -> str:
    return "?" + urlencode({name: value for name, value in (query | changes).items() if value})


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (count, counted, short, dollars, share, moment, day, preview, with_marks, with_words, with_query)
}
NAMES: dict[str, Any] = {
    "tier_names": {str(tier): rung.name for tier, rung in enumerate(LADDER)} | {"inserted": "glossary and bridges"},
    "reasons": {
        "budget": "the history was over its limit",
        "pays": "the shorter prompt was worth a cache write",
        "cold": "the cache was already lost",
        "asked": "the user or the model asked, or a fact was forgotten",
    },
}
