"""Reads our own archive, by way of the JSON Lines that `tierwise archive export` writes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Literal

from msgspec import Struct

from tierwise.commands.replay.records import Log, Record, seconds
from tierwise.commands.replay.traces import ApiName, Recording, Reported, Shortened, Trace
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Usage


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
    position: int  # messages in it
    at: datetime
    action: str | None = None
    original: int | None = None  # tokens in the client's prompt; an estimate, unless it was sent as it came
    sent: int | None = None
    output: int | None = None
    dropped: tuple[int, int] | None = None  # the first and the last position that a sliding window left out

    @property
    def left_out(self) -> range:
        return range(self.dropped[0], self.dropped[1] + 1) if self.dropped else range(0)

    def reported(self) -> Reported:
        usage = Usage(self.original or 0, output=self.output or 0, reports_cache=False)
        return Reported(usage, shortened=Shortened(self.sent, self.action == "rewritten") if self.sent else None)


@dataclass
class _Exported:
    """The lines of one conversation."""

    about: _Conversation
    fields: Json = field(default_factory=dict)  # of its last preamble
    path: list[_Message] = field(default_factory=list)  # the branch that it ended on
    requests: list[_Request] = field(default_factory=list)


def recognises(record: Record) -> bool:
    if record.get("type") not in ("conversation", "preamble", "message"):
        return False
    return "conversation" in record.value


def read(log: Log, records: Sequence[Record]) -> list[Recording]:
    """Reads each conversation as a recording that is named by its id."""
    conversations: dict[str, _Exported] = {}
    log.each(records, partial(_add, conversations))
    return [_recording(each) for each in conversations.values()]


def _add(conversations: dict[str, _Exported], record: Record) -> None:
    line = record.read(_Line)
    if line.type == "conversation":
        conversations[line.conversation] = _Exported(record.read(_Conversation))
        return
    exported = conversations.get(line.conversation)
    if exported is None:
        raise record.error("the line that describes this conversation must come first")
    if line.type == "preamble":
        exported.fields = record.read(_Preamble).fields
    elif line.type == "request":
        exported.requests.append(record.read(_Request))
    elif (message := record.read(_Message)).on_path:
        exported.path.append(message)


def _recording(exported: _Exported) -> Recording:
    """Returns one trace for as long as the history grew, and then one for each place of a sliding window."""
    by_window: dict[range, dict[int, _Request]] = defaultdict(dict)
    for request in exported.requests:
        by_window[request.left_out].setdefault(request.position + len(request.left_out), request)
    if any(by_window):
        traces = [_trace(exported, requests, dropped, max(requests) + 1) for dropped, requests in by_window.items()]
    else:
        traces = [_trace(exported, by_window[range(0)], range(0), len(exported.path))]
    about = exported.about
    owner = about.tenant, about.user, about.project
    return Recording(about.id, traces, scope=repr(owner), is_verbatim=True)


def _trace(exported: _Exported, requests: dict[int, _Request], dropped: range, length: int) -> Trace:
    """Returns the first `length` messages of the path but for the dropped ones. `requests` go by their end on it."""
    body = dict(exported.fields)
    head = body.pop("head", None)
    entries = list(head) if isinstance(head, list) else []
    times = [0.0] * len(entries)
    by_end: dict[int, _Request] = {}
    for position in chain(range(1, dropped.start), range(dropped.stop or 1, length + 1)):
        if position > len(exported.path):
            break
        message = exported.path[position - 1]
        request = requests.get(position)
        entries += message.items
        times += [seconds(request.at if request else message.at)] * len(message.items)
        if request:
            by_end[len(entries)] = request

    api = APIS[exported.about.api]
    body[api.history_field] = entries
    inherited = min(by_end, default=0) if dropped else 0
    return Trace(exported.about.id, api, body, times, inherited=inherited, reported=_reported(by_end))


def _reported(by_end: dict[int, _Request]) -> dict[int, Reported]:
    """Leaves out the sizes that are only estimates, unless too few others show how the provider counts."""
    answered = {end: request for end, request in by_end.items() if request.original}
    measured = sum(request.original == request.sent for request in answered.values())
    reported = {}
    for end, request in answered.items():
        each = request.reported()
        if measured > 1 and request.original != request.sent:
            each = each._replace(usage=each.usage._replace(prompt=0))
        reported[end] = each
    return reported
