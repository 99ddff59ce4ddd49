"""A keyword index in memory. It holds no text, and nothing of it reaches the disk."""

import math
import sqlite3
from collections import Counter
from collections.abc import Iterable

from tierwise_core.common.exact_json import printable
from tierwise_core.recall import terms

_TOKENIZER = "porter unicode61 categories 'L* N* Co M*'"  # by default, a vowel sign would part a word as a space does
_MOST_MATCHES = 2000
_ON_SUBJECT = 2  # shared terms that are more than chance; a name counts as that many
_LEAST_RARITY = 1e-6  # as in FTS5


class Keywords:
    """An index of texts, which are numbered from 0 as they are added. Only one thread may use it at a time."""

    def __init__(self) -> None:
        self.size = 0
        self.chars = 0
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._db.execute(f"CREATE VIRTUAL TABLE words USING fts5(text, content='', tokenize=\"{_TOKENIZER}\")")

    def __del__(self) -> None:
        self._db.close()

    def add(self, texts: Iterable[str]) -> None:
        prepared = [printable(terms.indexed(text)) for text in texts]
        rows = enumerate(prepared, self.size)
        with self._db:
            self._db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", rows)
        self.size += len(prepared)
        self.chars += sum(map(len, prepared))

    def scores(self, query: str) -> dict[int, float]:
        """Returns the BM25 score of each text that has any of a query's terms."""
        phrases = _phrases(query)
        if not phrases:
            return {}
        sql = "SELECT rowid, -rank FROM words WHERE words MATCH ? ORDER BY rank LIMIT ?"
        any_phrase = " OR ".join(phrases)
        return dict(self._db.execute(sql, [any_phrase, _MOST_MATCHES]))

    def full_score(self, query: str) -> float:
        """Returns what a text of usual length would score if it had each of a query's terms once."""
        return sum(self._rarity(phrase) for phrase in _phrases(query))

    def on_subject(self, message: str) -> set[int]:
        """Finds the texts that share a name with a message, or two of its subjects, or its only subject.

        One shared word is often chance.
        """
        message = printable(message)
        subjects = terms.subjects(message)
        names = terms.names(message)
        shared: Counter[int] = Counter()
        for term in subjects:
            weight = _ON_SUBJECT if term in names else 1
            rows = self._db.execute("SELECT rowid FROM words WHERE words MATCH ?", [_phrase(term)])
            for (number,) in rows:
                shared[number] += weight
        enough = min(_ON_SUBJECT, len(subjects))
        return {number for number in shared if shared[number] >= enough}

    def _rarity(self, phrase: str) -> float:
        """Returns the inverse document frequency that BM25 gives a phrase, as if at least one text had it."""
        rows = self._db.execute("SELECT count(*) FROM words WHERE words MATCH ?", [phrase])
        having = max(1, rows.fetchone()[0])
        lacking = max(0, self.size - having)
        odds = (lacking + 0.5) / (having + 0.5)
        return max(_LEAST_RARITY, math.log(odds))


def _phrases(query: str) -> list[str]:
    return [_phrase(term) for term in terms.terms(printable(query))]


def _phrase(term: str) -> str:
    """Quotes a term for FTS5. A term has no punctuation, so nothing in it can end the quotes."""
    if terms.is_prefix(term):
        return f'"{term}"*'
    return f'"{term}"'
