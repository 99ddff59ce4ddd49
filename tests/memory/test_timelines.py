"""When a fact was true, and when we believed so."""

import random

import pytest

from tests.memory.scenes import DANIEL, PRIYA, brief, calling, chat, fact, on, read_file, search, tell, versions, write
from tierwise_core.memory.facts import Fact, Owner, Refused, Source, believed, day, moment, true_at
from tierwise_core.memory.ledger import Ledger
from tierwise_core.memory.screening import Forgotten

pytestmark = pytest.mark.store


def owner(proxy, true, believed_on):
    return [each.value for each in true_at(believed(versions(proxy), moment(believed_on)), moment(true))]


@pytest.mark.parametrize("met", ["in a file", "pasted", "pasted with its date", "in a dream"])
def test_an_account_changes_hands_and_the_old_note_turns_up_again(proxy, dreams, met):
    on(proxy, "2027-01-10")
    tell(proxy, PRIYA)
    on(proxy, "2027-03-05")
    write(march := chat(proxy), DANIEL)
    on(proxy, "2027-04-20")
    pasted = f"I found this note: {PRIYA['quote']}"
    if met == "in a file":
        read_file(chat(proxy), PRIYA["quote"], *calling("memory_write", PRIYA))
    elif met == "in a dream":
        chat(proxy).say(pasted)
        dreams.idle(facts=[PRIYA])
    else:
        tell(proxy, PRIYA | ({"since": "2027-01-11"} if "date" in met else {}), pasted)
    on(proxy, "2027-06-01")

    june, february = brief(proxy), search(proxy, "Who owns Acme?", as_of="2027-02-15")
    assert '"Acme renewal" owner: "Daniel" (since 2027-03-05)' in june and "Priya" not in june
    assert february.startswith('f1 "Acme renewal" owner: "Priya" (since 2027-01-10 until 2027-03-05)')
    assert "From today Daniel" not in february
    assert owner(proxy, "2027-06-01", believed_on="2027-03-04") == ["Priya"]
    assert owner(proxy, "2027-06-01", believed_on="2027-03-06") == ["Daniel"]
    first, closed = (each for each in versions(proxy) if each.id == "f1")
    [cause] = (each for each in versions(proxy) if closed.why == f"closed by {each.id}")
    assert (first.true_until, day(first.retired), day(closed.recorded)) == (None, "2027-03-05", "2027-03-05")
    assert (cause.quote, str(cause.source)) == (DANIEL["quote"], f"{march.exchanges[0].conversation} m1")


def test_a_fact_holds_only_between_its_dates(proxy):
    on(proxy, "2027-01-10")
    cover = fact("support desk", "cover", "Omar", "Omar covers the support desk for February.")
    assert "for when it begins" in tell(proxy, cover | {"since": "2027-02-01", "until": "2027-03-01"})
    assert brief(proxy) == ""
    on(proxy, "2027-02-10")
    running = chat(proxy)
    assert "until 2027-03-01" in str(running.say("Who is on?").messages)
    on(proxy, "2027-03-01")
    assert brief(proxy) == ""
    assert "f1 no longer holds" in str(running.say("And now?").messages[-1])


@pytest.mark.parametrize("seed", range(25))
def test_no_edit_changes_what_was_believed_and_the_latest_start_always_holds(seed):
    rng, ann = random.Random(seed), Owner("acme", "user", "ann")
    ledger, beliefs = Ledger([], 0, 0, Forgotten(b"key")), {}

    def picture(facts):
        return {(each.id, each.value, each.state, each.true_from, each.true_until) for each in facts}

    def propose():
        since, origin = rng.randrange(100), rng.choice(["user", "user", "tool", "operator"])
        until, value = rng.choice([None, None, since + rng.randrange(1, 30)]), rng.choice("ABCD")
        said = f"Note {ledger.now} names {value}."
        claim = Fact(ann, rng.choice(["Acme", "Globex"]), "owner", value, said, origin, Source(), since, until)
        return ledger.propose(claim, corrects=rng.choice([None, None, None, some()]))

    def some():
        return rng.choice([each.number for each in ledger.facts] or [1])

    edits = [
        *[propose] * 5,
        lambda: ledger.approve(some()),
        lambda: ledger.reject(some()),
        lambda: ledger.retire(some()),
        lambda: ledger.end(some(), rng.randrange(100)),
        lambda: ledger.undo(rng.randrange(ledger.serial + 1)),
    ]
    for now in range(1, 80):
        ledger = Ledger(ledger.versions.values(), ledger.serial, now, ledger.forgotten)
        try:
            rng.choice(edits)()
        except Refused:
            assert not ledger.changed
        beliefs[now] = picture(ledger.facts)
        for at in range(0, 130, 7):
            begun = [each for each in ledger.facts if each.state == "active" and each.true_from <= at]
            latest = {each.subject: each for each in sorted(begun, key=lambda each: (each.true_from, each.number))}
            expected = {each.id for each in latest.values() if each.expires is None or at < each.expires}
            assert {each.id for each in ledger.facts if each.is_true(at)} == expected

    assert len(ledger.facts) > 5
    assert {then: picture(believed(ledger.versions.values(), then)) for then in beliefs} == beliefs
