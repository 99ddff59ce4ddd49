"""Search within one history.

Each conversation has an index of its own, made from the history that its requests carry. So a search can't reach
another's messages, takes no longer in a large archive, and needs nothing from the store. An index is filled in the
background, and a search first adds whatever it still lacks.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

from tierwise.archive.store import Branch
from tierwise.jobs.idle_gate import IdleGate
from tierwise.recall.keywords import Keywords
from tierwise_core.recall import terms
from tierwise_core.recall.passages import Matches, Passage, searchable

_KEY_POSITION = 8  # histories that agree this far share an index
_MOST_CHARS = 60_000_000  # indexed, in all; an index takes about a third as many bytes
_OVERHEAD_CHARS = 300_000
_BATCH = 50
_PATIENCE = 10  # seconds
_MOST_WAITING = 8
_RELEVANT = 0.2  # of a perfect match's score


class _Index:
    def __init__(self) -> None:
        self.lock, self.keywords = threading.Lock(), Keywords()
        self.passages: list[Passage] = []
        self.nodes: set[bytes] = set()

    def catch_up(self, branch: Branch) -> None:
        missing = [index for index, node in enumerate(branch.nodes) if node not in self.nodes]
        for first in range(0, len(missing), _BATCH):
            texts = {index: searchable(branch.history, index) for index in missing[first : first + _BATCH]}
            new = [Passage(branch.nodes[at], at, *span) for at, text in texts.items() for span in terms.passages(text)]
            self.keywords.add(texts[passage.position][passage.start : passage.end] for passage in new)
            self.passages += new
            self.nodes.update(passage.node for passage in new)


class Indexes:
    def __init__(self) -> None:
        self._indexes: dict[bytes, _Index] = {}  # the least recently used first
        self._lock, self.idle_gate = threading.Lock(), IdleGate()
        self._worker = ThreadPoolExecutor(1, "index")
        self._waiting = threading.Semaphore(_MOST_WAITING)  # each holds a request's body in memory

    def prepare(self, branch: Branch) -> None:
        if self._waiting.acquire(blocking=False):
            self._worker.submit(self._fill, branch).add_done_callback(lambda _: self._waiting.release())

    def search(self, branch: Branch, query: str, weighed: bool = False) -> Matches:
        """Blocks. With `weighed`, it also says which messages match by more than chance."""
        index, nodes = self._of(branch), branch.nodes
        with index.lock:
            index.catch_up(branch)
            found = ((index.passages[number], score) for number, score in index.keywords.scores(query).items())
            own = {p: score for p, score in found if p.position < len(nodes) and nodes[p.position] == p.node}
            if not weighed:
                return Matches(own, set())
            least = _RELEVANT * index.keywords.full_score(query)
            on_subject = (index.passages[number] for number in index.keywords.on_subject(query))
            return Matches(own, {p.position for p in on_subject if p in own and own[p] >= least})

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _fill(self, branch: Branch) -> None:
        self.idle_gate.wait(_PATIENCE)
        self.search(branch, "")

    def _of(self, branch: Branch) -> _Index:
        key = branch.nodes[:_KEY_POSITION][-1]
        with self._lock:
            index = self._indexes.pop(key, None) or _Index()
            excess = sum(other.keywords.chars + _OVERHEAD_CHARS for other in self._indexes.values()) - _MOST_CHARS
            while excess > 0:
                excess -= self._indexes.pop(next(iter(self._indexes))).keywords.chars + _OVERHEAD_CHARS
            self._indexes[key] = index
        return index
