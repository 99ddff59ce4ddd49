"""Reads Codex's rollouts: Responses items in order, among events. A sub-agent has a file of its own.

The earliest have bare items after a header, or all in one object, and neither times, a model nor usage.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

from tierwise.commands.replay.formats.codex_forks import Header, Inheritance
from tierwise.commands.replay.formats.codex_usage import CodexUsage, Count, with_counts
from tierwise.commands.replay.records import Log, Record, seconds
from tierwise.commands.replay.traces import Recording, Trace
from tierwise_core.apis import APIS
from tierwise_core.apis.blocks import kind_of
from tierwise_core.common.exact_json import Json
from tierwise_core.common.transcript import CLIENT_NOTE, strings

Payload = TypeVar("Payload")
_API = APIS["responses"]
_NEVER_SENT = ("ghost_snapshot", "other")
_EVENTS = ("token_count", "thread_rolled_back")


class _Line(Struct):
    type: str
    timestamp: datetime | None = None
    ordinal: int | None = None


class _With(Struct, Generic[Payload]):
    payload: Payload


class _Counts(Struct):
    last_token_usage: CodexUsage | None = None
    total_token_usage: CodexUsage | None = None  # tells a new count from a repeated one


class _Context(Struct):
    model: str | None = None
    base_instructions: Any = None


class _Limits(Struct):
    """Only a subscription has any of these."""

    plan_type: Any = None
    primary: Any = None
    primary_used_percent: Any = None


class _Event(Struct):
    rate_limits: _Limits | None = None
    info: _Counts | None = None
    num_turns: int = 0


class _Compacted(Struct):
    message: str = ""
    replacement_history: list[Json] | None = None


def recognises(record: Record) -> bool:
    if record.get("type") in ("session_meta", "response_item"):
        return "payload" in record.value
    return _is_early_bookkeeping(record) or _is_one_object(record)


def read(log: Log, records: Sequence[Record]) -> list[Recording]:
    rollout = _Rollout(log.name)
    log.each(_wrapped(records), rollout.add)
    return [Recording(log.name, rollout.finished(), client="Codex", is_subscription=rollout.is_subscription)]


def _is_early_bookkeeping(record: Record) -> bool:
    if not isinstance(record.value, dict) or "type" in record.value:
        return False
    return "record_type" in record.value or record.value.keys() >= {"id", "timestamp", "instructions"}


def _is_one_object(record: Record) -> bool:
    return isinstance(record.get("session"), dict) and isinstance(record.get("items"), list)


def _wrapped(records: Sequence[Record]) -> Iterator[Record]:
    """Yields the records of a rollout of any age as today's Codex writes them."""
    is_early = any(map(_is_early_bookkeeping, records[:2]))
    for record in records:
        if _is_one_object(record):
            items = record.value["items"]
        elif _is_early_bookkeeping(record):
            items = []
        elif is_early and record.get("payload") is None:
            items = [record.value]
        else:
            yield record
            continue
        for item in items:
            yield record._replace(value={"type": "response_item", "payload": item})


class _Rollout:
    """Follows the history that Codex keeps. A compaction or a rollback ends one trace and starts the next."""

    def __init__(self, name: str) -> None:
        self.is_subscription = False
        self._name = name
        self._inheritance = Inheritance()
        self._model = ""
        self._now = 0.0
        self._traces: list[Trace] = []
        self._models: Counter[str] = Counter()
        self._instructions = ""
        self._last_counts: _Counts | None = None
        # The trace in the making.
        self._items: list[Json] = []
        self._times: list[float] = []
        self._counts: list[Count] = []
        self._inherited = 0

    def add(self, record: Record) -> None:
        line = record.read(_Line)
        if line.timestamp:
            self._now = seconds(line.timestamp)
        if line.type == "session_meta":
            self._inheritance.note_header(record.read(_With[Header]).payload, self._now)

        if line.type == "response_item":
            item = record.read(_With[Json]).payload
            if not kind_of(item):
                raise record.error("an item needs a `type`")
            self._append(item)
        elif line.type in ("session_meta", "turn_context"):
            self._note_context(record.read(_With[_Context]).payload)
        elif line.type == "compacted":
            self._compact(record.read(_With[_Compacted]).payload)
        elif line.type == "event_msg" and kind_of(record.get("payload")) in _EVENTS:
            event = record.read(_With[_Event]).payload
            self._note_counts(event.info)
            self.is_subscription |= event.rate_limits not in (None, _Limits())
            if event.num_turns > 0:
                self._roll_back(event.num_turns)

        if self._inheritance.is_copy(self._now, line.ordinal):
            self._inherited = len(self._items)
            self._counts = []

    def finished(self) -> list[Trace]:
        """Returns all traces, each with the model that was used most and a stub of each tool that was called."""
        self._end_trace()
        fields = {
            "model": max(self._models, key=self._models.__getitem__, default=None),
            "instructions": self._instructions,
            "tools": _called_tools(self._traces),
        }
        return [replace(trace, body=fields | trace.body) for trace in self._traces]

    def _append(self, item: Json) -> None:
        if kind_of(item) in _NEVER_SENT:
            return
        sent = {name: item[name] for name in item if not name.startswith("internal_")}
        self._items.append(sent)
        self._times.append(self._now)

    def _note_context(self, context: _Context) -> None:
        if context.model:
            self._model = context.model
            self._models[context.model] += 1
        if not self._instructions:
            texts = strings(context.base_instructions)
            self._instructions = max(texts, key=len, default="")

    def _note_counts(self, counts: _Counts | None) -> None:
        """Notes the usage of a request once, though the same counts may be reported several times."""
        if counts is None or counts == self._last_counts:
            return
        usage = counts.last_token_usage
        if usage and usage.input_tokens:
            follows_answer = any(map(_is_answer, self._items[-1:]))
            self._counts.append(Count(usage, self._model, len(self._items), follows_answer))
            self._last_counts = counts

    def _compact(self, compacted: _Compacted) -> None:
        if compacted.replacement_history:
            self._restart(compacted.replacement_history)
            return
        from_user = [item for item in self._items if _is_from_user(item)]
        summary = {"type": "message", "role": "user", "content": compacted.message}
        self._restart([*from_user, summary])

    def _roll_back(self, turns: int) -> None:
        starts = [index for index, item in enumerate(self._items) if _is_typed(item)]
        undone = starts[-turns:]
        end = min(undone, default=len(self._items))
        self._restart(self._items[:end])

    def _restart(self, kept: Sequence[Json]) -> None:
        """Ends the trace in the making, and starts the next with the items that Codex kept."""
        self._end_trace()
        self._items = []
        self._times = []
        self._counts = []
        for item in kept:
            self._append(item)
        self._inherited = len(self._items)

    def _end_trace(self) -> None:
        """Keeps the trace in the making up to its last answer, unless it inherited all its answers."""
        end = len(self._items)
        while end and not _is_answer(self._items[end - 1]):
            end -= 1
        if end <= self._inherited:
            return
        body = {"input": self._items[:end]}
        trace = Trace(self._name, _API, body, self._times[:end], inherited=self._inherited)
        self._traces.append(with_counts(trace, self._counts))


def _called_tools(traces: Sequence[Trace]) -> list[Json]:
    names = set()
    for trace in traces:
        for item in trace.entries:
            if "name" in item:
                names.add(str(item["name"]))
    return [{"type": "function", "name": name} for name in sorted(names)]


def _is_answer(item: Json) -> bool:
    return _API.role([item]) == "assistant"


def _is_from_user(item: Json) -> bool:
    return item.get("role") == "user"


def _is_typed(item: Json) -> bool:
    """Tells a message that the user typed from a note that Codex added in the user's name."""
    if not _is_from_user(item):
        return False
    for text in strings(item.get("content")):
        if text != "input_text":
            return not CLIENT_NOTE.match(text)
    return True
