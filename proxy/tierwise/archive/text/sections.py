"""A conversation for people to read: sections of plain text, laid out as Markdown or for a terminal."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tierwise.archive.browse import Archive, Conversation, Message, Preamble
from tierwise.archive.reports import figures, totals
from tierwise.archive.text import export, plain
from tierwise.common.amounts import dollars

_SHORTEST_FENCE = 3


class Section(NamedTuple):
    heading: str  # always ours
    body: str


def as_markdown(archive: Archive, conversation: Conversation) -> Iterator[str]:
    """Yields each section with its body in a code fence, so that no content is read as Markdown."""
    level = "#"
    for heading, body in _all(archive, conversation):
        fence = _fence_around(body)
        yield f"{level} {heading}\n\n{fence}text\n{body}\n{fence}\n\n"
        level = "##"


def as_text(archive: Archive, conversation: Conversation) -> Iterator[str]:
    return map(indented, _all(archive, conversation))


def indented(section: Section) -> str:
    """Indents a section's body, so that content can't pass for a heading."""
    body = section.body.replace("\n", "\n  ")
    return f"{section.heading}\n  {body}\n\n"


def of_conversation(archive: Archive, conversation: Conversation) -> Section:
    total = totals.of_conversation(archive.database, conversation.id)
    fields = export.names_and_times(conversation) | figures.picked(total.tokens, "original", "sent")
    if "metered" in total.in_use:
        fields |= {"cost": dollars(total.metered.cost), "direct_cost": dollars(total.metered.direct_cost)}
    fields["saved"] = figures.saving(total)
    lines = []
    for name, value in fields.items():
        if value not in ("", None):
            lines.append(plain.one_line(f"{name}: {value}"))
    return Section(f"Conversation {conversation.id}", "\n".join(lines))


def of_preamble(archive: Archive, conversation: Conversation, preamble: Preamble) -> Section:
    heading = f"System text and tools, from request {preamble.first_request}"
    body = plain.preamble(conversation.dialect, archive.fields(preamble))
    return Section(heading, plain.inert(body))


def of_message(message: Message) -> Section:
    return Section(message.heading, plain.inert(message.text))


def _all(archive: Archive, conversation: Conversation) -> Iterator[Section]:
    yield of_conversation(archive, conversation)
    for preamble in archive.preambles(conversation):
        yield of_preamble(archive, conversation, preamble)
    for message in archive.messages(conversation):
        yield of_message(message)


def _fence_around(body: str) -> str:
    """Returns a fence that is longer than any run of backticks in the body."""
    runs = re.findall("`+", body)
    longest = max(map(len, runs), default=0)
    return "`" * max(_SHORTEST_FENCE, longest + 1)
