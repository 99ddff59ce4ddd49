"""Recorded conversations, and the trace format. A trace is a JSON file, gzipped or not, with these fields:

dialect  chat, anthropic or responses
body     the conversation's last request, in that API's format
times    optional: Unix seconds for each entry of its history
kind     optional: a label, such as coding or chat
qa       optional: questions, each with the indexes of its `evidence` entries
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from tierwise.commands.replay.records import LogError, Record, records, stem
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import Json, dumps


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

    @property
    def entries(self) -> list[Json]:
        entries: list[Json] = self.body[self.api.history_field]
        return entries

    def request(self, entries: list[Json]) -> Body:
        return Body(self.api, dumps(self.body | {self.api.history_field: entries}))

    def ends(self) -> Iterator[int]:
        """How many entries each request had: all before an answer, and at last all there are."""
        answers = [self.api.role([entry]) == "assistant" for entry in self.entries]
        starts = range(max(1, self.inherited), len(answers))
        yield from (index for index in starts if answers[index] and not answers[index - 1])
        if answers and not answers[-1]:
            yield len(answers)


class Recording(NamedTuple):
    """A conversation. Each rewind or compaction starts another trace, and all share one cache."""

    name: str
    traces: list[Trace]
    scope: str = ""  # whose it is, where a source holds several people's


class _Fields(Struct):
    dialect: Literal["chat", "anthropic", "responses"]
    body: Json
    times: list[float] | None = None
    kind: str | None = None
    qa: list[Json] | None = None


def load(path: Path) -> Trace:
    found = records(path)
    if len(found) != 1:
        raise LogError(f"{path}: a trace is one JSON object")
    return from_record(stem(path), found[0])


def from_record(name: str, record: Record) -> Trace:
    fields = record.read(_Fields)
    trace = checked(
        Trace(name, APIS[fields.dialect], fields.body, fields.times, fields.kind or "", fields.qa or []), record
    )
    if trace.times is not None and len(trace.times) != len(trace.entries):
        raise record.error(f"it has {len(trace.times)} times for {len(trace.entries)} entries")
    return trace


def checked(trace: Trace, record: Record) -> Trace:
    name = trace.api.history_field
    if isinstance(text := trace.body.get(name), str) and name == "input":
        trace.body[name] = [{"role": "user", "content": text}]
    if not isinstance(trace.body.get("model"), str | None):
        raise record.error("'model' must be a string")
    if not isinstance(trace.body.get(name), list):
        raise record.error(f"'{name}' must be an array")
    for index, entry in enumerate(trace.entries):
        if not isinstance(entry, dict) or not isinstance(entry.get("role") or entry.get("type", entry.get("id")), str):
            raise record.error(f"{name}[{index}] must be an object with a role")
    return trace
