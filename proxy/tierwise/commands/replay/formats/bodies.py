"""Reads request bodies of any API: one in a file, or one on each line."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from tierwise.commands.replay.records import Log, Record
from tierwise.commands.replay.traces import Recording, Trace, checked
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.apis.blocks import kind_of
from tierwise_core.apis.replies import objects
from tierwise_core.common.exact_json import Json

_ANTHROPIC_BLOCKS = {"tool_use", "tool_result", "thinking", "redacted_thinking", "image", "document"}


def recognises(record: Record) -> bool:
    if objects(record.get("messages")) or objects(record.get("contents")):
        return True
    return bool(record.get("model")) and (bool(record.get("input")) or "messages" in record.value)


def read(log: Log, records: Sequence[Record]) -> list[Recording]:
    """Reads the bodies of each API and model as one recording."""
    name = log.name
    by_model: dict[tuple[str, str], list[Trace]] = defaultdict(list)
    for trace in log.each(records, partial(_trace, name)):
        by_model[trace.api.name, trace.body.get("model") or ""].append(trace)

    recordings = []
    for (_, model), traces in by_model.items():
        # The longest comes first, since a body stands for the earlier requests of its conversation too.
        traces.sort(key=lambda trace: -len(trace.entries))
        own_name = f"{name} ({model})" if len(by_model) > 1 else name
        recordings.append(Recording(own_name, traces))
    return recordings


def _trace(name: str, record: Record) -> Trace:
    body = record.read(Json)
    api = _guess_api(body)
    if api.model_field in body:
        body["model"] = body.pop(api.model_field)  # where every trace has it
    return checked(Trace(name, api, body), record)


def _guess_api(body: Json) -> Api:
    if "contents" in body:
        return APIS["gemini"]
    if "input" in body and "messages" not in body:
        return APIS["responses"]
    messages = objects(body.get("messages"))
    if _is_converse(body):
        return APIS["converse"]
    if any(map(_is_chat_call_or_result, messages)):
        return APIS["chat"]
    if _has_anthropic_fields(body):
        return APIS["anthropic"]
    return APIS["chat"]


def _is_converse(body: Json) -> bool:
    """Only its blocks have no `type`."""
    blocks = [block for message in objects(body.get("messages")) for block in objects(message.get("content"))]
    return bool(blocks) and not any(map(kind_of, blocks))


def _is_chat_call_or_result(message: Json) -> bool:
    return bool(message.get("tool_calls")) or message.get("role") == "tool"


def _has_anthropic_fields(body: Json) -> bool:
    if "system" in body:
        return True
    for message in objects(body.get("messages")):
        blocks = objects(message.get("content"))
        if _ANTHROPIC_BLOCKS.intersection(map(kind_of, blocks)):
            return True
    tools = objects(body.get("tools"))
    return any("input_schema" in tool for tool in tools)
