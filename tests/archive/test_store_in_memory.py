"""`store = "memory"`: nothing on disk, a stated size, and no view whose originals are gone."""

import base64
import random

import pytest

from tests.apis.stored_responses.scenes import LONG, Chaining, read
from tests.memory.scenes import PRIYA, tell
from tests.recall.scenes import BUDGET, SECRET, bury, call, go_on
from tests.support import assert_append_only, eventually, prose
from tests.support.command_line import run_command
from tierwise.common.settings_sources import load
from tierwise.jobs import eviction
from tierwise.settings import SettingsError
from tierwise.simulator import Answer, Raw

pytestmark = pytest.mark.sqlite

SIZE = 1_000_000
BYTES = "tierwise_archive_bytes"
EVICTED = "tierwise_expired_total"


@pytest.fixture
def start(start_proxy, monkeypatch):
    monkeypatch.setattr(eviction, "TICK_SECONDS", 0.01)
    return lambda **settings: start_proxy(store="memory", store_megabytes=1, budget=BUDGET, summaries=False, **settings)


@pytest.fixture
def proxy(start):
    return start()


def picture(seed, size):
    """It takes room in the store, and few tokens."""
    data = base64.b64encode(random.Random(seed).randbytes(size)).decode()
    return [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]


def crowd(proxy, seeds):
    """Fills the store with conversations until it is crowded, and returns their ids."""
    ids = []
    for seed in seeds:
        if proxy.metric(BYTES) > 0.75 * SIZE:
            return ids
        ids.append(proxy.agent().say(picture(seed, 60_000)).conversation)
        proxy.clock.advance(seconds=1)
    raise AssertionError("it never became crowded")


def is_kept(proxy, conversation):
    return proxy.http.get(f"{proxy.url}/_tierwise/conversations/{conversation}").is_success


def test_it_serves_and_shows_all_with_nothing_on_disk(start, http, tmp_path):
    proxy = start(memory=True, dream_tokens_per_day=0, keep_days=1)
    tell(proxy, PRIYA)
    proxy.agent().say(prose("long enough for its count to be kept", 5000))
    agent = bury(proxy.agent())

    assert SECRET in call(agent, "context_read", id="m3")
    conversation = agent.exchanges[-1].conversation
    assert conversation in http.get(f"{proxy.url}/_tierwise/").text and is_kept(proxy, conversation)
    assert http.get(f"{proxy.url}/readyz").is_success
    proxy.stop()
    assert list(tmp_path.iterdir()) == []


def test_the_longest_idle_go_first_and_those_in_use_never(proxy, clock):
    early = proxy.agent()
    early.say("I came first.")
    others = crowd(proxy, range(20))
    assert proxy.metric(EVICTED) == 0
    last = early.say("And I am still here.")

    clock.advance(minutes=11)
    eventually(lambda: proxy.metric(EVICTED, cause="size"))

    assert not is_kept(proxy, others[0]) and is_kept(proxy, others[-1]) and is_kept(proxy, last.conversation)
    assert proxy.metric(BYTES) <= 0.75 * SIZE


@pytest.mark.parametrize("loss", ["eviction", "restart"])
def test_a_conversation_that_was_lost_begins_again_from_the_clients_originals(proxy, clock, loss):
    agent = bury(proxy.agent())
    lost = agent.exchanges[-1].conversation
    if loss == "restart":
        proxy.restart()
    else:
        clock.advance(minutes=11)
        for seed in range(20):
            if is_kept(proxy, lost):
                proxy.agent().say(picture(seed, 40_000))
        eventually(lambda: not is_kept(proxy, lost))
        clock.advance(minutes=11)
        eventually(lambda: proxy.metric(BYTES) <= 0.75 * SIZE)

    back = go_on(agent)

    assert back.action == "rewritten" and back.conversation != lost
    assert SECRET in call(agent, "context_read", id="m3")


def test_a_conversation_that_outgrows_it_keeps_its_view_and_costs_no_other_its_place(proxy, clock, caplog):
    other = proxy.agent().say("Hello.")
    agent = bury(proxy.agent())
    before = go_on(agent, Answer("Done."))
    agent.may_fail_open = True

    over = agent.say(picture(0, 2 * SIZE))
    later = agent.say("Go on.")

    assert over.action == later.action == "fail-open" and "is full; raise store_megabytes" in caplog.text
    assert_append_only([before, over, later])
    assert SECRET in call(agent, "context_read", id="m3")
    assert is_kept(proxy, other.conversation) and proxy.metric(BYTES) <= SIZE


def test_a_stored_chain_is_never_shortened_since_only_we_would_have_its_originals(proxy):
    agent = Chaining(proxy)
    agent.work(thinking=True)
    agent.report(LONG, then=Answer("Read."))
    agent.say("Go on.")
    last = agent.work(12)[-1]
    assert LONG in read(last) and last.header("unsaved") == "chain_in_memory"

    proxy.restart()

    assert LONG in read(go_on(agent))


@pytest.mark.parametrize("setting", [{"workers": 2}, {"mirror_dir": "mirror"}, {"archive_key_env": "THE_KEY"}])
def test_what_needs_a_disk_or_another_process_is_refused(setting):
    with pytest.raises(SettingsError, match=f'{next(iter(setting))}: .*store = "memory"'):
        load(store="memory", **setting)


def test_commands_say_why_there_is_nothing_to_read(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("TIERWISE_STORE", "memory")
    monkeypatch.setenv("TIERWISE_DATA_DIR", str(tmp_path / "data"))
    provider.improvise = lambda request: Raw(200, b'{"data": []}')

    for words in ("archive list", "archive encrypt", "stats", "memory list", "memory add Acme owner Ann"):
        assert "only inside the running proxy" in run_command(*words.split(), status=1).output
    assert "in memory, within 256 MB" in run_command("doctor", "--port=0", "--upstream", provider.url).output
    assert list(tmp_path.iterdir()) == []
