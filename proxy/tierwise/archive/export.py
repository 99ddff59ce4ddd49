"""A conversation as JSON Lines, which hold the originals exactly."""

from collections.abc import Iterator

from msgspec import Raw, to_builtins

from tierwise.archive import courses, plain
from tierwise.archive.browse import Archive, Conversation, Message, Preamble, Request
from tierwise_core.common.exact_json import Json, dumps


def json_lines(archive: Archive, conversation: Conversation) -> Iterator[str]:
    """Yields a line for the conversation, and then one for each of its preambles, messages and requests."""
    yield _line("conversation", conversation, overview(conversation))
    for preamble in archive.preambles(conversation):
        yield _preamble_line(archive, conversation, preamble)
    for message in archive.messages(conversation):
        yield message_line(conversation, message)
    requests = archive.requests(conversation)
    dropped = archive.dropped(conversation)
    with archive.database.read() as db:
        events = courses.of(db, conversation.id)
    for request in requests:
        yield _request_line(conversation, request, dropped.get(request.number), events.get(request.number))


def json_line(record: Json) -> str:
    # A client's own layout may hold line breaks, which JSON allows only between values.
    raw = dumps(record).translate(None, delete=b"\r\n")
    return plain.inert(raw.decode()) + "\n"


def overview(conversation: Conversation) -> Json:
    """Returns a conversation's names, times and totals."""
    fields = conversation._asdict()
    fields["created"] = plain.moment(conversation.created)
    fields["updated"] = plain.moment(conversation.updated)
    return fields


def message_line(conversation: Conversation, message: Message) -> str:
    node = message.node
    fields = {
        "id": node.id,
        "node": node.key.hex(),
        "parent": node.parent.hex() if node.position > 1 else None,
        "on_path": node.on_path,
        "role": message.role,
        "at": plain.moment(node.at),
        "items": Raw(b"[%b]" % message.raw),
    }
    return _line("message", conversation, fields)


def _preamble_line(archive: Archive, conversation: Conversation, preamble: Preamble) -> str:
    fields = {
        "id": preamble.key.hex(),
        "first_request": preamble.first_request,
        "fields": Raw(archive.fields(preamble)),
    }
    return _line("preamble", conversation, fields)


def _request_line(
    conversation: Conversation, request: Request, dropped: range | None, events: courses.Events | None
) -> str:
    fields = request._asdict()
    del fields["view"]
    fields["at"] = plain.moment(request.at)
    fields["preamble"] = request.preamble.hex()
    if dropped:
        fields["dropped"] = [dropped[0], dropped[-1]]
    if events:
        fields |= to_builtins(events.course)
    if events and events.side_calls:
        fields["side_calls"] = to_builtins(events.side_calls)
    return _line("request", conversation, fields)


def _line(kind: str, conversation: Conversation, fields: Json) -> str:
    return json_line({"type": kind, "conversation": conversation.id, **fields})
