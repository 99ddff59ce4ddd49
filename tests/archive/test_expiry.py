"""`keep_days`: what has been idle for that long goes by itself, and all that is still needed stays."""

import logging
import threading

import pytest

from tests.apis.stored_responses.scenes import LONG, Chaining, read, rewritten
from tests.memory.scenes import PRIYA, tell
from tests.recall.scenes import BUDGET, SECRET, bury, call
from tests.support import TIMEOUT, assert_append_only, eventually
from tierwise.archive.store import Store
from tierwise.archive.tables.jobs import Jobs
from tierwise.archive.upkeep.verify import faults
from tierwise.common.settings_sources import load
from tierwise.jobs import expiry
from tierwise.settings import SettingsError

EXPIRED = "tierwise_expired_total"


@pytest.fixture
def start(start_proxy, either_store):
    return lambda **settings: start_proxy(store=either_store, keep_days=7, summaries=False, **settings)


def sweep(proxy):
    """Each start begins with one."""
    proxy.restart()
    proxy.http.get(f"{proxy.url}/healthz")
    proxy.settle()


def kept(proxy):
    return {name for (name,) in proxy.archive.sql("SELECT id FROM conversations")}


def assert_sound(proxy):
    database = proxy.app.engine.parts.database
    with database.snapshot() as db:
        assert list(faults(database, db)) == []


def test_idle_time_counts_and_not_age(start, clock, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "tierwise")
    monkeypatch.setattr(expiry, "TICK_SECONDS", 0.02)
    proxy = start()
    live = proxy.agent()
    first = live.say("I will be back.")
    proxy.agent().say("This is all from me.")
    clock.advance(hours=6 * 24)
    live.say("Here I am.")

    clock.advance(hours=2 * 24)
    eventually(lambda: "idle for over 7 days, 1 erased" in caplog.text)

    assert kept(proxy) == {first.conversation}
    assert proxy.archive.copies_of("This is all from me.") == 0
    assert proxy.metric(EXPIRED, cause="age") == 1


def test_a_fork_keeps_its_view_and_originals(start, clock):
    proxy = start(budget=BUDGET)
    parent = bury(proxy.agent())
    fork = parent.fork()
    old = parent.report("Left.")
    clock.advance(hours=6 * 24)
    live = fork.report("Right.")
    clock.advance(hours=2 * 24)

    sweep(proxy)

    assert kept(proxy) == {live.conversation} != {old.conversation}
    assert SECRET in call(fork, "context_read", id="m3")
    assert proxy.archive.copies_of(SECRET)
    assert_sound(proxy)


def test_a_stored_chain_keeps_its_start(start, clock):
    proxy = start(budget=2000)
    agent = rewritten(Chaining(proxy))
    clock.advance(hours=6 * 24)
    agent.report("Still running.")
    clock.advance(hours=2 * 24)

    sweep(proxy)

    after = agent.say("Go on.")
    assert after.header("unsaved") is None and LONG not in read(after)
    assert proxy.archive.copies_of(LONG)


def test_a_request_whose_conversation_expires_under_it_is_stored_whole(start, clock, monkeypatch):
    proxy = start(budget=BUDGET)
    agent = bury(proxy.agent())
    proxy.settle()
    clock.advance(hours=8 * 24)
    commit = Store.commit

    def after_a_sweep(*arguments, **named):
        proxy.app.engine.parts.expiry._sweep()
        return commit(*arguments, **named)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "commit", after_a_sweep)
        back = agent.report("Back again.")

    assert proxy.metric(EXPIRED) == 1 and kept(proxy) == {back.conversation}
    assert proxy.archive.copies_of(SECRET)
    assert_append_only([back, agent.say("Go on.")])
    assert_sound(proxy)


def test_a_conversation_that_comes_back_during_a_sweep_is_spared(start, clock, monkeypatch):
    proxy = start()
    agent = proxy.agent()
    first = agent.say("Hello.")
    clock.advance(hours=8 * 24)
    listed, resumed = threading.Event(), threading.Event()
    erase = expiry.erase

    def late(*arguments, **named):
        listed.set()
        resumed.wait(TIMEOUT)
        return erase(*arguments, **named)

    monkeypatch.setattr(expiry, "erase", late)
    proxy.restart()
    assert listed.wait(TIMEOUT)
    agent.say("Back again.")
    resumed.set()
    proxy.settle()

    assert kept(proxy) == {first.conversation}


def test_facts_stay_and_the_mirror_and_old_spending_go(start, clock, tmp_path):
    proxy = start(memory=True, dream_tokens_per_day=0, mirror_dir=tmp_path / "mirror")
    tell(proxy, PRIYA)
    Jobs(proxy.app.engine.parts.database).spend("acme", "summary", 100, clock.now)
    eventually(lambda: list(tmp_path.glob("mirror/*/*/*/about.txt")))
    clock.advance(hours=8 * 24)

    sweep(proxy)

    assert kept(proxy) == set() and proxy.archive.sql("SELECT value FROM facts") == [("Priya",)]
    assert list(tmp_path.glob("mirror/*")) == []
    assert proxy.archive.sql("SELECT * FROM spending") == []
    assert_sound(proxy)


def test_a_sweep_that_another_replica_has_claimed_is_left_to_it(start, clock):
    proxy = start()
    proxy.agent().say("Hello.")
    proxy.settle()
    clock.advance(hours=8 * 24)
    assert Jobs(proxy.app.engine.parts.database).claim("expiry", clock.now, seconds=900)

    sweep(proxy)
    assert kept(proxy)
    clock.advance(minutes=16)  # its holder was killed
    sweep(proxy)
    assert not kept(proxy)


def test_a_stop_does_not_wait_for_the_whole_sweep(start, clock, monkeypatch):
    proxy = start()
    proxy.agent().say("Hello.")
    clock.advance(hours=8 * 24)
    monkeypatch.setattr(expiry, "_PAUSE_SECONDS", 10 * TIMEOUT)
    proxy.restart()
    eventually(lambda: proxy.app.engine.parts.background._running and proxy.archive.sql("SELECT * FROM claims"))

    proxy.stop()

    assert kept(proxy)


@pytest.mark.parametrize("days", ["0", "-1", "0.5", "nan", "inf", "a week"])
def test_a_bad_number_of_days_is_refused(days):
    with pytest.raises(SettingsError, match="keep_days: should be"):
        load(keep_days=days)
