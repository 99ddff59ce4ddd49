"""A keyword index in memory. It holds no text, and nothing of it reaches the disk."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from tierwise_core.common.exact_json import printable
from tierwise_core.recall import terms

_MOST_MATCHES = 2000
_NEIGHBOURS = {-2: 0.2, -1: 0.3, 1: 0.45, 2: 0.2}  # what answers a passage follows it


class Keywords:
    """Texts are numbered from 0 as they are added. Callers take turns."""

    def __init__(self) -> None:
        self.size = self.chars = 0
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize='porter unicode61')")

    def __del__(self) -> None:
        self._db.close()

    def add(self, texts: Iterable[str]) -> None:
        rows = [(number, terms.indexed(printable(text))) for number, text in enumerate(texts, self.size)]
        with self._db:
            self._db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", rows)
        self.size += len(rows)
        self.chars += sum(len(text) for _, text in rows)

    def scores(self, query: str) -> dict[int, float]:
        """BM25, for the texts that have any of its terms."""
        if not (phrases := _phrases(query)):
            return {}
        sql = "SELECT rowid, -rank FROM words WHERE words MATCH ? ORDER BY rank LIMIT ?"
        return dict(self._db.execute(sql, [" OR ".join(phrases), _MOST_MATCHES]))

    def full_score(self, query: str) -> float:
        """What a text of usual length would score if it had every term once."""
        sql = "SELECT count(*) FROM words WHERE words MATCH ?"
        counts = (max(1, self._db.execute(sql, [phrase]).fetchone()[0]) for phrase in _phrases(query))
        return sum(max(1e-6, math.log(max(0.5, self.size - count + 0.5) / (count + 0.5))) for count in counts)

    def on_subject(self, message: str) -> set[int]:
        """The texts that share a name with it, or two of its subjects, or its only one. One word is often chance."""
        message, shared = printable(message), Counter[int]()
        subjects, names = terms.subjects(message), terms.names(message)
        for term in subjects:
            rows = self._db.execute("SELECT rowid FROM words WHERE words MATCH ?", [_phrase(term)])
            shared.update({number: 2 if term in names else 1 for (number,) in rows})
        return {number for number, weight in shared.items() if weight >= min(2, len(subjects))}


def with_neighbours(scores: Mapping[int, float], is_near: Callable[[int, int], bool]) -> dict[int, float]:
    """In a dialogue, the words of a question are often next to its answer and not in it."""
    spread: dict[int, float] = defaultdict(float, scores)
    for number, score in scores.items():
        for distance, weight in _NEIGHBOURS.items():
            if is_near(number, number + distance):
                spread[number + distance] += weight * score
    return spread


def _phrases(query: str) -> list[str]:
    return list(map(_phrase, terms.terms(printable(query))))


def _phrase(term: str) -> str:
    return f'"{term}"{"*" if terms.is_prefix(term) else ""}'
