"""Reads a period as people write it, for `--since` and `?since=`."""

import re
from datetime import date, datetime, timedelta

from tierwise.archive.reports.totals import ALWAYS, Period, start_of

_LENGTH = re.compile(r"([1-9][0-9]{0,5}) ?([hdw])")
_DAYS = {"d": 1, "w": 7}


def period_since(text: str, now: float) -> Period:
    """Reads a period, whose days are whole local ones, today among them. Raises ValueError with the right forms."""
    try:
        since = _moment(text.strip(), now)
    except (ValueError, OverflowError, OSError):
        raise ValueError(f"{text!r} should be like 24h, 7d, 4w, today, all, or a date such as 2026-01-31") from None
    if since is None or since <= 0:
        return ALWAYS
    if since > now:
        raise ValueError(f"{text!r} is in the future")
    return Period(since)


def _moment(text: str, now: float) -> float | None:
    today = date.fromtimestamp(now)
    word = text.lower()
    if word == "all":
        return None
    if word == "today":
        return start_of(today)
    length = _LENGTH.fullmatch(word)
    if length is None:
        return datetime.fromisoformat(text).timestamp()
    number, unit = int(length[1]), length[2]
    if unit == "h":
        return now - number * 3600
    return start_of(today - timedelta(days=number * _DAYS[unit] - 1))
