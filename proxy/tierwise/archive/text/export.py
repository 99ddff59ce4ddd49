"""A conversation as JSON Lines, which hold the originals exactly."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw, to_builtins

from tierwise.archive.browse import Archive, Conversation, Message, Preamble, Request
from tierwise.archive.reports import figures, totals
from tierwise.archive.reports.totals import Totals
from tierwise.archive.tables import request_events
from tierwise.archive.text import plain
from tierwise_core.common.exact_json import Json, dumps

_NAMES = ("id", "tenant", "user", "project", "api", "model", "title", "forked_from", "length", "requests")


def json_lines(archive: Archive, conversation: Conversation) -> Iterator[str]:
    """Yields a line for the conversation, and then one for each of its preambles, messages and requests."""
    total = totals.of_conversation(archive.database, conversation.id)
    yield _line("conversation", conversation, overview(conversation, total))
    for preamble in archive.preambles(conversation):
        yield _preamble_line(archive, conversation, preamble)
    for message in archive.messages(conversation):
        yield message_line(conversation, message)
    requests = archive.requests(conversation)
    dropped = archive.dropped(conversation)
    with archive.database.read() as db:
        events = request_events.of(db, conversation.id)
    by_number = totals.of_requests(archive.database, conversation.id, 1, conversation.requests)
    for request in requests:
        number = request.number
        fields = _request_fields(request, dropped.get(number), events.get(number))
        if "subscription" in by_number.get(number, Totals()).in_use:
            fields = _without_dollars(fields) | {"payment": "subscription"}
        yield _line("request", conversation, fields)


def json_line(record: Json) -> str:
    # A client's own layout may hold line breaks, which JSON allows only between values.
    raw = dumps(record).translate(None, delete=b"\r\n")
    return plain.inert(raw.decode()) + "\n"


def overview(conversation: Conversation, total: Totals) -> Json:
    """Returns a conversation's names, times and totals. Its dollars are those that someone is billed."""
    tokens = figures.picked(total.tokens, "original", "sent")
    billed = figures.picked(total.metered, "cost", "direct_cost")
    return names_and_times(conversation) | tokens | billed | figures.by_payment(total)


def names_and_times(conversation: Conversation) -> Json:
    times = {"created": plain.moment(conversation.created), "updated": plain.moment(conversation.updated)}
    return figures.picked(conversation, *_NAMES) | times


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


def _request_fields(request: Request, dropped: range | None, events: request_events.Events | None) -> Json:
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
    return fields


def _without_dollars(value: Any) -> Any:
    """Nobody pays a subscription's list prices, so each cost in its requests is null."""
    if isinstance(value, dict):
        return {name: None if name.endswith("cost") else _without_dollars(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_dollars(each) for each in value]
    return value


def _line(kind: str, conversation: Conversation, fields: Json) -> str:
    return json_line({"type": kind, "conversation": conversation.id, **fields})
