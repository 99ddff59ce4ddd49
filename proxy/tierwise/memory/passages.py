"""Search over one scope's conversations. Like a conversation's own index, it lives in memory and is never behind."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tierwise.archive.browse import Archive, Node, foresee_nodes
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.search.search_index import SCRUBS
from tierwise.archive.tables import blobs
from tierwise.common.scope import Scope
from tierwise.memory import record
from tierwise.memory.embeddings import Embedder
from tierwise.recall.keywords import Keywords
from tierwise_core.common.exact_json import printable
from tierwise_core.conversation.reader import Reader
from tierwise_core.memory.evidence import Said
from tierwise_core.recall import terms
from tierwise_core.recall.passages import with_neighbours

MOST_CHARS = 20_000_000  # of the newest conversations
_REBUILD_CHARS = MOST_CHARS * 1.5
_PASSAGE_CHARS = 1000
_TOOL_CHARS = 1000  # of each result
_CONTEXT_CHARS = 200  # of the passage before
_EMBEDDING_BATCH = 64
_MEANING_WEIGHT = 0.6  # beside 1 for keywords
_MOST_CLOSE = 100  # passages that are found by meaning
_CHANCE_COSINE = 0.25
_ON_SUBJECT_COSINE = 0.5
_FORESEEN_CONVERSATIONS = 20
_FORESEEN_MESSAGES = 500
_FORESEEN_BYTES = 50_000  # of each, compressed
_REPLACED_MESSAGES = 4  # a client may have changed its last few since they were indexed
_COUNT_DELETIONS = f"SELECT (SELECT count(*) FROM tombstones), {SCRUBS}"  # neither ever falls
_SELECT_HEADS = (
    "SELECT id, head FROM conversations WHERE tenant = ? AND end_user = ? AND project = ? ORDER BY updated DESC"
)


class Ranked(NamedTuple):
    """What a search found, best first."""

    passages: list[Said]
    on_subject: list[Said]  # those of them that are close enough to be shown unasked


class _Close(NamedTuple):
    cosine: float
    number: int


class Passages:
    """The index of one scope's conversations, by keywords and, with an embedder, by meaning."""

    def __init__(self, archive: Archive, reader: Reader, embedder: Embedder | None, scope: Scope) -> None:
        self._archive = archive
        self._reader = reader
        self._embedder = embedder
        self._scope = scope
        self._lock = threading.Lock()
        self._clear(deletions=())

    @property
    def chars(self) -> int:
        return self._keywords.chars

    def prepare(self) -> None:
        """Indexes and embeds everything, and gives way to searches between batches."""
        while True:
            with self._lock:
                self._catch_up()
                self._embed(timeout=0)
                if not self._unembedded:
                    return

    def search(self, query: str, is_wanted: Callable[[Said], bool], timeout: float) -> Ranked:
        """Ranks the wanted passages. What can't be embedded in `timeout` seconds is found by its keywords alone."""
        with self._lock:
            self._catch_up()
            self._embed(timeout)
            scores = self._wanted(self._keywords.scores(query), is_wanted)
            on_subject = self._keywords.on_subject(query)
            if self._embedder and self._vectors:
                close = self._by_meaning(self._embedder, query, is_wanted)
                scores = _fused(scores, close[:_MOST_CLOSE])
                on_subject |= {each.number for each in close if each.cosine >= _ON_SUBJECT_COSINE}
            scores = with_neighbours(scores, self._are_neighbours)
            return self._ranked(self._wanted(scores, is_wanted), on_subject)

    def foresee(self, questions: Questions) -> None:
        """Foresees what a search reads to catch up, as far as that is little."""
        questions.ask(_COUNT_DELETIONS)
        heads = questions.ask(_SELECT_HEADS, list(self._scope))
        known = self._heads.copy()  # without the lock, which may be held for long
        changed = questions.table(
            f"SELECT id, (SELECT position FROM nodes WHERE nodes.id = old) AS indexed FROM {heads}"
            " LEFT JOIN unnest(?::text[], ?::bytea[]) known (id, old) USING (id)"
            f" WHERE head IS DISTINCT FROM old LIMIT {_FORESEEN_CONVERSATIONS}",
            [list(known), list(known.values())],
        )
        own, shared = foresee_nodes(questions, f"SELECT id FROM {changed}")
        new = (
            f"SELECT message FROM {own} JOIN {changed} c ON c.id = given_0"
            f" WHERE position >= COALESCE(indexed, 0) - {_REPLACED_MESSAGES}"
            f" UNION ALL (SELECT message FROM {shared} ORDER BY position DESC LIMIT {_REPLACED_MESSAGES})"
        )
        size = "(SELECT length(data) FROM blobs WHERE hash = message)"
        blobs.foresee(questions, f"SELECT * FROM ({new}) n WHERE {size} < {_FORESEEN_BYTES} LIMIT {_FORESEEN_MESSAGES}")

    def _wanted(self, scores: dict[int, float], is_wanted: Callable[[Said], bool]) -> dict[int, float]:
        kept = {}
        for number, score in scores.items():
            if is_wanted(self._said[number]):
                kept[number] = score
        return kept

    def _by_meaning(self, embedder: Embedder, query: str, is_wanted: Callable[[Said], bool]) -> list[_Close]:
        """Returns the wanted passages that are closer to the query than chance, closest first."""
        vectors = list(self._vectors.values())
        cosines = embedder.similarities(printable(query), vectors)
        close = []
        for number, cosine in zip(self._vectors, cosines, strict=True):
            if cosine > _CHANCE_COSINE and is_wanted(self._said[number]):
                close.append(_Close(cosine, number))
        return sorted(close, reverse=True)

    def _ranked(self, scores: dict[int, float], on_subject: set[int]) -> Ranked:
        best_first = sorted(scores, key=lambda number: (scores[number], number), reverse=True)
        ranked = Ranked([], [])
        for number in best_first:
            said = self._said[number]
            ranked.passages.append(said)
            if number in on_subject:
                ranked.on_subject.append(said)
        return ranked

    def _are_neighbours(self, one: int, other: int) -> bool:
        if not 0 <= other < len(self._said):
            return False
        return self._said[one].source.conversation == self._said[other].source.conversation

    def _clear(self, deletions: tuple[object, ...]) -> None:
        self._keywords = Keywords()
        self._deletions = deletions  # how many there had been when the index was begun
        self._said: list[Said] = []
        self._nodes: set[bytes] = set()
        self._heads: dict[str, bytes] = {}
        self._vectors: dict[int, Any] = {}
        self._unembedded: list[int] = []

    def _catch_up(self) -> None:
        """Adds the messages that are new. After any deletion, or when the index has grown too large, it starts anew."""
        with self._archive.database.read() as db:
            deletions = tuple(db.execute(_COUNT_DELETIONS).fetchone())
            heads = db.execute(_SELECT_HEADS, list(self._scope)).fetchall()
        if deletions != self._deletions or self.chars > _REBUILD_CHARS:
            self._clear(deletions)
        is_first_fill = not self._heads
        for name, head in heads:
            is_too_old = is_first_fill and self.chars > MOST_CHARS
            if self._heads.get(name) != head and not is_too_old:
                self._add(name)
            self._heads[name] = head

    def _add(self, name: str) -> None:
        conversation = self._archive.get(name)
        if conversation is None:
            return
        path = record.path(self._archive, conversation)
        new: list[Said] = []
        for said in record.said(self._archive, self._reader, conversation, path, self._last_indexed(path)):
            new += _passages(said)
        self._keywords.add(map(_searchable, new))
        for passage in new:
            if self._embedder and passage.origin != "tool":
                self._unembedded.append(len(self._said))
            self._said.append(passage)
        self._nodes.update(node.key for node in path)

    def _last_indexed(self, path: Sequence[Node]) -> int:
        for node in reversed(path):
            if node.key in self._nodes:
                return node.position
        return 0

    def _in_context(self, number: int) -> str:
        """Returns a passage after the end of the one before, since a reply often means little alone."""
        before = ""
        if self._are_neighbours(number, number - 1):
            before = self._said[number - 1].text[-_CONTEXT_CHARS:]
        return f"{before}\n{self._said[number].text}"

    def _embed(self, timeout: float) -> None:
        """Embeds the passages that were added last, until the time is up; but at least one batch."""
        deadline = time.monotonic() + timeout
        while self._embedder and self._unembedded:
            numbers = self._unembedded[-_EMBEDDING_BATCH:]
            del self._unembedded[-_EMBEDDING_BATCH:]
            texts = [self._in_context(number) for number in numbers]
            vectors = self._embedder.vectors(texts)
            self._vectors.update(zip(numbers, vectors, strict=True))
            if time.monotonic() >= deadline:
                break


def _passages(said: Said) -> Iterator[Said]:
    text = said.text
    if said.origin == "tool":
        text = text[:_TOOL_CHARS]
    for start, end in terms.passages(text, _PASSAGE_CHARS):
        passage = text[start:end]
        if any(map(str.isalnum, passage)):
            yield said._replace(text=printable(passage))


def _searchable(said: Said) -> str:
    """Returns a passage with its date in words, so that a query can name the month."""
    date = datetime.fromtimestamp(said.at, UTC)
    return f"{said.text}\n{date:%B %Y} {date.day}"


def _fused(scores: dict[int, float], close: Sequence[_Close]) -> dict[int, float]:
    """Adds the scores by keywords and by meaning, each on a scale from its weakest hit to its best."""
    best = max(scores.values(), default=1.0)
    fused = {number: score / best for number, score in scores.items()}
    if not close:
        return fused
    weakest = _CHANCE_COSINE
    if len(close) == _MOST_CLOSE:
        weakest = close[-1].cosine
    span = close[0].cosine - weakest + 1e-9
    for cosine, number in close:
        meaning = _MEANING_WEIGHT * (cosine - weakest) / span
        fused[number] = fused.get(number, 0.0) + meaning
    return fused
