"""Erasing people leaves their names in no table, and lifts no one else's bar on a forgotten fact."""

import pytest

from tests.memory.scenes import PRIYA, chat, fact, search, store, tell, write
from tests.support.command_line import run_command
from tierwise.archive.schema import TABLES
from tierwise.archive.tables.jobs import Jobs
from tierwise.memory import forgetting

pytestmark = pytest.mark.store

OFFICE = fact("Globex", "office", "Lisbon")


def forget(proxy, *numbers):
    with store(proxy) as opened:
        forgetting.forget(opened.database, numbers)


def erase(proxy, *arguments, **options):
    return run_command("archive", "erase", *arguments, "--data-dir", proxy.data_dir, **options).output


def tables_with(proxy, name):
    return [table for table in TABLES if name in repr(proxy.archive.sql(f"SELECT * FROM {table}"))]


@pytest.mark.parametrize("kind", ["user", "project"])
def test_what_they_had_forgotten_goes_with_them_and_stays_barred_for_others(proxy, kind):
    tell(proxy, PRIYA, **{kind: "zebulon"})
    tell(proxy, PRIYA, user="bob")
    forget(proxy, 1, 2)
    assert "forgotten on request" in tell(proxy, PRIYA, **{kind: "zebulon"})
    proxy.settle()
    erase(proxy, f"--{kind}", "zebulon", "--yes")

    assert tables_with(proxy, "zebulon") == []
    assert "forgotten on request" in tell(proxy, PRIYA, user="bob")
    assert tell(proxy, PRIYA, **{kind: "zebulon"}).startswith("Remembered")


def test_a_shared_fact_stays_forgotten_when_its_speaker_is_erased(proxy):
    tell(proxy, PRIYA)
    run_command("memory", "share", "f1", "--with", "tenant", "--data-dir", proxy.data_dir)
    forget(proxy, 1)
    erase(proxy, "--user", "ann", "--yes")

    assert proxy.archive.sql("SELECT end_user FROM forgotten") == [("",)]
    assert "forgotten on request" in tell(proxy, PRIYA, user="bob")


def test_erasing_a_tenant_leaves_no_row_with_its_name(proxy):
    tell(proxy, PRIYA)
    forget(proxy, 1)
    proxy.settle()
    [(tenant,)] = proxy.archive.sql("SELECT tenant FROM forgotten")
    with store(proxy) as opened:
        Jobs(opened.database).spend(tenant, "memory", 100, proxy.clock())
    erase(proxy, "--tenant", tenant, "--yes")

    assert tables_with(proxy, tenant) == []


def test_erasing_a_conversation_keeps_the_hashes_and_the_command_asks_before_they_go(proxy):
    write(agent := chat(proxy), PRIYA)
    forget(proxy, 1)
    erase(proxy, agent.exchanges[0].conversation, "--yes")
    asked = erase(proxy, "--user", "ann", typed="n\n", status=1)

    assert "hashes that bar forgotten facts for good?" in asked
    assert proxy.archive.sql("SELECT end_user FROM forgotten") == [("ann",)]
    assert "Erased" in erase(proxy, "--user", "ann", typed="y\n")
    assert proxy.archive.sql("SELECT end_user FROM forgotten") == []


def test_a_search_is_made_anew_although_as_many_hashes_have_gone_as_have_come(proxy):
    write(agent := chat(proxy), PRIYA)
    tell(proxy, OFFICE, user="bob")
    forget(proxy, 1)
    erase(proxy, agent.exchanges[0].conversation, "--yes")
    assert "Lisbon" in search(proxy, "Globex", user="bob")
    erase(proxy, "--user", "ann", "--yes")
    forget(proxy, 2)

    assert "user: [forgotten]" in search(proxy, "forgotten", user="bob")
