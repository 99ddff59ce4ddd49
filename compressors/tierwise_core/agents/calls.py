"""A step's calls, each with its result."""

from collections import defaultdict
from typing import NamedTuple

from tierwise_core.agents.text_calls import call_in
from tierwise_core.common.exact_json import Json, object_in
from tierwise_core.common.transcript import Call, Result, Step, Text
from tierwise_core.conversation.history import History


class Exchange(NamedTuple):
    """A call, and all that came back for it."""

    id: str  # empty for a call that is written in text
    name: str
    arguments: Json
    call_text: str
    result: str | None = None  # None if no text has come
    result_index: int = 0
    is_error: bool = False
    is_answered: bool = True  # false if the step ends with its calls


class _Placed(NamedTuple):
    position: int  # of its message
    result: Result


def exchanges(history: History, step: Step) -> list[Exchange]:
    """Pairs the calls of a step with their results, in the order of the calls."""
    calls: list[Call] = []
    results: dict[str, list[_Placed]] = defaultdict(list)
    for index in range(step.start, step.end):
        for part in history.parts(index):
            if isinstance(part, Call):
                calls.append(part)
            elif isinstance(part, Result):
                results[part.call_id].append(_Placed(index, part))

    if not calls and "" in results:
        exchange = _in_text(history, step)
        return [_with_results(exchange, results[""])]
    is_answered = step.end > step.start + 1
    return _paired(calls, results, is_answered)


def _paired(calls: list[Call], results: dict[str, list[_Placed]], is_answered: bool) -> list[Exchange]:
    """Some servers give all the calls of an answer the same id. Their results are then told apart by order."""
    last_with_id = {call.id: call for call in calls}
    paired = []
    for call in calls:
        own = results[call.id]
        if own and call is not last_with_id[call.id]:
            own = [own.pop(0)]
        exchange = Exchange(call.id, call.name, _arguments(call), call.text, is_answered=is_answered)
        paired.append(_with_results(exchange, own))
    return paired


def _in_text(history: History, step: Step) -> Exchange:
    parts = history.parts(step.start)
    texts = [part.text for part in parts if isinstance(part, Text)]
    call = call_in("\n".join(texts))
    return Exchange("", call.name, call.arguments, call_text="")


def _with_results(exchange: Exchange, results: list[_Placed]) -> Exchange:
    if not results:
        return exchange
    first = results[0]
    text = "\n".join(placed.result.text for placed in results)
    return exchange._replace(result=text, result_index=first.position, is_error=first.result.failed)


def _arguments(call: Call) -> Json:
    if call.free_text:
        return {"input": call.text}
    return object_in(call.text)
