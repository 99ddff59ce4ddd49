"""A text or Markdown document as a record that facts can quote: each piece with its line and its date."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tierwise_core.memory.blocks import BODY, DATE_LINE, Block, blocks
from tierwise_core.memory.dates import DATE_FIELD, date_in
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Origin, Refused, Source

_FRONT_MATTER = re.compile(
    r"\s*(---|\+\+\+)[^\S\n]*\n((?=\s*[\w-]+\s*[:=]).*?\n)\s*(?:\1|\.\.\.)[^\S\n]*(?:\n|\Z)", re.S
)
_SENTENCE_END = re.compile(r"(?:(?<=\w{4}[.!?])|(?<=\d[.!?]))\s+(?=[^\sa-z])|(?<=[。\uff01\uff1f])\s*(?=\S)")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")


def record(name: str, text: str, origin: Origin, given: float | None, modified: float, now: float) -> list[Said]:
    """Returns the pieces of a document, oldest first.

    A piece has the date of the nearest dated heading, the front matter, the name, `given` or `modified`.
    Raises Refused for a date that could be read in two ways, unless one is `given`.
    """
    front_matter, lines = _split_front_matter(_TERMINAL_COLOUR.sub("", text))
    reader = _DateReader(now, is_strict=given is None)
    file_name = name.rpartition("/")[2]
    own_date = reader.in_front_matter(front_matter) or reader.in_title(file_name, "its name")
    dates = {BODY: own_date or given or modified}  # by the level of the heading that gave each
    found = []
    for block in blocks(lines):
        if block.level != BODY:
            date = reader.in_title(block.text, f"line {block.line}")
            dates = _after_heading(dates, block.level, date)
        nearest = dates[max(dates)]
        for line, piece in _pieces(block):
            source = Source(position=line, document=name)
            found.append(Said(piece, origin, source, nearest))
    return sorted(found, key=lambda said: said.at)


@dataclass(frozen=True)
class _DateReader:
    now: float
    is_strict: bool  # whether a date that can't be read stops the work

    def in_title(self, title: str, where: str) -> float | None:
        """Returns the date in a heading or a name, unless it is still to come, and so is that of a plan."""
        try:
            date = date_in(title)
        except Refused as error:
            self._complain(where, error)
            return None
        if date is None or date > self.now:
            return None
        return date

    def in_front_matter(self, lines: Sequence[str]) -> float | None:
        """Returns the date in the field `date`, or else in the field `created`."""
        fields = {}
        for number, line in enumerate(lines, 1):
            if field := DATE_FIELD.match(line):
                fields[field["name"].lower()] = field["text"], number
        for name in ("date", "created"):
            if name in fields:
                return self._in_field(*fields[name])
        return None

    def _in_field(self, text: str, line: int) -> float | None:
        try:
            date = date_in(text)
            if date is None and text.strip(" \"'"):
                raise Refused(f"{text.strip()[:40]!r} is not a date")
        except Refused as error:
            self._complain(f"line {line}", error)
            return None
        return date

    def _complain(self, where: str, error: Refused) -> None:
        if self.is_strict:
            raise Refused(f"{where}: {error}; write it as 2026-03-01, or give --date") from None


def _split_front_matter(text: str) -> tuple[list[str], list[str]]:
    """Returns the front matter's lines, and all lines with those left blank, so that the rest keep their numbers."""
    lines = text.split("\n")
    found = _FRONT_MATTER.match(text)
    if not found:
        return [], lines
    size = found[0].rstrip("\n").count("\n") + 1
    blanks = [""] * size
    return lines[:size], blanks + lines[size:]


def _after_heading(dates: dict[int, float], level: int, date: float | None) -> dict[int, float]:
    """Returns the dates that hold below a heading, which ends the sections of its own level and deeper."""
    if date is None and level == DATE_LINE:
        return dates
    outer = {above: at for above, at in dates.items() if above < level}
    if date is not None:
        outer[level] = date
    return outer


def _pieces(block: Block) -> Iterator[tuple[int, str]]:
    """Yields whole sentences, however they are wrapped, with the line on which they begin."""
    line = block.line
    start = 0
    for gap in _SENTENCE_END.finditer(block.text):
        line_breaks = block.text.count("\n", start, gap.end())
        if line_breaks:
            yield line, block.text[start : gap.start()]
            line += line_breaks
            start = gap.end()
    yield line, block.text[start:]
