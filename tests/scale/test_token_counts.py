"""Engines on one data directory share the counts of long messages, and never depend on them."""

import contextlib
import os
import pickle
import sqlite3
import threading

import diskcache
import pytest

from tests.support import prose
from tierwise import Engine, Request, Settings
from tierwise.archive.databases.in_memory import InMemory
from tierwise.common.catalog import token_counter
from tierwise.engine import reading, token_counts

LONG_TEXTS = [prose(seed, tokens=6000) for seed in range(3)]
MESSAGES = [
    {"role": "user", "content": LONG_TEXTS[0]},
    {"role": "assistant", "content": LONG_TEXTS[1]},
    {"role": "user", "content": LONG_TEXTS[2]},
    {"role": "user", "content": "Go on."},
]


class Counter:
    """The real tokenizer, which also notes each text and the thread that counted it."""

    def __init__(self):
        self.threads = {}

    def __call__(self, text):
        self.threads[text] = threading.current_thread()
        return token_counter()(text)

    def take_long_texts(self):
        texts = [text for text in LONG_TEXTS if text in self.threads]
        self.threads.clear()
        return texts


@pytest.fixture(autouse=True)
def counter(monkeypatch):
    counter = Counter()
    monkeypatch.setattr(reading, "token_counter", lambda: counter)
    return counter


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """On a busy machine, a healthy cache must not be taken for a stuck one."""
    monkeypatch.setattr(token_counts, "_TIMEOUT", 120)


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / "data")


def chat(messages):
    return Request("chat", {"model": "gpt-5.4", "messages": messages})


async def tokens_received(settings, messages=MESSAGES, database=None):
    """Starts an engine, gives it one request, and stops it."""
    async with Engine(settings, database=database) as engine:
        send = await engine.prepare(chat(messages))
    return send.progress.turn.history.tokens()


def cache_file(settings):
    return settings.data_dir / "token-counts" / "cache.db"


def connect(settings):
    return contextlib.closing(sqlite3.connect(cache_file(settings), isolation_level=None))


def column(settings, name):
    with connect(settings) as db:
        return [value for (value,) in db.execute(f"SELECT {name} FROM Cache")]


async def test_a_second_engine_counts_no_long_message_again(settings, counter):
    first = await tokens_received(settings)
    assert counter.take_long_texts() == LONG_TEXTS
    assert await tokens_received(settings) == first
    assert counter.take_long_texts() == []


async def test_only_long_messages_are_kept_and_only_as_integers(settings):
    await tokens_received(settings)
    assert [type(value) for value in column(settings, "value")] == [int] * len(LONG_TEXTS)


async def test_long_texts_are_never_counted_on_the_event_loop(settings, counter):
    system, question, answer = LONG_TEXTS
    opening = [{"role": "system", "content": system}, {"role": "user", "content": "Hello."}]
    async with Engine(settings) as engine:
        await engine.prepare(chat(opening))
        send = await engine.prepare(chat([*opening, {"role": "user", "content": question}]))
        await engine.answered(send, {"choices": [{"index": 0, "message": {"role": "assistant", "content": answer}}]})
    assert threading.current_thread() not in [counter.threads[text] for text in LONG_TEXTS]


@pytest.mark.sqlite
async def test_another_archive_knows_the_same_texts_by_other_keys(settings, tmp_path):
    other = Settings(data_dir=tmp_path / "other")
    await tokens_received(settings)
    await tokens_received(other)
    assert len({*column(settings, "key"), *column(other, "key")}) == 2 * len(LONG_TEXTS)


async def test_an_archive_in_memory_leaves_nothing_on_disk(settings):
    assert await tokens_received(settings, database=InMemory()) > 0
    assert not settings.data_dir.exists()


@pytest.mark.parametrize("value", [-5, 0, 10**12, 2.5, "12", b"12", None])
async def test_an_impossible_count_is_counted_again_and_replaced(settings, counter, value):
    expected = await tokens_received(settings)
    counts = column(settings, "value")
    counter.take_long_texts()
    with connect(settings) as db:
        db.execute("UPDATE Cache SET value = ?", [value])

    assert await tokens_received(settings) == expected
    assert counter.take_long_texts() == LONG_TEXTS
    assert column(settings, "value") == counts


async def test_a_planted_row_is_not_unpickled_and_the_file_that_it_names_stays(settings, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    bystander = tmp_path / "bystander"
    bystander.touch()
    expected = await tokens_received(settings)
    with connect(settings) as db:
        row = [diskcache.core.MODE_PICKLE, pickle.dumps(MakesFolder()), str(bystander)]
        db.execute("UPDATE Cache SET mode = ?, value = ?, filename = ?", row)

    assert await tokens_received(settings) == expected
    assert not (tmp_path / "unpickled").exists()
    assert bystander.exists()


async def test_a_damaged_cache_only_means_counting_again(settings, counter, caplog):
    expected = await tokens_received(settings)
    counter.take_long_texts()
    cache_file(settings).write_bytes(b"not a database " * 1000)

    assert await tokens_received(settings) == expected
    assert counter.take_long_texts() == LONG_TEXTS
    assert caplog.text.count("token-counts can't be used") == 1


async def test_a_locked_cache_only_means_counting_again(settings, counter, monkeypatch):
    expected = await tokens_received(settings)
    counter.take_long_texts()
    monkeypatch.setattr(token_counts, "_TIMEOUT", 0.01)
    with connect(settings) as db:
        db.execute("BEGIN IMMEDIATE")
        assert await tokens_received(settings) == expected
    assert counter.take_long_texts() == LONG_TEXTS


def test_a_full_cache_drops_its_oldest_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(token_counts, "_MOST_BYTES", 100_000)
    counts = token_counts.TokenCounts(tmp_path, b"secret")
    keys = [counts.key("chat", b"message %d" % number) for number in range(3000)]
    for first in range(0, len(keys), 10):
        counts.store(dict.fromkeys(keys[first : first + 10], 7))
    kept = counts.look_up(keys)
    counts.close()
    assert keys[-1] in kept
    assert keys[0] not in kept
    assert (tmp_path / "token-counts" / "cache.db").stat().st_size < 110_000
