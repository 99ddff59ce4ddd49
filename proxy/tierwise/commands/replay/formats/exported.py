"""Reads our own archive, by way of the JSON Lines that `tierwise archive export` writes."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from tierwise.commands.replay.records import Record, Shape, seconds
from tierwise.commands.replay.traces import ApiName, Recording, Shortened, Trace
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import Json


class _Line(Struct):
    type: Literal["conversation", "preamble", "message", "request"]
    conversation: str


class _Conversation(Struct):
    id: str
    api: ApiName
    tenant: str
    user: str
    project: str


class _Preamble(Struct):
    fields: Json


class _Message(Struct):
    on_path: bool
    at: datetime
    items: list[Json]


class _Request(Struct):
    position: int
    at: datetime
    action: str | None = None
    original: int | None = None  # tokens in the client's prompt; an estimate, unless it was sent as it came
    sent: int | None = None
    output: int | None = None
    dropped: tuple[int, int] | None = None  # by a sliding window


def recognises(record: Record) -> bool:
    if record.get("type") not in ("conversation", "preamble", "message"):
        return False
    return "conversation" in record.value


def read(name: str, records: Sequence[Record]) -> list[Recording]:
    """Reads each conversation as a recording that is named by its id."""
    conversations: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        line = record.read(_Line)
        conversations[line.conversation].append(record)
    return [_recording(lines) for lines in conversations.values()]


def _recording(records: Sequence[Record]) -> Recording:
    first = records[0]
    if first.get("type") != "conversation":
        raise first.error("the line that describes this conversation must come first")
    about = first.read(_Conversation)
    owner = about.tenant, about.user, about.project
    return Recording(about.id, [_trace(about, records)], scope=repr(owner), is_verbatim=True)


def _trace(about: _Conversation, records: Sequence[Record]) -> Trace:
    """Returns the branch that the conversation ended on, under its last preamble.

    It stops where a window begins to slide, since the client never sent the longer histories.
    """
    preambles = _read_all(records, "preamble", _Preamble)
    messages = _read_all(records, "message", _Message)
    first_requests: dict[int, _Request] = {}
    requests = _read_all(records, "request", _Request)
    for each in requests:
        if not each.dropped:
            first_requests.setdefault(each.position, each)

    body = dict(preambles[-1].fields) if preambles else {}
    head = body.pop("head", None)
    entries = list(head) if isinstance(head, list) else []
    times = [0.0] * len(entries)
    reported: dict[int, int] = {}
    estimated: dict[int, int] = {}
    outputs: dict[int, int] = {}
    shortened: dict[int, Shortened] = {}
    on_path = [message for message in messages if message.on_path]
    if first_requests and requests[-1].dropped:
        on_path = on_path[: max(first_requests) + 1]
    for position, message in enumerate(on_path, 1):
        request = first_requests.get(position)
        sent_at = request.at if request else message.at
        entries += message.items
        times += [seconds(sent_at)] * len(message.items)
        if request and request.original:
            sizes = reported if request.original == request.sent else estimated
            sizes[len(entries)] = request.original
            outputs[len(entries)] = request.output or 0
            if request.sent:
                shortened[len(entries)] = Shortened(request.sent, request.action == "rewritten")

    api = APIS[about.api]
    body[api.history_field] = entries
    # One size alone says nothing of how the provider counts.
    sizes = reported if len(reported) > 1 else reported | estimated
    return Trace(about.id, api, body, times, sizes=sizes, outputs=outputs, shortened=shortened)


def _read_all(records: Sequence[Record], kind: str, shape: type[Shape]) -> list[Shape]:
    of_kind = [record for record in records if record.get("type") == kind]
    return [record.read(shape) for record in of_kind]
