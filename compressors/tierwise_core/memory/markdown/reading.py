"""Reads an export, with what people have edited or added.

A Markdown parser accepts any text, so a mistyped fact would be lost without a word. This reader goes line by line,
and refuses each line that it doesn't understand.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from tierwise_core.memory.facts import Fact, Owner, Refused
from tierwise_core.memory.markdown import versions
from tierwise_core.memory.markdown.syntax import TITLE, is_owner_heading, unescaped

_DETAILS = ("since", "until", "state", "quote", "source")
_DETAIL_INDENT = 2
_HEADING = re.compile(r" {0,3}#{1,6}\s+(.*?)(?:\s+#+)?")
_ITEM = re.compile(r"(?P<indent>\s*)(?:[-*+\u2022]|\d{1,3}[.)])\s+(?P<text>.*)")
_PAIR = re.compile(r"(?:\*\*)?([^:]+?)(?:\*\*)?\s*:(?:\*\*)?\s*(.*)")
_NAME = r"((?:\\.|[^\\,])*)"
_OWNER = re.compile(rf"(?i)tenant\s*:{_NAME}(?:,\s*user\s*:{_NAME})?(?:,\s*project\s*:{_NAME})?")


class BadLine(Refused):
    def __init__(self, line: int, problem: object) -> None:
        super().__init__(f"line {line}: {problem}")


@dataclass
class Entry:
    """One fact as the file has it. One that was added by hand has no versions."""

    line: int
    owner: Owner | None
    subject: str
    attribute: str
    value: str
    details: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)  # of each detail
    versions: list[Fact] = field(default_factory=list)


def entries(text: str) -> list[Entry]:
    """Returns the facts in a file. Raises BadLine, so that nothing that might be a fact is passed over."""
    reader = _Reader()
    for number, line in _content(text):
        reader.read(number, line)
    return reader.entries


class _Reader:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._owner: Owner | None = None
        self._subject = ""
        self._entry: Entry | None = None  # the one that details and versions belong to
        self._entry_indent = 0

    def read(self, number: int, line: str) -> None:
        if heading := _HEADING.fullmatch(line):
            self._read_heading(number, heading[1])
        elif line.lstrip().startswith(versions.OPENING):
            self._read_versions(number, line)
        else:
            self._read_item(number, line)

    def _read_heading(self, number: int, heading: str) -> None:
        self._entry = None
        self._subject = ""
        is_at_top = not self.entries and not self._owner
        if is_owner_heading(heading):
            self._owner = _owner(number, heading)
        elif heading != TITLE or not is_at_top:
            self._subject = unescaped(heading)

    def _read_versions(self, number: int, line: str) -> None:
        if self._entry is None or self._entry.versions:
            raise BadLine(number, "these versions belong to no fact; remove the line, or put its fact back")
        found = versions.read(line)
        if not found:
            raise BadLine(number, "the versions are damaged; restore the line, or remove it to enter the fact as new")
        self._entry.versions = found

    def _read_item(self, number: int, line: str) -> None:
        item = _ITEM.fullmatch(line.expandtabs(4))
        pair = item and _PAIR.fullmatch(item["text"])
        if not item or not pair:
            raise BadLine(number, "expected a heading, or one whole fact such as '- owner: Priya'")
        name, text = pair.groups()
        indent = len(item["indent"])
        if self._entry and indent >= self._entry_indent + _DETAIL_INDENT:
            _add_detail(self._entry, number, name.lower(), text)
            return
        if not self._subject:
            raise BadLine(number, "a fact needs a subject above it, such as '### Acme renewal'")
        if self._entry and name.lower() in ("since", "until"):
            raise BadLine(number, f"indent {name!r} by two spaces under its fact")
        self._entry = Entry(
            line=number,
            owner=self._owner,
            subject=self._subject,
            attribute=unescaped(name),
            value=unescaped(text),
        )
        self._entry_indent = indent
        self.entries.append(self._entry)


def _add_detail(entry: Entry, number: int, name: str, text: str) -> None:
    if name not in _DETAILS or name in entry.details:
        allowed = ", ".join(_DETAILS)
        raise BadLine(number, f"under a fact go {allowed}, each once; {name[:40]!r} can't")
    entry.details[name] = unescaped(text)
    entry.lines[name] = number


def _owner(number: int, heading: str) -> Owner:
    found = _OWNER.fullmatch(heading)
    if not found or not found[1].strip():
        raise BadLine(number, "write the owner as 'tenant: acme, user: ann, project: web'; the last two are optional")
    tenant, user, project = map(unescaped, found.groups(""))
    names_a_user = found[2] is not None  # the single user's name is empty
    if names_a_user:
        return Owner(tenant, "user", user, project)
    if project:
        return Owner(tenant, "project", project=project)
    return Owner(tenant, "tenant")


def _content(text: str) -> Iterator[tuple[int, str]]:
    """Yields the lines with their numbers, but for blank ones, rules, and people's own comments."""
    comment_line = None  # where a comment that is still open began
    for number, line in enumerate(text.split("\n"), 1):
        line = line.replace("\xa0", " ").rstrip().lstrip("\ufeff")
        if not comment_line and _begins_comment(line):
            comment_line = number
        if comment_line:
            if "-->" in line:
                comment_line = None
        elif line.strip(" -*_\x1a"):
            yield number, line
    if comment_line:
        raise BadLine(comment_line, "this comment is never closed")


def _begins_comment(line: str) -> bool:
    line = line.lstrip()
    return line.startswith("<!--") and not line.startswith(versions.OPENING)
