"""Figures, times and text, as templates show them."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup

from tierwise.archive.browse import Message
from tierwise.archive.search import matching
from tierwise.archive.text import plain
from tierwise.common import amounts
from tierwise.server.inspector.directions import lines
from tierwise_core.memory.facts import day
from tierwise_core.tiers.ladder import LADDER
from tierwise_core.tiers.placeholders import MARK

_NOTHING = "\N{EN DASH}"
_MINUS = "\N{MINUS SIGN}"
_WHOLE_MARK = re.compile(rf"{MARK.pattern}\]?")
_ROUNDS_TO_ONE = 0.9995  # with three figures
_PREVIEW_CHARS = 200


def count(value: float | None) -> str:
    if value is None:
        return _NOTHING
    return f"{value:,.0f}"


def short(value: float) -> str:
    """Writes a number with at most three figures, such as 1.25M."""
    for unit, size in amounts.UNITS.items():
        if value >= size * _ROUNDS_TO_ONE:
            return f"{value / size:.3g}{unit}"
    return f"{value:.0f}"


def dollars(value: float | None, places: int | None = None) -> str:
    if value is None:
        return _NOTHING
    return amounts.dollars(value, places).replace("-", _MINUS)


def percent(value: float | None) -> str:
    if value is None:
        return _NOTHING
    return amounts.percent(value).replace("-", _MINUS)


def share(part: float | None, whole: float | None) -> str:
    if part is None or not whole:
        return _NOTHING
    return percent(part / whole)


def moment(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M")


def duration(seconds: int) -> str:
    """Writes a time in its two largest units, such as 5 min 12 s."""
    hours, rest = divmod(max(0, seconds), 3600)
    units = {"h": hours, "min": rest // 60} if hours else {"min": rest // 60, "s": rest % 60}
    return " ".join(f"{amount:,} {unit}" for unit, amount in units.items() if amount) or "under a second"


def preview(text: str) -> str:
    """Returns the start of a text, on one line."""
    words = text[: 2 * _PREVIEW_CHARS].split()
    return " ".join(words)[:_PREVIEW_CHARS]


def with_marks(text: str) -> Markup:
    """Highlights the marks that we left where something was cut."""
    text = plain.inert(text)
    return _highlighted(text, (mark.span() for mark in _WHOLE_MARK.finditer(text)))


def with_words(text: str, words: Sequence[str]) -> Markup:
    """Highlights the words of a search."""
    text = plain.inert(text)
    return _highlighted(text, matching.spans(text, [plain.inert(word) for word in words]))


def reading(message: Message, words: Sequence[str]) -> str:
    """Returns a message's text as it is where a search found these words, which may be under JSON's escapes."""
    return matching.best_reading(message.dialect, message.raw, words)


def _highlighted(text: str, spans: Iterable[tuple[int, int]]) -> Markup:
    pieces = []
    position = 0
    for start, end in spans:
        pieces.append(text[position:start])
        pieces.append(Markup("<mark>%s</mark>") % text[start:end])
        position = end
    pieces.append(text[position:])
    return lines(Markup().join(pieces))  # escapes each piece that is not Markup


def with_query(query: dict[str, str], **changes: object) -> str:
    """Returns a link to this page with some of its query changed. An empty value removes its name."""
    changed = query | changes
    kept = {name: value for name, value in changed.items() if value}
    return "?" + urlencode(kept)


FILTERS: dict[str, Callable[..., Any]] = {
    "count": count,
    "counted": amounts.counted,
    "day": day,
    "dollars": dollars,
    "duration": duration,
    "excerpt": matching.excerpt,
    "lines": lines,
    "moment": moment,
    "percent": percent,
    "preview": preview,
    "reading": reading,
    "share": share,
    "short": short,
    "tokens": amounts.tokens,
    "with_marks": with_marks,
    "with_query": with_query,
    "with_words": with_words,
}
_TIER_NAMES = {str(tier): rung.name for tier, rung in enumerate(LADDER)}
NAMES: dict[str, Any] = {
    "tier_names": _TIER_NAMES | {"inserted": "glossary and bridges", "kept": "kept in place"},
    "reasons": {
        "budget": "the history was over its limit",
        "pays": "the shorter prompt was worth a cache write",
        "cold": "the cache was already lost",
        "asked": "the user or the model asked, or a fact was forgotten",
    },
}
