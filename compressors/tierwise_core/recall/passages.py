"""Stretches of a history's messages, as a search finds and scores them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from tierwise_core.common.exact_json import BadJson, loads
from tierwise_core.common.media import without_encoded
from tierwise_core.common.transcript import Call, Part, Thinking, strings
from tierwise_core.conversation.history import History

QUERY_CHARS = 2000
_NEIGHBOUR_WEIGHTS = {-2: 0.2, -1: 0.3, 1: 0.45, 2: 0.2}  # by distance; what answers a passage follows it


class Passage(NamedTuple):
    node: bytes
    position: int  # of its message, from 0
    start: int
    end: int

    def text(self, history: History) -> str:
        return searchable(history, self.position)[self.start : self.end]


class Matches(NamedTuple):
    scores: dict[Passage, float]
    relevant: set[int]  # the messages that match by more than chance


class Hit(NamedTuple):
    passage: Passage
    score: float


def searchable(history: History, index: int) -> str:
    return readable_text(history.parts(index))


def newest_as_query(history: History) -> str:
    return searchable(history, len(history) - 1)[-QUERY_CHARS:]


def readable_text(parts: Iterable[Part]) -> str:
    """Joins what the parts say, with arguments decoded and without thinking or files in base64."""
    texts = []
    for part in parts:
        if isinstance(part, Call):
            texts.append(_arguments(part))
        elif not isinstance(part, Thinking):
            texts.append(part.text)
    return without_encoded("\n".join(texts))


def best_of_each(scores: Mapping[Passage, float]) -> dict[int, Hit]:
    """Returns each message's best passage, by position."""
    weakest_first = sorted(scores, key=scores.__getitem__)
    return {passage.position: Hit(passage, scores[passage]) for passage in weakest_first}


def with_neighbours(scores: Mapping[int, float], is_near: Callable[[int, int], bool]) -> dict[int, float]:
    """Spreads scores to neighbours, since in a dialogue the words of a question often stand next to its answer."""
    spread: dict[int, float] = defaultdict(float, scores)
    for number, score in scores.items():
        for distance, weight in _NEIGHBOUR_WEIGHTS.items():
            if is_near(number, number + distance):
                spread[number + distance] += weight * score
    return spread


def _arguments(call: Call) -> str:
    try:
        return "\n".join(strings(loads(call.text)))
    except BadJson:
        return call.text
