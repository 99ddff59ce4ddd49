"""Cuts a text or Markdown document into headings, paragraphs, list items and table rows.

The parser says only where blocks begin. Their text is taken from the source lines, so that a quote is what the file
says, and no words are lost where plain text is not good Markdown.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from tierwise_core.memory.dates import is_date_line

BODY = 0  # the level of a block that is no heading
DATE_LINE = 7  # the level of a line that holds only a date, which ranks below every heading

# In plain text, an indented line is seldom code, and "[Ann]: hello" defines no link.
_PARSER = MarkdownIt("commonmark").enable("table").disable(["code", "html_block", "reference", "inline"])
# Some keyboards put a no-break or a wide space after "#" or "-", where Markdown takes only a plain one.
_OTHER_SPACE = re.compile("[\u00a0\u202f\u3000]")
_INDENTS = ("    ", "\t")
_SHORTEST_UNDERLINE = 3  # since "--" comes before an email's signature
# Plain text has items that Markdown doesn't know: bullets, and lines that begin with a speaker or a label.
_PLAIN_ITEM = re.compile(r"\s*(?:\u2022\s|[\w ]{1,30}:\s)")


class Block(NamedTuple):
    line: int  # the first, counted from 1
    level: int  # that of a heading, or BODY
    text: str


def blocks(lines: Sequence[str]) -> Iterator[Block]:
    """Yields the blocks of a document, in order."""
    layout = _Layout(lines)
    held: list[str] = []
    for index, line in enumerate(lines):
        text = "" if index in layout.markup else line.strip()
        level = layout.level(index, is_in_paragraph=bool(held))
        is_start = index in layout.starts or _PLAIN_ITEM.match(line)
        if held and (level or is_start or not text):
            yield _body(held, end=index)
            held = []
        if level:
            yield Block(index + 1, level, text)
        elif text:
            held.append(text.lstrip("> "))
    if held:
        yield _body(held, end=len(lines))


def _body(lines: Sequence[str], end: int) -> Block:
    first = end - len(lines) + 1
    return Block(first, BODY, "\n".join(lines))


class _Layout:
    """What the Markdown parser makes of each line, by the line's index."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._heading_levels: dict[int, int] = {}
        self._code: set[int] = set()
        self.starts: set[int] = set()
        self.markup: set[int] = set()  # fences, rules and underlines
        source = _OTHER_SPACE.sub(" ", "\n".join(lines) + "\n")
        for token in _PARSER.parse(source):
            if token.map:
                self._read(token, range(*token.map))

    def level(self, index: int, is_in_paragraph: bool) -> int:
        """Returns the level of the heading on a line, or BODY."""
        if index in self._heading_levels:
            return self._heading_levels[index]
        if index in self._code or index in self.markup:
            return BODY
        line = self._lines[index]
        if is_in_paragraph and line.rstrip().endswith("."):
            return BODY  # a date here is the end of a wrapped sentence
        return DATE_LINE if is_date_line(line) else BODY

    def _read(self, token: Token, span: range) -> None:
        self.starts.add(span.start)
        if token.type == "hr":
            self.markup.update(span)
        elif token.type == "fence":
            size = token.content.count("\n")
            code = set(span[1 : size + 1])
            self._code |= code
            self.markup |= set(span) - code
        elif token.type == "heading_open":
            self._read_heading(token, span)

    def _read_heading(self, token: Token, span: range) -> None:
        titles = list(span)
        if not token.markup.startswith("#"):
            titles = [index for index in span if self._lines[index].strip("=- \t")]
            self.markup |= set(span) - set(titles)
            underline = self._lines[span[-1]].strip()
            # Under a paragraph of several lines, people mean dashes as a rule.
            if len(titles) != 1 or len(underline) < _SHORTEST_UNDERLINE:
                return
        [title] = titles
        # A heading that is quoted or indented belongs to some other text, and ends no section of this one.
        if token.level == 0 and not self._lines[title].startswith(_INDENTS):
            self._heading_levels[title] = int(token.tag.removeprefix("h"))
