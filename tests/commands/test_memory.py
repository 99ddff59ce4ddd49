"""Reading and editing memory from the command line."""

import json
import time

import pytest

from tests.commands.memory_scenes import ANN, Operator
from tierwise.simulator import Answer

pytestmark = pytest.mark.store


@pytest.fixture
def memory(tmp_path):
    return Operator(tmp_path / "data")


def test_a_handover_closes_the_old_value_and_keeps_it_as_history(memory):
    memory.hand_over()
    assert memory.values() == ["Marco"]
    assert memory.values("list", "--all") == ["Priya", "Marco"]
    assert memory.values("as-of", "2024-02-01") == ["Priya"]
    assert memory.values("as-of", "2024-03-01") == ["Marco"]
    assert memory("history", "f1") == memory("history", "the", "acme", "renewal")
    assert "closed by f2" in memory("history", "f1")
    assert "there is 'Acme renewal'" in memory("history", "acme", status=1)


def test_what_was_believed_differs_from_what_was_true(memory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: 1_705_000_000.0)  # January 2024
        memory("add", "Acme renewal", "owner", "Pria", *ANN)
    memory("correct", "f1", "Priya")
    assert memory.values("as-of", "2024-02-01") == ["Priya"]
    assert memory.values("as-of", "2024-02-01", "--believed", "2024-02-01") == ["Pria"]
    assert memory.values("as-of", "2024-02-01", "--believed", "2023-12-01") == []


@pytest.mark.parametrize(
    ("change", "current"),
    [
        (["MARCO"], ["MARCO"]),
        (["--retire"], ["Priya"]),
        (["--until", "2024-05-01"], []),
        (["--since", "2999-01-01"], ["Priya"]),
    ],
)
def test_a_correction_is_one_edit_that_can_be_undone(memory, change, current):
    memory.hand_over()
    [edit] = {fact["edit"] for fact in memory.records("correct", "f2", *change)}
    assert memory.values() == current
    memory("undo", edit)
    assert memory.values() == ["Marco"]


def test_a_flag_is_needed_only_where_there_is_a_choice(memory):
    assert "--tenant" in memory("add", "Office", "city", "Oslo", status=1)
    memory.hand_over()
    memory("add", "user", "editor", "vim", "--user", "bob")
    assert "--user: ann, bob" in memory("add", "Office", "city", "Oslo", status=1)
    assert "choose from ann, bob" in memory("list", "--user", "anne", status=1)
    assert "not within these filters" in memory("correct", "f2", "Eve", "--user", "bob", status=1)
    memory("add", "Office", "city", "Oslo", "--share", "tenant")
    memory("add", "Office", "city", "Rome", "--share", "tenant", "--tenant", "other")
    assert memory.values("list", "--user", "bob") == ["Oslo", "vim"]
    memory("share", "f2", "--with", "tenant")
    assert memory.values("list", "--user", "bob") == ["Marco", "Oslo", "vim"]


def test_forgetting_asks_first(memory):
    memory.hand_over()
    assert "Marco" in memory("forget", "f2", typed="n\n", status=1)
    assert memory.values() == ["Marco"]
    memory("forget", "f2", typed="y\n")
    assert memory.values("list", "--all") == ["Priya"]


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["approve", "f2"], 1, "f2 is active, not pending"),
        (["reject", "2"], 1, "they look like f12"),
        (["undo", "e99"], 1, "no edit e99"),
        (["correct", "f2"], 2, "--retire"),
        (["as-of", "01/02/2024"], 2, "write it as 2026-03-01"),
        (["add", "db", "password", "hunter2"], 1, "secret"),
        (["share", "f2", "--with", "project"], 1, "no project"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(memory, arguments, status, complaint):
    memory.hand_over()
    before = memory("export")
    assert complaint in memory(*arguments, status=status)
    assert memory("export") == before


def test_names_cannot_steer_the_terminal(memory):
    shown = memory("add", "Office", "city", "Oslo", "--tenant", "acme", "--user", "\x1b[2Jann\nf9")
    shown += memory("list") + memory("history", "f1") + memory("export") + memory("list", "--user", "x", status=1)
    assert "\x1b" not in shown
    assert "ann\nf9" not in shown


def test_a_running_server_briefs_the_next_conversation(memory, start_proxy):
    proxy = start_proxy(memory=True, single_user=True)
    proxy.agent().say("The Acme renewal is due in May.", Answer("Noted."))
    memory("add", "Acme renewal", "owner", "Priya", "--since", "2024-01-10")
    assert "Priya" in json.dumps(proxy.agent().say("Hello.", Answer("Hi.")).sent.body)
    hits = memory.records("search", "renewal")
    assert (hits[0]["type"], hits[0]["value"]) == ("fact", "Priya")
    assert (hits[1]["message"], hits[1]["text"]) == ("m1", "user: The Acme renewal is due in May.")
    assert "Nothing" in memory("search", "renewal", "--as-of", "2023-01-01", status=1)
