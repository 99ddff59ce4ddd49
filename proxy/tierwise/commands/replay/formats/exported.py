"""Our own archive, by way of the JSON Lines that `tierwise archive export` writes."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import Struct

from tierwise.commands.replay.records import Record, seconds
from tierwise.commands.replay.traces import Recording, Trace
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import Json


class _Line(Struct):
    type: Literal["conversation", "preamble", "message", "request"]
    conversation: str


class _Conversation(Struct):
    id: str
    api: Literal["chat", "anthropic", "responses"]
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
    original: int | None = None


def recognises(record: Record) -> bool:
    return record.get("type") in ("conversation", "preamble", "message") and "conversation" in record.value


def read(name: str, records: Sequence[Record]) -> list[Recording]:
    conversations: dict[str, list[Record]] = {}
    for record in records:
        conversations.setdefault(record.read(_Line).conversation, []).append(record)
    return list(map(_recording, conversations.values()))


def _recording(records: Sequence[Record]) -> Recording:
    if records[0].get("type") != "conversation":
        raise records[0].error("the line that describes this conversation must come first")
    about = records[0].read(_Conversation)
    api = APIS[about.api]
    preambles = [record.read(_Preamble).fields for record in records if record.get("type") == "preamble"]
    messages = [record.read(_Message) for record in records if record.get("type") == "message"]
    requests = [record.read(_Request) for record in records if record.get("type") == "request"]
    by_position = {request.position: request for request in reversed(requests)}
    fields = dict(preambles[-1]) if preambles else {}
    entries = list(head) if isinstance(head := fields.pop("head", None), list) else []
    times, sizes = [0.0] * len(entries), {}
    for position, message in enumerate((message for message in messages if message.on_path), 1):
        request = by_position.get(position)
        entries += message.items
        times += [seconds((request or message).at)] * len(message.items)
        if request and request.original:
            sizes[len(entries)] = request.original
    trace = Trace(about.id, api, fields | {api.history_field: entries}, times, sizes=sizes)
    return Recording(about.id, [trace], repr((about.tenant, about.user, about.project)))
