"""Recorded conversations, and the trace format. A trace is a JSON file, gzipped or not, with these fields:

dialect  chat, anthropic or responses
body     the conversation's last request, in that API's format
times    optional: Unix seconds for each entry of its history
kind     optional: a label, such as coding or chat
qa       optional: questions, each with the indexes of its `evidence` entries
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from tierwise.commands.replay.records import Log, Record
from tierwise.commands.replay.skips import LogError, Reason
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.usage import Usage

if TYPE_CHECKING:
    ApiName = str
else:
    ApiName = Literal[*APIS]  # so that reading a log checks the name
Tokens = Annotated[int, Meta(ge=0, le=10**8)]  # of one request
_Seconds = Annotated[float, Meta(ge=0, le=1e14)]


class Shortened(NamedTuple):
    """A prompt that Tierwise sent in place of the client's, in the provider's tokens."""

    sent: int  # as reported
    was_rewritten: bool  # by this very request


class Reported(NamedTuple):
    """What a log says of one request."""

    usage: Usage  # a count that the log lacks is 0
    model: str = ""
    request_id: str = ""  # if the provider gave one, which no other request has
    shortened: Shortened | None = None  # in our own archive


UNREPORTED = Reported(Usage())


@dataclass(frozen=True)
class Trace:
    """One history that only grew. It stands for a request before each of its answers."""

    name: str
    api: Api
    body: Json
    times: list[float] | None = None
    kind: str = ""
    qa: list[Json] = field(default_factory=list)
    inherited: int = 0  # entries that a parent or a compaction handed over, whose answers were not asked for here
    reported: Mapping[int, Reported] = field(default_factory=dict)  # by the number of entries in the request

    @property
    def sizes(self) -> dict[int, int]:
        """The sizes of its prompts, as far as they are reported."""
        return {end: each.usage.prompt for end, each in self.reported.items() if each.usage.prompt}

    @property
    def entries(self) -> list[Json]:
        entries: list[Json] = self.body[self.api.history_field]
        return entries

    @property
    def has_times(self) -> bool:
        return any(self.times or ())

    def request(self, entries: list[Json]) -> Body:
        """Returns the trace's request with these entries as its history."""
        fields = self.body | {self.api.history_field: entries}
        return Body(self.api, dumps(fields))

    def ends(self) -> Iterator[int]:
        """Yields how many entries each request had: all before an answer, and at last all there are."""
        first = max(1, self.inherited)
        was_answer = False
        for index, entry in enumerate(self.entries):
            is_answer = self.api.role([entry]) == "assistant"
            if is_answer and not was_answer and index >= first:
                yield index
            was_answer = is_answer
        if self.entries and not was_answer:
            yield len(self.entries)


class Recording(NamedTuple):
    """A conversation. Each rewind or compaction starts another trace, and all share one cache."""

    name: str
    traces: list[Trace]
    scope: str = ""  # whose it is, where a source holds several people's
    token_ratio: float | None = None  # the provider's tokens for each of ours, where a source states it
    is_verbatim: bool = False  # it holds all that the client sent, system text and tools included
    client: str = ""  # whose log it is, if that holds what the provider billed
    is_subscription: bool = False  # the log shows that a plan paid for it


class _Fields(Struct):
    dialect: ApiName
    body: Json
    times: list[_Seconds] | None = None
    kind: str | None = None
    qa: list[Json] | None = None


def load(path: Path) -> Trace:
    """Reads a file that holds one trace."""
    log = Log(path)
    found = log.records(log.lines())
    if log.skips or len(found) != 1:
        raise LogError(path, Reason.SHAPE, "a trace is one JSON object")
    return _from_record(log.name, found[0])


def recognises(record: Record) -> bool:
    return record.get("body") is not None and "dialect" in record.value


def read(log: Log, lines: Sequence[Record]) -> list[Recording]:
    """Reads each line as a conversation of its own."""

    def recording(line: Record) -> Recording:
        name = f"{log.name}:{line.line}" if len(lines) > 1 else log.name
        return Recording(name, [_from_record(name, line)])

    return log.each(lines, recording)


def checked(trace: Trace, record: Record) -> Trace:
    """Returns the trace with its history as a list of entries, or raises an error that says what is wrong with it."""
    body = trace.body
    history_field = trace.api.history_field
    history = body.get(history_field)
    if history_field == "input" and isinstance(history, str):
        history = [{"role": "user", "content": history}]
        body[history_field] = history

    if not isinstance(body.get("model"), str | None):
        raise record.error("'model' must be a string")
    if not isinstance(history, list):
        raise record.error(f"'{history_field}' must be an array")
    for index, entry in enumerate(history):
        if not _is_entry(entry):
            raise record.error(f"{history_field}[{index}] must be an object with a role")
    return trace


def _from_record(name: str, record: Record) -> Trace:
    fields = record.read(_Fields)
    unchecked = Trace(
        name,
        APIS[fields.dialect],
        fields.body,
        times=fields.times,
        kind=fields.kind or "",
        qa=fields.qa or [],
    )
    trace = checked(unchecked, record)
    entries = len(trace.entries)
    if trace.times is not None and len(trace.times) != entries:
        raise record.error(f"it has {len(trace.times)} times for {entries} entries")
    return trace


def _is_entry(entry: object) -> bool:
    """Tells whether a value can stand in a history. A Responses item may have only a type, or only an id."""
    if not isinstance(entry, dict):
        return False
    label = entry.get("role") or entry.get("type", entry.get("id"))
    return isinstance(label, str) or "parts" in entry  # Gemini's user needs no role
