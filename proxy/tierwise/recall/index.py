"""Searches within one history.

Each conversation has an index of its own, made from the history that its requests carry. So a search can't reach
another's messages, takes no longer in a large archive, and needs nothing from the store. An index is filled in the
background, and a search first adds whatever it still lacks.
"""

import threading
from collections.abc import Iterable, Mapping, Set
from concurrent.futures import ThreadPoolExecutor

from tierwise.archive.store import Branch
from tierwise.common.scope import Scope
from tierwise.jobs.idle_gate import IdleGate
from tierwise.recall.keywords import Keywords
from tierwise_core.recall import terms
from tierwise_core.recall.passages import Matches, Passage, searchable

_KEY_POSITION = 8  # histories that agree this far share an index
_MOST_CHARS = 60_000_000  # indexed, in all; an index takes about a third as many bytes
_OVERHEAD_CHARS = 300_000
_BATCH = 50  # messages
_IDLE_TIMEOUT = 10  # seconds that filling an index waits for a pause between requests
_MOST_WAITING = 8
_RELEVANT = 0.2  # of a perfect match's score


class _Index:
    """The passages of one conversation, with all its branches. Whoever uses it holds its lock."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._keywords = Keywords()
        self._passages: list[Passage] = []  # by their numbers in the keywords
        self._nodes: set[tuple[int, bytes]] = set()  # with their positions, which a sliding window changes

    @property
    def weight(self) -> int:
        return self._keywords.chars + _OVERHEAD_CHARS

    def catch_up(self, branch: Branch) -> None:
        """Adds the messages of a branch that the index lacks."""
        missing = [position for position, node in enumerate(branch.nodes) if (position, node) not in self._nodes]
        for first in range(0, len(missing), _BATCH):
            self._add(branch, missing[first : first + _BATCH])

    def scores(self, branch: Branch, query: str) -> dict[Passage, float]:
        """Scores the passages that match a query, leaving out those of other branches."""
        scores = {}
        for number, score in self._keywords.scores(query).items():
            passage = self._passages[number]
            if _is_on_branch(passage, branch):
                scores[passage] = score
        return scores

    def relevant(self, query: str, scores: Mapping[Passage, float]) -> set[int]:
        """Returns the positions of the scored messages that match a query by more than chance."""
        least = _RELEVANT * self._keywords.full_score(query)
        positions = set()
        for number in self._keywords.on_subject(query):
            passage = self._passages[number]
            if passage in scores and scores[passage] >= least:
                positions.add(passage.position)
        return positions

    def _add(self, branch: Branch, positions: Iterable[int]) -> None:
        passages = []
        texts = []
        for position in positions:
            node = branch.nodes[position]
            text = searchable(branch.history, position)
            for start, end in terms.passages(text):
                passages.append(Passage(node, position, start, end))
                texts.append(text[start:end])
        self._keywords.add(texts)
        self._passages += passages
        self._nodes.update((passage.position, passage.node) for passage in passages)


def _is_on_branch(passage: Passage, branch: Branch) -> bool:
    if passage.position >= len(branch.nodes):
        return False
    return branch.nodes[passage.position] == passage.node


class Indexes:
    """The indexes of the conversations that were used last, as many as fit."""

    def __init__(self) -> None:
        self.idle_gate = IdleGate()
        # An index grows while it is held, and cachetools weighs an entry only once. So this is a plain dict, with the
        # least recently used first.
        self._indexes: dict[tuple[Scope, bytes], _Index] = {}
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, "index")
        self._waiting = threading.Semaphore(_MOST_WAITING)  # each holds a request's body in memory

    def prepare(self, branch: Branch) -> None:
        """Has a branch indexed in the background, unless too many are waiting already."""
        if self._waiting.acquire(blocking=False):
            filling = self._worker.submit(self._fill, branch)
            filling.add_done_callback(lambda _: self._waiting.release())

    def search(self, branch: Branch, query: str, weighed: bool = False) -> Matches:
        """Scores a branch's passages, and blocks meanwhile. With `weighed`, it also picks the relevant messages."""
        index = self._index_for(branch)
        with index.lock:
            index.catch_up(branch)
            scores = index.scores(branch, query)
            if weighed:
                return Matches(scores, index.relevant(query, scores))
            return Matches(scores, set())

    def release(self, erased: Set[Scope]) -> None:
        with self._lock:
            self._indexes = {key: index for key, index in self._indexes.items() if key[0] not in erased}

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _fill(self, branch: Branch) -> None:
        self.idle_gate.wait(_IDLE_TIMEOUT)
        self.search(branch, "")

    def _index_for(self, branch: Branch) -> _Index:
        opening = branch.nodes[:_KEY_POSITION]
        key = branch.scope, opening[-1]
        with self._lock:
            index = self._indexes.pop(key, None) or _Index()
            self._make_room()
            self._indexes[key] = index
        return index

    def _make_room(self) -> None:
        total = sum(index.weight for index in self._indexes.values())
        while total > _MOST_CHARS:
            oldest = next(iter(self._indexes))
            total -= self._indexes.pop(oldest).weight
