"""Which result answers which call. Ids are optional, and some clients drop them or make them up on one side only."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping

from tierwise_core.common.exact_json import Json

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
        ids[index] = str(call.get("id") or place)
    return ids


def paired(calls: ByIndex, results: ByIndex) -> dict[int, int]:
    """Returns the index of each result's call: by id where both have the same, and then by name and order."""
    by_id = _pairs(calls, results, "id")
    answered = set(by_id.values())
    open_calls = {index: call for index, call in calls.items() if index not in answered}
    other_results = {index: result for index, result in results.items() if index not in by_id}
    return by_id | _pairs(open_calls, other_results, "name")


def _pairs(calls: ByIndex, results: ByIndex, key: str) -> dict[int, int]:
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for index, call in calls.items():
        if call.get(key):
            waiting[str(call[key])].append(index)
    pairs = {}
    for index, result in results.items():
        queue = waiting.get(str(result.get(key)))
        if queue:
            pairs[index] = queue.popleft()
    return pairs


def _name(call: Json) -> str:
    return str(call.get("name"))
