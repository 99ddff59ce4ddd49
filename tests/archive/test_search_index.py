"""The search's index: it spares reading, it never hides a message, and nothing of what is erased stays in it."""

import contextlib
import itertools
import math
import random

import pytest

from tests.inspector.scenes import remember
from tests.support import source_file
from tests.support.command_line import run_command
from tests.support.waiting import eventually
from tierwise.archive.browse import Archive
from tierwise.archive.databases.database import StoreError
from tierwise.archive.opening import open_database
from tierwise.archive.search import matching, search_index, searching, sieves
from tierwise.archive.tables import blobs
from tierwise.jobs import indexing
from tierwise.settings import Settings
from tierwise.simulator import Answer
from tierwise_core.memory.facts import Owner

pytestmark = pytest.mark.store

NAME = "Quetzalcoatlus"


@pytest.fixture
def archive(proxy, monkeypatch):
    monkeypatch.setattr(searching, "_INDEXING_SECONDS", math.inf)
    with contextlib.closing(open_database(Settings(**proxy.settings))) as database:
        yield Archive(database)


@pytest.fixture
def read(monkeypatch):
    """The messages that have been read, to search or to index them."""
    messages, readings = [], matching.readings
    monkeypatch.setattr(matching, "readings", lambda api, raw: messages.append(raw) or readings(api, raw))
    return messages


def found(archive, *words):
    return [(hit.conversation.id, hit.message.node.position) for hit in archive.search(words)]


def chat(proxy, opening, length=99):
    """A conversation whose messages all come with one request."""
    agent = proxy.agent()
    for number in range(length - 1):
        agent.history.append({"role": ("user", "assistant")[number % 2], "content": f"Line {number + 1}."})
    agent.history[0]["content"] = opening
    agent.id = agent.say("Go on.").conversation
    return agent


def has_trace(proxy, word):
    stored = proxy.archive.sql("SELECT bits FROM sieves")
    return any(sieves.Probe([word]).passes(blobs.unpacked(bits)) for (bits,) in stored)


def test_a_sieve_passes_every_piece_of_its_text():
    text = f"{source_file(0)} Straße ΟΔΟΣ 数据库密码 خواهم\N{NO-BREAK SPACE}🦓 \ud83e x\x1cy"
    bits = sieves.sieve([text])
    for start in range(len(text)):
        piece = text[start : start + random.randint(1, 12)]
        assert sieves.Probe([piece.upper()]).passes(bits), piece
    assert not sieves.Probe([NAME]).passes(bits)


def test_a_miss_reads_nothing_and_a_hit_only_its_run(proxy, archive, read):
    agent = chat(proxy, f"Is {NAME} a bird?")
    chat(proxy, "What is a bird?")
    assert found(archive, NAME) == [(agent.id, 1)]

    read.clear()
    assert found(archive, "Archaeopteryx") == read == []
    assert found(archive, "ZALCOAT", "a") == [(agent.id, 1)]
    assert len(set(read)) <= 32


def test_what_comes_after_the_index_is_found(proxy, archive):
    agent = chat(proxy, "What is a bird?")
    assert found(archive, NAME) == []
    agent.say("Name one that flew.", Answer(f"{NAME} flew."))
    assert found(archive, NAME) == [(agent.id, 102)]

    agent.history.pop()
    agent.send(Answer("Pteranodon flew."))
    assert found(archive, NAME) == found(archive, "Pteranodon") == [(agent.id, 102)]
    assert found(archive, "flew") == [(agent.id, 101), (agent.id, 102), (agent.id, 102)]
    assert len(proxy.archive.sql("SELECT key FROM sieves")) == 5


def test_a_fork_shares_sieves_and_outlives_their_erasing(proxy, archive, clock):
    agent = chat(proxy, "Is Pteranodon a bird?")
    fork = agent.fork()
    agent.say(f"And {NAME}?")
    agent.say("Thank you.")
    clock.advance(seconds=1)
    forked = fork.say("And a bat?").conversation
    assert found(archive, "pteranodon") == [(forked, 1), (agent.id, 1)]
    assert len(proxy.archive.sql("SELECT key FROM sieves")) == 5
    assert has_trace(proxy, NAME)

    run_command("archive", "erase", agent.id, "--yes", "--data-dir", proxy.data_dir)
    assert not has_trace(proxy, NAME)
    assert found(archive, "pteranodon") == [(forked, 1)]
    run_command("archive", "erase", forked, "--yes", "--data-dir", proxy.data_dir)
    assert proxy.archive.sql("SELECT key FROM sieves UNION SELECT sieve FROM sieved") == []


@pytest.mark.parametrize("is_meanwhile", [False, True], ids=["after indexing", "while indexing"])
def test_forgetting_leaves_no_trace(proxy, archive, is_meanwhile):
    conversation = chat(proxy, f"It is {NAME}.").id
    stored = archive.get(conversation)
    fact = remember(proxy, "pet", "name", NAME, conversation=conversation, owner=Owner(stored.tenant, "user", ""))
    runs = itertools.count(1)

    def forget():
        run_command("memory", "forget", fact.id, "--yes", "--data-dir", proxy.data_dir)

    def forget_after_the_first_run():
        if next(runs) == 2:
            forget()
        return True

    if is_meanwhile:
        search_index.sieved(archive, stored, may_make=forget_after_the_first_run)
    else:
        assert found(archive, NAME) and has_trace(proxy, NAME)
        forget()

    assert not has_trace(proxy, NAME)
    assert found(archive, NAME) == []
    assert found(archive, "[forgotten]") == [(conversation, 1)]


def test_a_search_with_no_time_to_index_reads_what_the_index_lacks(proxy, archive, monkeypatch):
    monkeypatch.setattr(searching, "_INDEXING_SECONDS", 0)
    agent = chat(proxy, "What is a bird?")
    search_index.sieved(archive, archive.get(agent.id), may_make=iter([True, False, True, False]).__next__)

    assert found(archive, "Line", "40.") == [(agent.id, 40)]
    assert len(proxy.archive.sql("SELECT key FROM sieves")) == 2


def test_a_damaged_sieve_is_made_again(proxy, archive):
    agent = chat(proxy, f"Is {NAME} a bird?")
    found(archive, NAME)
    proxy.archive.sql("UPDATE sieves SET bits = ?", b"rubbish")
    assert found(archive, NAME) == [(agent.id, 1)]
    assert has_trace(proxy, NAME)


def test_an_archive_that_takes_no_writes_is_still_searched(proxy, archive, monkeypatch):
    def refuse(**_):
        raise StoreError("the disk is full")

    agent = chat(proxy, f"Is {NAME} a bird?")
    monkeypatch.setattr(archive.database, "write", refuse)
    assert found(archive, NAME) == [(agent.id, 1)]


@pytest.mark.sqlite
def test_a_backup_has_the_index_and_is_sound(proxy, archive, tmp_path, read):
    chat(proxy, "What is a bird?")
    found(archive, NAME)
    run_command("archive", "backup", tmp_path / "copy", "--data-dir", proxy.data_dir)
    run_command("archive", "verify", "--data-dir", tmp_path / "copy")

    read.clear()
    with contextlib.closing(open_database(Settings(data_dir=tmp_path / "copy"))) as database:
        assert found(Archive(database), NAME) == read == []


@pytest.mark.parametrize(
    "store",
    [
        pytest.param({}, id="usual"),
        pytest.param({"archive_key_env": "THE_KEY"}, id="encrypted", marks=pytest.mark.sqlite),
        pytest.param({"store": "memory"}, id="in memory", marks=pytest.mark.sqlite),
    ],
)
def test_a_server_indexes_what_has_come_to_rest(start_proxy, clock, monkeypatch, http, read, store):
    monkeypatch.setenv("THE_KEY", "sesame")
    monkeypatch.setattr(indexing, "TICK_SECONDS", 0.02)
    monkeypatch.setattr(searching, "_INDEXING_SECONDS", 0)
    indexed, index = [], indexing.Indexing._index
    monkeypatch.setattr(indexing.Indexing, "_index", lambda self, which: index(self, which) or indexed.append(which))
    proxy = start_proxy(**store)
    resting = chat(proxy, f"Is {NAME} a bird?").id
    clock.advance(minutes=2)
    chat(proxy, "What is a bird?")

    eventually(lambda: indexed)
    assert set(indexed) == {resting}
    read.clear()
    assert resting in http.get(f"{proxy.url}/_tierwise/search", params={"q": NAME}).text
    assert len(read) <= 100 + 2 * 32  # all of the one that is in use, and one run of the other
