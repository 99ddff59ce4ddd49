"""`tierwise archive` verify, backup, move and prune, beside a proxy that is serving."""

import json
import random
import re
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.memory.scenes import PRIYA, brief, tell
from tests.recall.scenes import SEARCH, go_on
from tests.steering.scenes import BUDGET, Summariser, summaries_in, work_until_summarising
from tests.support import assert_append_only, eventually
from tests.support.archive import Archive
from tests.support.command_line import output_of
from tierwise.archive.tables import blobs
from tierwise.simulator import Answer

DAY = 86_400
SETTINGS = {"budget": BUDGET, "memory": True, "summaries": False, "dream_tokens_per_day": 0}
SEVENTH = "hash IN (SELECT message FROM nodes WHERE position = 7)"


@pytest.fixture
def proxy(start_proxy, either_store, clock):
    clock.now = time.time() - 100 * DAY  # the commands go by the real clock
    return start_proxy(store=either_store, **SETTINGS)


def fill(proxy):
    """A fact, and a conversation with a view and a hidden round that only its next request takes in."""
    tell(proxy, PRIYA)
    agent = proxy.agent()
    agent.work_until_rewritten()
    last = go_on(agent, Answer(calls=[SEARCH]), Answer("Found."))
    eventually(lambda: len(proxy.archive.history(last.conversation)) == len(agent.history))
    return agent


def carry_on(agent, proxy):
    agent.url, before = proxy.url, agent.exchanges[-1]
    after = agent.say("Thanks.")
    assert after.conversation == before.conversation
    assert_append_only([before, after])
    return after


def listed(archive):
    return {json.loads(line)["id"] for line in archive("list", "--json").splitlines()}


def test_verify_names_each_kind_of_damage(proxy, archive):
    fill(proxy)
    assert "is sound: 2 conversations" in archive("verify")
    other = blobs.packed(b'{"role":"user","content":"Something else."}')
    for finding, sql, *values in [
        ("m7: its text doesn't match its hash", f"UPDATE blobs SET data = ? WHERE {SEVENTH}", other),
        ("m7: a stored item is damaged", f"UPDATE blobs SET data = ? WHERE {SEVENTH}", other[:-1] + b"?"),
        ("m7: its text is missing", f"DELETE FROM blobs WHERE {SEVENTH}"),
        ("m6: the message before it is missing", "DELETE FROM nodes WHERE position = 5"),
        ("the view of request", "DELETE FROM blobs WHERE hash IN (SELECT view FROM requests)"),
        ("the preamble of request 1", "DELETE FROM blobs WHERE hash IN (SELECT preamble FROM requests)"),
        ("rounds: it can't be read", "UPDATE attachments SET data = ?", other),
        ("request 2: it can't be read", "UPDATE requests SET state = ? WHERE number = 2", b"{"),
        ("some of its requests are missing", "DELETE FROM requests WHERE number = 3"),
        ("fact f1: the message that it quotes", "DELETE FROM nodes WHERE id IN (SELECT node FROM facts)"),
        ("fact f1: memory's counter", "DELETE FROM meta WHERE name = 'facts'"),
    ]:
        proxy.archive.sql(sql, *values)
        assert finding in archive("verify", status=1)


def test_verify_accepts_what_forgetting_has_rewritten(proxy, archive, either_store):
    fill(proxy)
    output_of(
        "memory",
        "forget",
        "f1",
        "--yes",
        "--data-dir",
        proxy.data_dir,
        *(["--store", either_store] if either_store else []),
    )
    assert proxy.archive.copies_of("[forgotten]")
    assert "is sound" in archive("verify")


def test_a_backup_is_a_private_data_directory_that_carries_on(proxy, archive, start_proxy, tmp_path):
    agent, busy, copy = fill(proxy), proxy.agent(user="bob"), tmp_path / "backups" / "monday"
    with ThreadPoolExecutor() as threads:
        working = threads.submit(busy.work, 10)
        eventually(lambda: busy.exchanges)
        assert "Copied 3 conversations" in archive("backup", copy)
        working.result()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (copy, *copy.iterdir())] == [0o700, 0o600]
    saved = (copy / "archive.db").read_bytes()
    assert "exists" in archive("backup", copy, status=1)
    assert (copy / "archive.db").read_bytes() == saved

    assert "is sound" in output_of("archive", "verify", "--data-dir", copy)
    restored = start_proxy(store=None, data_dir=copy, **SETTINGS)
    assert carry_on(agent.fork(), restored).sent.raw == carry_on(agent, proxy).sent.raw
    assert "Priya" in brief(restored)


@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_after_a_move_conversations_carry_on_with_the_same_bytes(proxy, archive, start_proxy, postgres_url, tmp_path):
    agent = fill(proxy)
    exported = archive("export")
    assert "Copied 2 conversations" in archive("move", "--store", postgres_url)
    assert archive("export", "--store", postgres_url) == archive("export") == exported
    assert "already holds an archive" in archive("move", "--store", postgres_url, status=1)

    moved = start_proxy(store=postgres_url, data_dir=tmp_path / "replica", **SETTINGS)
    assert carry_on(agent.fork(), moved).sent.raw == carry_on(agent, proxy).sent.raw
    assert "Priya" in brief(moved)


@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_a_move_that_fails_leaves_the_target_empty(proxy, archive, postgres_url, tmp_path):
    fill(proxy)
    assert "--store" in archive("move", status=2)
    proxy.archive.sql("INSERT INTO tombstones VALUES (?, 0)", "no\0text")  # copied last, and refused by PostgreSQL
    assert "NUL" in archive("move", "--store", postgres_url, status=1)
    proxy.archive.sql(f"DELETE FROM blobs WHERE {SEVENTH}")
    assert "nothing was moved" in archive("move", "--store", postgres_url, status=1)
    assert Archive(tmp_path, postgres_url).sql("SELECT COUNT(*) FROM blobs") == [(0,)]


def test_pruning_by_age_spares_a_live_fork_and_the_facts(proxy, archive, clock):
    trunk = fill(proxy)
    fork = trunk.fork()
    trunk.say("Only the trunk says this.")
    clock.advance(hours=99.9 * 24)
    live = fork.say("The fork goes on.").conversation
    everything = listed(archive)

    assert "Would prune 0" in archive("prune", "--older-than", "101d", "--dry-run")
    assert "Would prune 2" in archive("prune", "--older-than", "30d", "--dry-run")
    assert listed(archive) == everything
    assert "Pruned 2" in archive("prune", "--older-than", "0h")
    assert listed(archive) == {live} and not proxy.archive.copies_of("Only the trunk")
    assert "is sound" in archive("verify")
    proxy.restart()
    carry_on(fork, proxy)
    assert "Priya" in brief(proxy)


def test_a_live_fork_keeps_the_summary_that_its_trunk_paid_for(proxy, archive, provider):
    proxy.restart(summaries=True)
    provider.improvise = Summariser(provider)
    trunk = proxy.agent()
    work_until_summarising(proxy, trunk)
    proxy.settle()
    fork = trunk.fork()
    trunk.work(tokens=10)
    proxy.restart(summaries=False)
    fork.report("Only the fork reads this.")
    proxy.archive.sql("UPDATE conversations SET updated = ? WHERE forked_from IS NOT NULL", time.time())

    assert "Pruned 1" in archive("prune", "--older-than", "30d")
    assert proxy.archive.sql("SELECT conversation FROM attachments") == [(fork.exchanges[-1].conversation,)]
    assert summaries_in(fork.work(20)[-1]) == [1]


def test_pruning_by_size_takes_the_oldest_and_gives_the_space_back(proxy, archive, clock):
    conversations = []
    for number in range(5):
        clock.advance(hours=20 * 24)
        noise = random.Random(number).randbytes(400_000).hex(" ", 40)
        agent = proxy.agent(model="gpt-4.1")
        conversations.append(agent.say(noise).conversation)

    output = archive("prune", "--max-size", "1.9MB")
    left = listed(archive)
    assert 1 < len(left) < 5 and left == set(conversations[-len(left) :])
    assert float(re.search(r"takes ([\d.]+) MB", output)[1]) <= 1.9
    assert proxy.metric("tierwise_archive_bytes") <= 1.9e6
    assert "still over" in archive("prune", "--max-size", "1KB", status=1)
    assert listed(archive) == {conversations[-1]}


@pytest.mark.parametrize("flags", [[], ["--older-than", "30"], ["--older-than=-1d"], ["--max-size", "big"]])
def test_pruning_needs_a_clear_limit(flags, tmp_path, start_proxy):
    output = output_of("archive", "prune", *flags, "--data-dir", start_proxy().data_dir, status=2)
    assert (flags[0].partition("=")[0] if flags else "give --older-than") in output
