"""Who sees a fact, what waits for sign-off, and what is never kept."""

import pytest

from tests.memory.scenes import DANIEL, PRIYA, brief, chat, fact, ledger, search, states, tell, versions
from tests.steering.scenes import seen
from tierwise_core.memory.facts import Fact, Owner, Refused, Source
from tierwise_core.memory.screening import Forgotten, screened

pytestmark = pytest.mark.store


@pytest.mark.parametrize("other", [{"user": "bob"}, {"key": "sk-other"}, {"project": "blog"}, {"user": None}])
def test_nothing_reaches_another_scope(proxy, other):
    tell(proxy, PRIYA, project="shop")
    who = {"project": "shop"} | other
    assert brief(proxy, **who) == "" and "Priya" not in search(proxy, "Acme renewal", **who)
    assert "Priya" not in seen(chat(proxy, tools=(), **who).say("Who owns the Acme renewal?"))
    assert "Not remembered" in tell(proxy, DANIEL | {"corrects": "f1"}, **who)
    assert "Priya" in brief(proxy, project="shop")


def test_with_no_user_named_nothing_is_kept_unless_there_is_only_one(proxy):
    assert "names no user" in tell(proxy, PRIYA, user=None)
    assert "Priya" not in search(proxy, "Acme", user=None)
    proxy.restart(single_user=True)
    tell(proxy, PRIYA, user=None)
    assert "Priya" in brief(proxy, user=None, key="sk-other")


@pytest.mark.parametrize("share", ["project", "tenant"])
def test_a_colleague_learns_of_a_handover_after_sign_off(proxy, share):
    tell(proxy, PRIYA, user="bob", project="shop")
    assert "waits for sign-off" in tell(proxy, DANIEL | {"share": share}, f"{DANIEL['quote']} Gossip.", project="shop")
    assert "Daniel" not in brief(proxy, user="bob", project="shop")
    with ledger(proxy) as editing:
        editing.approve(2)

    bobs = brief(proxy, user="bob", project="shop")
    assert "Daniel" in bobs and "Priya" not in bobs
    assert "Gossip" not in search(proxy, "Daniel Acme", user="bob", project="shop")
    assert ("Daniel" in brief(proxy, user="bob", project="blog")) == (share == "tenant")
    assert brief(proxy, project="shop", key="sk-other") == ""


def test_an_old_shared_note_is_no_news_to_a_colleague(proxy):
    for number, each in enumerate((PRIYA, DANIEL), 1):
        tell(proxy, each | {"share": "tenant"})
        with ledger(proxy) as editing:
            editing.approve(max(known.number for known in editing.facts))
        proxy.clock.advance(hours=number)
    assert "has been closed" in tell(proxy, PRIYA, user="bob")
    assert "Priya" not in brief(proxy, user="bob")


def test_a_setting_makes_every_fact_wait(proxy, dreams):
    proxy.restart(memory_sign_off=True)
    tell(proxy, PRIYA)
    chat(proxy).say(DANIEL["quote"])
    dreams.idle(facts=[DANIEL])
    assert states(proxy) == {"Priya": "pending", "Daniel": "pending"} and brief(proxy) == ""
    with ledger(proxy) as editing:
        editing.approve(1)
        editing.reject(2)
    assert "Already recorded (rejected)" in tell(proxy, DANIEL)
    assert "Priya" in brief(proxy)


def test_a_secret_is_neither_kept_nor_found(proxy):
    assert "looks like a secret" in tell(proxy, fact("staging", "login", "hunter2", "The staging password is hunter2."))
    assert versions(proxy) == [] and "hunter2" not in search(proxy, "staging password")


def screen(given):
    claim = Fact(Owner("acme", "tenant"), **given, origin="user", source=Source(), true_from=0)
    return screened(claim, Forgotten(b"key"))


@pytest.mark.parametrize(
    "given",
    [
        *(fact("staging", "login", start + "A1b2" * 9) for start in ("sk-", "ghp_", "xoxb-", "AIza", "Bearer ", "")),
        fact("staging", "address", "postgres://app:tulip@db/main"),
        fact("staging", "setting", "CLIENT_SECRET=tulip"),
        fact("user", "card", "4242 4242 4242 4242"),
        fact("user", "door code", "4821", "My PIN is 4821."),
        fact("wifi", "password", "tulip", "Use tulip for the wifi."),
        fact("wifi password", "value", "tulip", "Use tulip for the wifi."),
    ],
)
def test_secrets_are_refused(given):
    with pytest.raises(Refused, match="secret"):
        screen(given)


@pytest.mark.parametrize(
    "given",
    [
        fact("user", "password manager", "Bitwarden"),
        fact("API key", "location", "the vault", "The API key is stored in the vault."),
        fact("API key", "expiry", "2027-03-01", "The API key expires on 2027-03-01."),
        fact("bread", "trick", "patience", "The secret to good bread is patience."),
        fact("board", "secretary", "Omar"),
        fact("orders", "primary key", "pk_customer_order_line_id"),
        fact("release", "commit", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
        fact("tenant", "id", "123e4567-e89b-12d3-a456-426614174000"),
        fact("user", "phone", "+44 20 7946 0958"),
        fact("model", "token limit", "4096"),
    ],
)
def test_ordinary_facts_are_not_taken_for_secrets(given):
    assert screen(given).value == given["value"]
