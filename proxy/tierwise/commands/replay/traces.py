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
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec import Struct

from tierwise.commands.replay.records import LogError, Record, records, stem
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import Json, dumps

if TYPE_CHECKING:
    ApiName = str
else:
    ApiName = Literal[*APIS]  # so that reading a log checks the name


class Shortened(NamedTuple):
    """A prompt that Tierwise sent in place of the client's, in the provider's tokens."""

    sent: int  # as reported
    was_rewritten: bool  # by this very request


@dataclass(frozen=True)
class Trace:
    """One history that only grew. It stands for a request before each of its answers."""

    name: str
    api: Api
    body: Json
    times: list[float] | None = None
    kind: str = ""
    qa: list[Json] = field(default_factory=list)
    inherited: int = 0  # entries that a compaction handed over, whose answers were not asked for again
    sizes: Mapping[int, int] = field(default_factory=dict)  # of prompts, as reported; by their number of entries
    outputs: Mapping[int, int] = field(default_factory=dict)  # tokens of answers, as reported; by the same
    shortened: Mapping[int, Shortened] = field(default_factory=dict)  # in our own archive; by the same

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


class _Fields(Struct):
    dialect: ApiName
    body: Json
    times: list[float] | None = None
    kind: str | None = None
    qa: list[Json] | None = None


def load(path: Path) -> Trace:
    """Reads a file that holds one trace."""
    found = records(path)
    if len(found) != 1:
        raise LogError(f"{path}: a trace is one JSON object")
    return _from_record(stem(path), found[0])


def recognises(record: Record) -> bool:
    return record.get("body") is not None and "dialect" in record.value


def read(name: str, lines: Sequence[Record]) -> list[Recording]:
    """Reads each line as a conversation of its own."""
    recordings = []
    for line in lines:
        own_name = f"{name}:{line.line}" if len(lines) > 1 else name
        trace = _from_record(own_name, line)
        recordings.append(Recording(own_name, [trace]))
    return recordings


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
