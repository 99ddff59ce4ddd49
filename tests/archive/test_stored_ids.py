"""The ids of stored responses and items go through every kind of upkeep, in either store."""

import time

import pytest

from tests.apis.stored_responses.scenes import (
    BUDGET,
    LONG,
    RUN,
    TASK,
    Chaining,
    Referring,
    is_untouched,
    read,
    rewritten,
)
from tests.recall.scenes import SEARCH, go_on
from tierwise.simulator import Answer

DAY = 86_400


@pytest.fixture
def proxy(start_proxy, either_store, clock):
    clock.now = time.time() - 10 * DAY  # the commands go by the real clock
    return start_proxy(store=either_store, budget=BUDGET)


def both_clients(proxy):
    chaining = rewritten(Chaining(proxy, user="ann"))
    go_on(chaining, Answer(calls=[SEARCH, RUN]))
    return chaining, rewritten(Referring(proxy, user="bob"))


def assert_carry_on(agents, copy):
    for agent in agents:
        twin = agent.fork()
        twin.url = copy.url
        exchange = go_on(twin)
        assert exchange.action == "appended" and exchange.sent.raw == go_on(agent).sent.raw


def test_they_are_in_a_backup(proxy, archive, start_proxy, tmp_path):
    agents = both_clients(proxy)
    archive("backup", tmp_path / "copy")
    assert_carry_on(agents, start_proxy(store=None, data_dir=tmp_path / "copy", budget=BUDGET))


@pytest.mark.parametrize("either_store", ["sqlite"], indirect=True)
def test_they_are_moved(proxy, archive, start_proxy, postgres_url, tmp_path):
    agents = both_clients(proxy)
    archive("move", "--store", postgres_url)
    assert_carry_on(agents, start_proxy(store=postgres_url, data_dir=tmp_path / "moved", budget=BUDGET))


def test_pruning_leaves_only_a_detour_and_that_for_a_month(proxy, archive):
    chaining, _ = both_clients(proxy)
    archive("prune", "--older-than", "2d")
    assert proxy.archive.sql("SELECT conversation, node, previous FROM responses") == [(None, None, None)]
    assert proxy.archive.sql("SELECT key FROM items") == []
    assert "is sound" in archive("verify")
    assert TASK in read(go_on(chaining)) and is_untouched(go_on(chaining))

    proxy.archive.sql("UPDATE responses SET at = at - ?", 30 * DAY)
    archive("erase", proxy.agent().say("Hello.").conversation, "--yes")
    assert proxy.archive.sql("SELECT key FROM responses") == []


@pytest.mark.parametrize("client", [Chaining, Referring])
def test_a_fork_keeps_what_it_shares_with_an_erased_conversation(proxy, archive, client):
    agent = rewritten(client(proxy))
    fork = agent.fork()
    go_on(agent)
    before = fork.report("It has failed.")
    archive("erase", agent.exchanges[-1].conversation, "--yes")
    assert "is sound" in archive("verify")
    proxy.restart()
    after = go_on(fork)
    assert after.messages[: len(before.messages)] == before.messages and LONG not in read(after)


def test_verify_names_their_damage(proxy, archive):
    both_clients(proxy)
    assert "is sound" in archive("verify")
    for finding, sql, *values in [
        ("the way on from its response: it can't", "UPDATE responses SET detour = ? WHERE detour IS NOT NULL", b"?"),
        ("a response's id leads there", "UPDATE responses SET node = ?", b"nowhere"),
        ("an item's id leads to a message", "UPDATE items SET node = ?", b"nowhere"),
        ("gone: it is missing", "UPDATE items SET conversation = 'gone'"),
    ]:
        proxy.archive.sql(sql, *values)
        assert finding in archive("verify", status=1)
