"""A text or Markdown document as a record that facts can quote: each piece with its line and its date."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Origin, Refused, Source

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t(?:ember)?)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_YEAR, _DAY, _GAP = r"(?P<year>(?:19|20)\d\d)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"[\s,._-]+"
_FORMS = [
    re.compile(rf"(?<![^\W_]){form}(?!\d)", re.IGNORECASE)
    for form in (
        rf"{_YEAR}[-/._\u2010-\u2013年](?P<month>\d\d?)[-/._\u2010-\u2013月]{_DAY}",
        rf"{_YEAR}(?P<month>0[1-9]|1[0-2])(?P<day>[0-3]\d)",
        rf"{_DAY}{_GAP}(?:of )?{_MONTH}{_GAP}{_YEAR}",
        rf"{_MONTH}{_GAP}{_DAY}{_GAP}{_YEAR}",
        rf"(?P<one>\d\d?)[-/.](?P<other>\d\d?)[-/.]{_YEAR}",
        r"(?P<one>\d\d?)/(?P<other>\d\d?)/(?P<year>\d\d)",
        rf"{_MONTH}{_GAP}{_YEAR}",
        rf"{_YEAR}-(?P<month>0[1-9]|1[0-2])",
    )
]
_FRONT_MATTER = re.compile(
    r"\s*(---|\+\+\+)[^\S\n]*\n((?=\s*[\w-]+\s*[:=]).*?\n)\s*(?:\1|\.\.\.)[^\S\n]*(?:\n|\Z)", re.S
)
_DATE_FIELD = re.compile(r"(?i)[\s*_-]*(date|created)[\s*_]*[:=](.*)")
_AROUND_A_DATE = re.compile(r"(?i)(?:\W|_|\d|\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b)*")
_HEADING = re.compile(r" {0,3}(#{1,6})\s")
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})\s*")
_FENCE = re.compile(r"\s*(```|~~~)")
_NEW_BLOCK = re.compile(r"\s*(?:[-*+\u2022]\s|\d+[.)]\s|\||[\w ]{1,30}:\s)")
_SENTENCE_END = re.compile(r"(?:(?<=\w{4}[.!?])|(?<=\d[.!?]))\s+(?=[^\sa-z])|(?<=[。\uff01\uff1f])\s*(?=\S)")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")  # of a terminal's log
_DATE_LINE = 7  # below every heading


def record(name: str, text: str, origin: Origin, given: float | None, modified: float, now: float) -> list[Said]:
    """Oldest first. The date is that of the nearest dated heading, the front matter, the name, `given` or `modified`.

    Raises Refused for a date that could be read in two ways, unless one is `given`.
    """

    def date(words: str, where: str, must: bool = False) -> float | None:
        try:
            found = date_in(words)
            if must and found is None and words.strip(" \"'"):
                raise Refused(f"{words.strip()[:40]!r} is not a date")
        except Refused as error:
            if given is None:
                raise Refused(f"{where}: {error}; write it as 2026-03-01, or give --date") from None
            return None
        return (
            found if found is not None and (must or found <= now) else None
        )  # a later one is a plan's, not the text's

    text = _COLOUR.sub("", text)
    lines, front = text.split("\n"), _FRONT_MATTER.match(text)
    skipped = front[0].rstrip("\n").count("\n") + 1 if front else 0
    fields = {f[1].lower(): (f[2], n) for n, line in enumerate(lines[:skipped], 1) if (f := _DATE_FIELD.match(line))}
    stated, line = fields.get("date") or fields.get("created") or ("", 0)
    own = date(stated, f"line {line}", must=True) or date(name.rpartition("/")[2], "its name") or given or modified
    dated, found = dict[int, float](), list[Said]()  # by the heading's level
    for first, level, block in _blocks(lines, skipped):
        if level:
            at = date(block, f"line {first}")
            if at is not None or level < _DATE_LINE:
                dated = {above: when for above, when in dated.items() if above < level}
            dated |= {} if at is None else {level: at}
        at = dated[max(dated)] if dated else own
        found += (Said(piece, origin, Source(position=n, document=name), at) for n, piece in _pieces(first, block))
    return sorted(found, key=lambda said: said.at)


def date_in(text: str) -> float | None:
    if not (found := _first_date(text)):
        return None
    parts = found.groupdict()
    month, day = parts.get("month", "").lower(), int(parts.get("day", 1))
    if month:
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1
    else:
        number, day = sorted((int(parts["one"]), int(parts["other"])))
        if number != day <= 12:
            raise Refused(f"{found[0]!r} could have the day or the month first")
    try:
        return datetime(int(parts["year"].rjust(3, "0").rjust(4, "2")), number, day, tzinfo=UTC).timestamp()
    except ValueError:
        raise Refused(f"{found[0]!r} is not a date") from None


def _first_date(text: str) -> re.Match[str] | None:
    return next(filter(None, (form.search(text) for form in _FORMS)), None)


def _is_date_line(line: str) -> bool:
    """As notes in plain text have, in place of a heading."""
    found = _first_date(line) if len(line) < 60 else None
    return bool(found and (_DATE_FIELD.match(line) or _AROUND_A_DATE.fullmatch(line.replace(found[0], " "))))


def _blocks(lines: list[str], skipped: int) -> Iterator[tuple[int, int, str]]:
    """Paragraphs, items and headings: the first line's number, the level of a heading or 0, and the text."""
    block, first, fence = list[str](), 0, ""
    for number, (line, following) in enumerate(zip([*lines, ""], [*lines[1:], "", ""], strict=True), 1):
        marker, level = _FENCE.match(line), 0
        if marker and fence in ("", marker[1]):
            fence = "" if fence else marker[1]
        if number <= skipped or marker or _UNDERLINE.fullmatch(line):
            line = ""
        elif not fence and (heading := _HEADING.match(line)):
            level = len(heading[1])
        elif (
            not fence
            and not block
            and line.strip()
            and _UNDERLINE.fullmatch(following)
            and line.lstrip()[0] not in "-*"
        ):
            level = 1 if "=" in following else 2
        elif not fence and _is_date_line(line) and (not block or not line.rstrip().endswith(".")):
            level = _DATE_LINE
        if block and (level or not line.strip() or _NEW_BLOCK.match(line)):
            yield first, 0, "\n".join(block)
            block = []
        if level:
            yield number, level, line.strip()
        elif line.strip():
            first = first if block else number
            block.append(line.strip().lstrip("> "))


def _pieces(first: int, block: str) -> Iterator[tuple[int, str]]:
    """Whole sentences, however they are wrapped, by the line on which they begin."""
    start = 0
    for gap in _SENTENCE_END.finditer(block):
        if breaks := block.count("\n", start, gap.end()):
            yield first, block[start : gap.start()]
            first, start = first + breaks, gap.end()
    yield first, block[start:]
