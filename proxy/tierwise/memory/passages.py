"""Search over one scope's conversations. Like a conversation's own index, it lives in memory and is never behind."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tierwise.archive.browse import Archive
from tierwise.common.scope import Scope
from tierwise.memory import record
from tierwise.memory.embeddings import Embedder
from tierwise.recall.keywords import Keywords, with_neighbours
from tierwise_core.common.exact_json import printable
from tierwise_core.conversation.reader import Reader
from tierwise_core.memory.evidence import Said
from tierwise_core.recall import terms

MOST_CHARS = 20_000_000  # of the newest conversations
_PASSAGE_CHARS = 1000
_TOOL_CHARS = 1000  # of each result
_EMBEDDING_BATCH = 64
_MEANING_WEIGHT = 0.6
_CLOSEST = 100
_CLOSE = 0.25  # a cosine below this is chance
_ON_SUBJECT = 0.5


class Ranked(NamedTuple):
    passages: list[Said]
    on_subject: list[Said]


class Passages:
    def __init__(self, archive: Archive, reader: Reader, embedder: Embedder | None, scope: Scope) -> None:
        self._archive, self._reader, self._embedder, self._scope = archive, reader, embedder, scope
        self._lock = threading.Lock()
        self._clear((0, 0))

    @property
    def chars(self) -> int:
        return self._keywords.chars

    def prepare(self) -> None:
        """Gives way to searches between batches."""
        while True:
            with self._lock:
                self._catch_up()
                if not self._embed(seconds=0):
                    return

    def search(self, query: str, is_wanted: Callable[[Said], bool], patience: float) -> Ranked:
        """Best first. What can't be embedded within `patience` seconds is found by its keywords alone."""
        with self._lock:
            self._catch_up()
            self._embed(patience)
            said, scores, near = self._said, self._keywords.scores(query), self._keywords.on_subject(query)
            scores = {number: score for number, score in scores.items() if is_wanted(said[number])}
            if self._embedder and self._vectors:
                closeness = zip(
                    self._vectors, self._embedder.similarities(printable(query), [*self._vectors.values()]), strict=True
                )
                close = sorted(
                    ((cosine, n) for n, cosine in closeness if cosine > _CLOSE and is_wanted(said[n])), reverse=True
                )
                scores = _fused(scores, close[:_CLOSEST])
                near |= {number for cosine, number in close if cosine >= _ON_SUBJECT}
            spread = with_neighbours(scores, self._are_neighbours)
            ranked = sorted((n for n in spread if is_wanted(said[n])), key=lambda number: (-spread[number], -number))
            return Ranked([said[number] for number in ranked], [said[number] for number in ranked if number in near])

    def _are_neighbours(self, one: int, other: int) -> bool:
        sources = (self._said[one].source, self._said[other].source) if 0 <= other < len(self._said) else None
        return sources is not None and sources[0].conversation == sources[1].conversation

    def _clear(self, deletions: tuple[int, int]) -> None:
        self._keywords, self._deletions = Keywords(), deletions
        self._said: list[Said] = []
        self._nodes: set[bytes] = set()
        self._heads: dict[str, bytes] = {}
        self._vectors: dict[int, Any] = {}
        self._unembedded: list[int] = []

    def _catch_up(self) -> None:
        with self._archive.database.read() as db:
            counts = db.execute("SELECT (SELECT count(*) FROM tombstones), (SELECT count(*) FROM forgotten)").fetchone()
            sql = "SELECT id, head FROM conversations WHERE scope = ? ORDER BY updated DESC"
            heads = db.execute(sql, [self._scope.key]).fetchall()
        if tuple(counts) != self._deletions or self.chars > MOST_CHARS * 1.5:
            self._clear(tuple(counts))
        is_first = not self._heads
        for name, head in heads:
            if self._heads.get(name) != head and not (is_first and self.chars > MOST_CHARS):
                self._add(name)
            self._heads[name] = head

    def _add(self, name: str) -> None:
        if (conversation := self._archive.get(name)) is None:
            return
        path = record.path(self._archive, conversation)
        known = next((node.position for node in reversed(path) if node.key in self._nodes), 0)
        new = [
            said._replace(text=printable(said.text[start:end]))
            for said in record.said(self._archive, self._reader, conversation, path, known)
            for start, end in terms.passages(
                said.text[: _TOOL_CHARS if said.origin == "tool" else None], _PASSAGE_CHARS
            )
            if any(map(str.isalnum, said.text[start:end]))
        ]
        self._keywords.add(f"{said.text}\n{_in_words(said.at)}" for said in new)
        self._unembedded += [
            number for number, said in enumerate(new, len(self._said)) if said.origin != "tool" and self._embedder
        ]
        self._said += new
        self._nodes.update(node.key for node in path)

    def _in_context(self, number: int) -> str:
        """A reply often means little without the words before it."""
        before = self._said[number - 1].text[-200:] if self._are_neighbours(number, number - 1) else ""
        return f"{before}\n{self._said[number].text}"

    def _embed(self, seconds: float) -> bool:
        """At least one batch. Returns whether any are left."""
        deadline = time.monotonic() + seconds
        while self._embedder and self._unembedded:
            numbers, self._unembedded = self._unembedded[-_EMBEDDING_BATCH:], self._unembedded[:-_EMBEDDING_BATCH]
            self._vectors.update(zip(numbers, self._embedder.vectors([*map(self._in_context, numbers)]), strict=True))
            if time.monotonic() >= deadline:
                break
        return bool(self._unembedded)


def _in_words(at: float) -> str:
    date = datetime.fromtimestamp(at, UTC)
    return f"{date:%B %Y} {date.day}"


def _fused(scores: dict[int, float], close: list[tuple[float, int]]) -> dict[int, float]:
    """Each on a scale from its weakest hit to its best, and added."""
    best = max(scores.values(), default=1.0)
    fused = {number: score / best for number, score in scores.items()}
    floor = close[-1][0] if len(close) == _CLOSEST else _CLOSE
    for cosine, number in close:
        fused[number] = fused.get(number, 0.0) + _MEANING_WEIGHT * (cosine - floor) / (close[0][0] - floor + 1e-9)
    return fused
