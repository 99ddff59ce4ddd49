"""A whole conversation as JSON Lines, Markdown or text, a piece at a time."""

import re
from collections.abc import Iterator

from msgspec import Raw

from tierwise.archive import plain
from tierwise.archive.browse import Archive, Conversation, Message, Preamble
from tierwise_core.common.exact_json import Json, dumps


def json_line(record: Json) -> str:
    # A client's own layout may hold line breaks, which JSON allows only between values.
    return plain.inert(dumps(record).translate(None, b"\r\n").decode()) + "\n"


def summary(conversation: Conversation) -> Json:
    times = {"created": plain.moment(conversation.created), "updated": plain.moment(conversation.updated)}
    return conversation._asdict() | times


def json_lines(archive: Archive, conversation: Conversation) -> Iterator[str]:
    def line(kind: str, fields: Json) -> str:
        return json_line({"type": kind, "conversation": conversation.id} | fields)

    yield line("conversation", summary(conversation))
    for preamble in archive.preambles(conversation):
        fields = Raw(archive.fields(preamble))
        yield line("preamble", {"id": preamble.key.hex(), "first_request": preamble.first_request, "fields": fields})
    yield from (message_line(conversation, message) for message in archive.messages(conversation))
    for request in archive.requests(conversation):
        figures = {name: value for name, value in request._asdict().items() if name != "view"}
        yield line("request", figures | {"at": plain.moment(request.at), "preamble": request.preamble.hex()})


def message_line(conversation: Conversation, message: Message) -> str:
    node = message.node
    parent = node.parent.hex() if node.position > 1 else None
    place = {"id": node.id, "node": node.key.hex(), "parent": parent, "on_path": node.on_path}
    content = {"role": message.role, "at": plain.moment(node.at), "items": Raw(b"[%b]" % message.raw)}
    return json_line({"type": "message", "conversation": conversation.id, **place, **content})


def markdown(archive: Archive, conversation: Conversation) -> Iterator[str]:
    """Headings are ours alone. All else stands in a fence longer than any that it holds."""
    for index, (heading, body) in enumerate(_sections(archive, conversation)):
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", body)), default=0))
        yield f"{'##' if index else '#'} {heading}\n\n{fence}text\n{body}\n{fence}\n\n"


def text(archive: Archive, conversation: Conversation) -> Iterator[str]:
    return map(indented, _sections(archive, conversation))


def indented(section: tuple[str, str]) -> str:
    """So that content can't pass for a heading."""
    heading, body = section
    return heading + "\n  " + body.replace("\n", "\n  ") + "\n\n"


def about(conversation: Conversation) -> tuple[str, str]:
    fields = summary(conversation) | {name: f"${getattr(conversation, name):.4f}" for name in ("cost", "direct_cost")}
    lines = (f"{name}: {plain.one_line(str(value))}" for name, value in fields.items() if value not in ("", None))
    return f"Conversation {conversation.id}", "\n".join(lines)


def preamble_section(archive: Archive, conversation: Conversation, preamble: Preamble) -> tuple[str, str]:
    body = plain.preamble(conversation.dialect, archive.fields(preamble))
    return f"System text and tools, from request {preamble.first_request}", plain.inert(body)


def message_section(message: Message) -> tuple[str, str]:
    return message.heading, plain.inert(message.text)


def _sections(archive: Archive, conversation: Conversation) -> Iterator[tuple[str, str]]:
    yield about(conversation)
    yield from (preamble_section(archive, conversation, preamble) for preamble in archive.preambles(conversation))
    yield from map(message_section, archive.messages(conversation))
