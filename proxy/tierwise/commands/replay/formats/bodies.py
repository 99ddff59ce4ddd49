"""Request bodies of any of the three APIs: one in a file, or one on each line."""

from collections.abc import Sequence

from tierwise.commands.replay.records import Record
from tierwise.commands.replay.traces import Recording, Trace, checked
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.apis.replies import objects
from tierwise_core.apis.requests import kind_of
from tierwise_core.common.exact_json import Json

_ANTHROPIC_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}


def recognises(record: Record) -> bool:
    return isinstance(record.get("messages"), list) or bool(record.get("model") and record.get("input"))


def read(name: str, records: Sequence[Record]) -> list[Recording]:
    """Longest first, since a body stands for the earlier requests of its conversation too."""
    by_model: dict[tuple[str, str], list[Trace]] = {}
    for record in records:
        body = record.read(Json)
        trace = checked(Trace(name, _api(body), body), record)
        by_model.setdefault((trace.api.name, body.get("model") or ""), []).append(trace)
    return [
        Recording(f"{name} ({model})" if len(by_model) > 1 else name, sorted(traces, key=lambda t: -len(t.entries)))
        for (_, model), traces in by_model.items()
    ]


def _api(body: Json) -> Api:
    if "input" in body and "messages" not in body:
        return APIS["responses"]
    messages, tools = (objects(body.get(name)) for name in ("messages", "tools"))
    blocks = {kind_of(block) for message in messages for block in objects(message.get("content"))}
    if any(message.get("tool_calls") or message.get("role") == "tool" for message in messages):
        return APIS["chat"]
    is_anthropic = "system" in body or blocks & _ANTHROPIC_BLOCKS or any("input_schema" in tool for tool in tools)
    return APIS["anthropic" if is_anthropic else "chat"]
