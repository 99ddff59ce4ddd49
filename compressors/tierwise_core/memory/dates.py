"""Dates as people write them in headings, file names and front matter."""

import re
from datetime import UTC, datetime

from tierwise_core.memory.facts import Refused

DATE_FIELD = re.compile(r"(?i)[\s*_-]*(?P<name>date|created)[\s*_]*[:=](?P<text>.*)")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_GAP = r"[\s,._-]+"
_FORMS = (
    rf"{_YEAR}[-/._\u2010-\u2013年](?P<month>\d\d?)[-/._\u2010-\u2013月]{_DAY}",  # 2026-03-01
    rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)",  # 20260301
    rf"{_DAY}{_GAP}(?:of )?{_MONTH}{_GAP}{_YEAR}",  # 1 March 2026
    rf"{_MONTH}{_GAP}{_DAY}{_GAP}{_YEAR}",  # March 1, 2026
    rf"(?P<one>\d\d?)[-/.](?P<other>\d\d?)[-/.]{_YEAR}",  # 25/03/2026
    r"(?P<one>\d\d?)/(?P<other>\d\d?)/(?P<year>\d\d)",  # 25/03/26
    rf"{_MONTH}{_GAP}{_YEAR}",  # March 2026
    rf"{_YEAR}-(?P<month>0[1-9]|1[0-2])",  # 2026-03
)
_PATTERNS = [re.compile(rf"(?<![^\W_]){form}(?!\d)", re.IGNORECASE) for form in _FORMS]
_AROUND_A_DATE = re.compile(r"(?i)(?:\W|_|\d|\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b)*")
_DATE_LINE_CHARS = 60


def date_in(text: str) -> float | None:
    """Returns the start of the day that the text names, if it names one.

    Raises Refused for a day that doesn't exist, or that could be read in two ways.
    """
    found = _find_date(text)
    if not found:
        return None
    year = int(found["year"])
    if year < 100:
        year += 2000
    month, day = _month_and_day(found)
    try:
        return datetime(year, month, day, tzinfo=UTC).timestamp()
    except ValueError:
        raise Refused(f"{found[0]!r} is not a date") from None


def is_date_line(line: str) -> bool:
    """Tells whether a line holds only a date, as notes in plain text have in place of a heading."""
    if len(line) >= _DATE_LINE_CHARS:
        return False
    found = _find_date(line)
    if not found:
        return False
    rest = line.replace(found[0], " ")
    return bool(DATE_FIELD.match(line) or _AROUND_A_DATE.fullmatch(rest))


def _find_date(text: str) -> re.Match[str] | None:
    for pattern in _PATTERNS:
        if found := pattern.search(text):
            return found
    return None


def _month_and_day(found: re.Match[str]) -> tuple[int, int]:
    parts = found.groupdict()
    if "month" in parts:
        day = int(parts.get("day", 1))
        return _month_number(parts["month"]), day
    numbers = int(parts["one"]), int(parts["other"])
    month, day = sorted(numbers)
    if month != day and day <= len(_MONTHS):
        raise Refused(f"{found[0]!r} could have the day or the month first")
    return month, day


def _month_number(month: str) -> int:
    if month.isdigit():
        return int(month)
    return _MONTHS.index(month[:3].lower()) + 1
