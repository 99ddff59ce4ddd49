"""Which result answers which call. Ids are optional, and some clients drop them or make them up on one side only."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping

from tierwise_core.apis.canonical import same_arguments
from tierwise_core.common.exact_json import Json, dumps

ByIndex = Mapping[int, Json]  # the calls or the results of a content, each by its part's index


def ids_of(calls: ByIndex) -> dict[int, str]:
    """Gives each call, or each result, an id. One that has none is known by its name and its place."""
    totals = Counter(map(_name, calls.values()))
    seen: Counter[str] = Counter()
    ids = {}
    for index, call in calls.items():
        name = _name(call)
        seen[name] += 1
        place = f"{name} {seen[name]} of {totals[name]}" if totals[name] > 1 else name
        ids[index] = _id(call) or place
    return ids


def paired(calls: ByIndex, results: ByIndex) -> dict[int, int]:
    """Returns the index of each result's call: by id where both have the same, and then by name and order."""
    by_id = _pairs(calls, results, _id)
    answered = set(by_id.values())
    open_calls = {index: call for index, call in calls.items() if index not in answered}
    other_results = {index: result for index, result in results.items() if index not in by_id}
    return by_id | _pairs(open_calls, other_results, _name)


def made_up_ids(calls: ByIndex, echoed: ByIndex) -> dict[int, str]:
    """Returns the ids that an echo has for calls that came without any."""
    without_id = {index: call for index, call in calls.items() if not _id(call)}
    pairs = _pairs(without_id, echoed, _name_and_arguments)
    return {index: _id(echoed[echo]) for echo, index in pairs.items() if _id(echoed[echo])}


def _pairs(calls: ByIndex, others: ByIndex, key: Callable[[Json], str]) -> dict[int, int]:
    """Returns, for each of the others, the index of the next call that has the same key."""
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for index, call in calls.items():
        waiting[key(call)].append(index)
    waiting.pop("", None)
    pairs = {}
    for index, other in others.items():
        queue = waiting.get(key(other))
        if queue:
            pairs[index] = queue.popleft()
    return pairs


def _id(call: Json) -> str:
    return str(call.get("id") or "")


def _name(call: Json) -> str:
    return str(call.get("name"))


def _name_and_arguments(call: Json) -> str:
    return dumps([_name(call), same_arguments(call.get("args", {}))], sort=True).decode()
