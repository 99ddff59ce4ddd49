"""Codex's rollouts: Responses items in order, among events. A sub-agent has a file of its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

from tierwise.commands.replay.records import Record, seconds
from tierwise.commands.replay.traces import Recording, Trace
from tierwise_core.apis import APIS
from tierwise_core.apis.requests import kind_of
from tierwise_core.common.exact_json import Json
from tierwise_core.common.transcript import CLIENT_NOTE, strings

Payload = TypeVar("Payload")
_DIALECT = APIS["responses"]
_NEVER_SENT = ("ghost_snapshot", "other")


class _Line(Struct):
    type: str
    timestamp: datetime | None = None


class _With(Struct, Generic[Payload]):
    payload: Payload


class _Usage(Struct):
    input_tokens: int = 0


class _Counts(Struct):
    last_token_usage: _Usage | None = None
    total_token_usage: _Usage | None = None  # tells a new count from a repeated one


class _Context(Struct):
    model: str | None = None
    base_instructions: Any = None


class _Event(Struct):
    info: _Counts | None = None
    num_turns: int = 0


class _Compacted(Struct):
    message: str = ""
    replacement_history: list[Json] | None = None


def recognises(record: Record) -> bool:
    return record.get("type") in ("session_meta", "response_item") and "payload" in record.value


def read(name: str, records: Sequence[Record]) -> list[Recording]:
    rollout = _Rollout(name)
    for record in records:
        rollout.add(record)
    return [Recording(name, rollout.finished())]


class _Rollout:
    def __init__(self, name: str) -> None:
        self._name, self._at, self._inherited = name, 0.0, 0
        self._items: list[Json] = []
        self._times: list[float] = []
        self._sizes: list[int] = []
        self._traces: list[Trace] = []
        self._models: Counter[str] = Counter()
        self._instructions = ""
        self._counts: _Counts | None = None

    def add(self, record: Record) -> None:
        line = record.read(_Line)
        self._at = seconds(line.timestamp) if line.timestamp else self._at
        if line.type == "response_item":
            if not kind_of(item := record.read(_With[Json]).payload):
                raise record.error("an item needs a `type`")
            self._append([item])
        elif line.type in ("session_meta", "turn_context"):
            context = record.read(_With[_Context]).payload
            self._models.update([context.model] if context.model else [])
            self._instructions = self._instructions or max(strings(context.base_instructions), key=len, default="")
        elif line.type == "compacted":
            self._compact(record.read(_With[_Compacted]).payload)
        elif line.type == "event_msg" and kind_of(record.get("payload")) in ("token_count", "thread_rolled_back"):
            event = record.read(_With[_Event]).payload
            self._count(event.info)
            if event.num_turns > 0:
                self._roll_back(event.num_turns)

    def finished(self) -> list[Trace]:
        self._restart([])
        called = {str(item["name"]) for trace in self._traces for item in trace.entries if "name" in item}
        fields = {
            "model": next((model for model, _ in self._models.most_common(1)), None),
            "instructions": self._instructions,
            "tools": [{"type": "function", "name": tool} for tool in sorted(called)],
        }
        return [replace(trace, body=fields | trace.body) for trace in self._traces]

    def _append(self, items: Sequence[Json]) -> None:
        for item in items:
            if kind_of(item) not in _NEVER_SENT:
                self._items.append({key: value for key, value in item.items() if not key.startswith("internal_")})
                self._times.append(self._at)

    def _count(self, counts: _Counts | None) -> None:
        """The same counts may be reported several times."""
        if counts and counts != self._counts and counts.last_token_usage and counts.last_token_usage.input_tokens:
            self._sizes.append(counts.last_token_usage.input_tokens)
            self._counts = counts

    def _compact(self, compacted: _Compacted) -> None:
        summary = {"type": "message", "role": "user", "content": compacted.message}
        self._restart(compacted.replacement_history or [*filter(_is_from_user, self._items), summary])

    def _roll_back(self, turns: int) -> None:
        typed = [index for index, item in enumerate(self._items) if _is_from_user(item) and not _is_note(item)]
        self._restart(self._items[: typed[-turns:][0]] if typed else self._items)

    def _restart(self, kept: Sequence[Json]) -> None:
        answers = [index for index, item in enumerate(self._items) if _DIALECT.role([item]) == "assistant"]
        if answers and (end := answers[-1] + 1) > self._inherited:
            body = {"input": self._items[:end]}
            trace = Trace(self._name, _DIALECT, body, self._times[:end], inherited=self._inherited)
            # Some versions report a size before its answer and some after, so only their order can pair them.
            ends = list(trace.ends())
            sizes = self._sizes if len(self._sizes) == len(ends) else self._sizes[:1]
            self._traces.append(replace(trace, sizes=dict(zip(ends, sizes, strict=False))))
        self._items, self._times, self._sizes = [], [], []
        self._append(kept)
        self._inherited = len(self._items)


def _is_from_user(item: Json) -> bool:
    return item.get("role") == "user"


def _is_note(item: Json) -> bool:
    texts = (text for text in strings(item.get("content")) if text != "input_text")
    return bool(CLIENT_NOTE.match(next(texts, "")))
