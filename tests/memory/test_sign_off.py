"""An edit that is approved ends as it would have if it had not had to wait."""

import random

import pytest
from msgspec import structs

from tests.commands.memory_scenes import Operator
from tests.memory.scenes import DANIEL, PRIYA, brief, chat, fact, on, states, tell, writing
from tierwise_core.memory.facts import Fact, Owner, Source, true_at
from tierwise_core.memory.ledger import Ledger
from tierwise_core.memory.operator_ledger import OperatorLedger, entered
from tierwise_core.memory.screening import Forgotten

pytestmark = pytest.mark.store

ANN = Owner("acme", "user", "ann")
ALL = Owner("acme", "tenant")
GLOBEX = fact("Globex renewal", "owner", "Omar", "I meant Globex: Omar owns the Globex renewal.")


def new_ledger(versions=(), serial=0):
    return OperatorLedger(Ledger(versions, serial, 1000, Forgotten(b"key")))


def claim(value, since, until=None, subject="Acme", owner=ANN):
    quote = f"On day {since}, {subject} went to {value} until {until}."
    return Fact(owner, subject, "owner", value, quote, "user", Source(), since, until)


def timelines(ledger):
    return [{(each.owner, each.subject, each.value) for each in ledger.facts if each.is_true(at)} for at in range(160)]


def values_at(ledger, at):
    return [each.value for each in true_at(ledger.facts, at)]


@pytest.mark.parametrize("seed", range(60))
def test_approving_every_edit_gives_what_making_them_at_once_does(seed):
    rng = random.Random(seed)
    direct, waiting = new_ledger(), new_ledger()
    twins = {}  # the number that each fact has among those that wait
    for since in range(10, 130, 10):
        until = rng.choice([None, None, since + 15])
        said = claim(rng.choice("ABC"), since, until, rng.choice(["Acme", "Globex"]), rng.choice([ANN, ANN, ALL]))
        corrects = rng.choice([None, rng.choice([None, *twins])])
        made = direct.propose(structs.replace(said, origin="operator"), corrects=corrects)
        held = waiting.propose(said, hold=True, corrects=twins.get(corrects))
        if held.outcome == "pending":
            before = timelines(waiting)
            waiting.approve(held.fact.number)
            waiting.undo(waiting.get(held.fact.number).edit)
            assert timelines(waiting) == before and waiting.get(held.fact.number).state == "pending"
            held = waiting.approve(held.fact.number)
        twins[made.fact.number] = held.fact.number
        assert timelines(waiting) == timelines(direct)


@pytest.mark.parametrize("seed", range(40))
def test_the_order_of_approvals_does_not_matter(seed):
    rng = random.Random(seed)
    direct, waiting = new_ledger(), new_ledger()
    for ledger in (direct, waiting):
        ledger.propose(claim("A", 0))
    for since in range(10, 90, 10):
        said = claim(rng.choice("ABC"), since)
        direct.propose(said)
        waiting.propose(said, hold=True)
    queue = [each.number for each in waiting.facts if each.state == "pending"]
    for number in rng.sample(queue, len(queue)):
        waiting.approve(number)
    assert timelines(waiting) == timelines(direct)


def test_a_correction_of_a_correction_that_still_waits_retires_the_first_value():
    ledger = new_ledger()
    first = ledger.propose(claim("A", 10)).fact
    second = ledger.propose(claim("B", 20, subject="Globex"), corrects=first.number).fact
    third = ledger.propose(claim("C", 30, subject="Globex"), hold=True, corrects=second.number).fact
    ledger.approve(third.number)
    assert [each.state for each in ledger.facts] == ["retired", "rejected", "active"]
    assert values_at(ledger, 15) == [] and values_at(ledger, 25) == ["C"]


@pytest.mark.parametrize("meanwhile", ["retired", "ended", "shared", "replaced", "deleted"])
def test_a_correction_is_approved_after_the_wrong_fact_has_changed(meanwhile):
    ledger = new_ledger()
    wrong = ledger.propose(entered(ANN, "Acme", "owner", "A", 10, None)).fact.number
    right = ledger.propose(claim("B", 20), corrects=wrong).fact.number
    if meanwhile == "retired":
        ledger.retire(wrong)
    elif meanwhile == "ended":
        ledger.end(wrong, 15)
    elif meanwhile == "shared":
        ledger.share(wrong, "tenant")
    elif meanwhile == "replaced":
        ledger.propose(entered(ANN, "Acme", "owner", "C", 30, None))
    else:
        ledger = new_ledger([ledger.get(right)], ledger.serial)
    ledger.approve(right)
    assert "A" not in [each.value for each in ledger.facts if each.state == "active"]
    assert values_at(ledger, 12) == ["B"]
    assert values_at(ledger, 40) == (["C"] if meanwhile == "replaced" else ["B"])


def test_an_end_does_not_bring_back_a_fact_that_was_retired_while_it_waited():
    ledger = new_ledger()
    ledger.propose(claim("A", 10))
    end = ledger.propose(claim("A", 20, until=50), hold=True).fact
    assert values_at(ledger, 60) == ["A"]
    ledger.retire(1)
    ledger.approve(end.number)
    assert not any(timelines(ledger))


def test_a_correction_counts_although_its_value_is_known():
    ledger = new_ledger()
    ledger.propose(claim("A", 10))
    ledger.propose(claim("B", 20))
    ledger.propose(claim("B", 30), corrects=1)
    assert values_at(ledger, 15) == values_at(ledger, 40) == ["B"]


@pytest.mark.parametrize(("wrong", "right"), [({}, {}), ({}, {"share": "tenant"}), ({"share": "project"}, {})])
def test_a_correction_across_subjects_and_audiences(proxy, operator, wrong, right):
    tell(proxy, PRIYA | wrong, project="shop")
    if wrong:
        operator("approve", "f1")
    assert "it corrects f1" in tell(proxy, GLOBEX | right | {"corrects": "f1"}, project="shop")
    [waiting] = operator.records("list", "--pending")

    edit = operator.records("approve", waiting["id"])[0]["edit"]
    assert states(proxy) == {"Priya": "retired", "Omar": "active"}
    operator("undo", edit)
    assert states(proxy) == {"Priya": "active", "Omar": "pending"}
    operator("reject", waiting["id"])
    assert states(proxy) == {"Priya": "active", "Omar": "rejected"}


@pytest.mark.sqlite
def test_a_correction_that_waits_keeps_its_target_in_another_archive(proxy, operator, tmp_path):
    proxy.restart(memory_sign_off=True)
    on(proxy, "2025-01-10")
    tell(proxy, PRIYA)
    operator("approve", "f1")
    on(proxy, "2025-03-05")
    tell(proxy, DANIEL | {"corrects": "f1"})
    operator("export", "-o", tmp_path / "memory.md")

    other = Operator(tmp_path / "other")
    other("add", "Globex", "office", "Lisbon", "--tenant", "acme", "--user", "bob", "--since", "2025-06-01")
    other("import", tmp_path / "memory.md", "--tenant", "acme")
    other("approve", other.records("list", "--pending")[0]["id"])
    states_there = {each["value"]: each["state"] for each in other.records("list", "--all")}
    assert states_there == {"Lisbon": "active", "Priya": "retired", "Daniel": "active"}
    assert other.values("as-of", "2025-02-01") == ["Daniel"]


def test_a_correction_that_waited_under_format_1_retires_the_fact_that_its_reason_names(proxy, operator):
    tell(proxy, PRIYA)
    tell(proxy, GLOBEX | {"corrects": "f1"})
    with writing(proxy) as db:
        db.execute("UPDATE facts SET corrects = NULL")
    operator("approve", "f2")
    assert states(proxy) == {"Priya": "retired", "Omar": "active"}


def test_an_end_that_a_dream_finds_waits_for_sign_off(proxy, dreams, operator):
    tell(proxy, PRIYA)
    dreams.idle()
    proxy.restart(memory_sign_off=True)
    chat(proxy).say(over := "Priya has left, and the Acme renewal has no owner.")
    dreams.idle(ended=[{"id": "f1", "quote": over}] * 2)
    assert "Priya" in brief(proxy)

    [waiting] = operator.records("list", "--pending")
    assert waiting["quote"] == over and "it ends f1" in waiting["why"]
    operator("approve", waiting["id"])
    assert brief(proxy) == "" and operator.values("list", "--pending") == []
