"""A request whose cached share fell says why, as the metric does."""

import pytest

from tests.fallbacks.scenes import error
from tests.inspector.scenes import last_request, place, texts
from tests.recall.scenes import bury, go_on
from tests.support import prose, source_file, tool
from tierwise.simulator import Answer
from tierwise.simulator.flavours import ANTHROPIC

MISSES = "tierwise_cache_misses_total"
each_api = pytest.mark.parametrize("api", ["chat", "anthropic"])


@pytest.fixture
def api():
    return "chat"


@pytest.fixture
def warm(proxy, provider, api):
    """An agent whose last request came mostly from the cache, and which is far from a rewrite."""
    proxy.restart(budget=100_000)
    agent = proxy.agent(api=api)
    if api == "anthropic":
        provider.flavour = ANTHROPIC
        agent.fields |= {"cache_control": {"type": "ephemeral"}, "max_tokens": 1000}
    agent.work(3, tokens=2500)
    agent.work(2, tokens=50)
    return agent


def why(visit, agent):
    return " ".join(texts(visit(last_request(agent)), ".fall"))


def counted(proxy):
    return [sample.labels["cause"] for sample in proxy.samples() if sample.name == MISSES]


def test_a_request_that_lost_nothing_has_nothing_to_explain_or_to_store(proxy, warm, visit):
    assert why(visit, warm) == ""
    assert proxy.archive.sql("SELECT DISTINCT course, side_calls FROM requests") == [(None, None)]


def test_new_messages_are_no_miss(proxy, warm, visit):
    warm.work(tokens=2000)
    assert "new messages" in why(visit, warm) and counted(proxy) == []


@each_api
def test_expiry(proxy, warm, visit):
    proxy.clock.advance(hours=26.5)
    warm.work()
    assert "expired The conversation was idle for 26 h 30 min, and the provider's cache lasts" in why(visit, warm)
    assert counted(proxy) == ["expired"]
    assert "expired" in texts(visit(place(warm)), ".requests tbody tr")[0]


@each_api
def test_the_provider(proxy, provider, warm, visit):
    provider.cache.clear()
    warm.work()
    assert ": the provider" in why(visit, warm) and counted(proxy) == ["provider"]


@each_api
@pytest.mark.parametrize("where", ["system text", "tools"])
def test_a_change_of_the_preamble(proxy, warm, visit, where):
    if where == "tools":
        warm.tools = ("read", "zap", "run")
    else:
        warm.system = warm.system.replace("careful", "zappy")
    warm.work()
    page = visit(last_request(warm))
    assert texts(page, ".fall p b:not(.pin)") == [where]
    assert texts(page, ".fall ins")[0].startswith("zap")
    assert counted(proxy) == ["client_change"]


@pytest.mark.parametrize("api", ["anthropic"])
def test_the_provider_is_not_blamed_for_what_no_marker_covers(proxy, warm, visit):
    del warm.fields["cache_control"]
    warm.work()
    assert ": not known" in why(visit, warm) and counted(proxy) == ["unknown"]


def test_recall_rounds_hide_no_miss(provider, agent, visit):
    bury(agent).work(tokens=20)
    provider.cache.clear()
    go_on(agent, *[Answer(calls=[tool("context_read", id="m1")])] * 2, Answer("Noted."))
    assert why(visit, agent).startswith("Why 0% of its first round came from the cache")


def test_another_model(warm, visit):
    warm.fields["model"] = "gpt-4.1"
    warm.work()
    assert texts(visit(last_request(warm)), ".fall p b:not(.pin)") == ["model"]


@each_api
def test_a_changed_message_is_linked_with_its_first_difference(proxy, warm, visit, api):
    result = warm.history[4] if api == "chat" else warm.history[4]["content"][0]
    old = result["content"]
    result["content"] = old[:200] + "<b>zap</b>" + old[200:]
    warm.work()
    page = visit(last_request(warm))
    assert "client's change" in texts(page, ".fall h2")[0] and "provider" not in counted(proxy)
    assert texts(page, ".fall ins")[0].startswith("<b>zap</b>")
    assert "<b>zap</b>" in visit(page.find("a", string="m5")["href"]).get_text()


def test_a_sliding_window(proxy, visit):
    agent = proxy.agent(tools=())
    for turn in range(4):
        agent.say(prose(turn, 1200 if turn < 3 else 10), Answer(prose(f"answer {turn}", 30)))
    del agent.history[:2]
    agent.say("And now?")
    assert "It left out messages, from m1 on." in why(visit, agent)


def test_our_rewrite(proxy, agent, visit):
    agent.work_until_rewritten()
    assert "our rewrite" in why(visit, agent) and "Tierwise rewrote the history, since the" in why(visit, agent)
    assert counted(proxy) == []


def test_a_rewrite_on_command_explains_the_next_request(warm, visit):
    warm.finish()
    warm.say("/compact")
    warm.say("Go on.")
    assert "our rewrite" in why(visit, warm) and "rewrote the history at #7" in why(visit, warm)


@each_api
def test_the_provider_is_not_blamed_for_a_rewrite_that_it_never_answered(proxy, warm, visit):
    proxy.restart(budget=16_000)
    warm.add_results(source_file("long", 14_000))
    warm.history += [{"role": "assistant", "content": "Seen."}, {"role": "user", "content": "Go on."}]
    assert warm.send(error(529, "Overloaded"), status=529).action == "rewritten"
    warm.send()
    assert "our rewrite" in why(visit, warm) and "at #6" in why(visit, warm)
    assert "provider" not in counted(proxy)


def test_shadow_mode_blames_no_rewrite_and_counts_no_miss(proxy, provider, visit):
    proxy.restart(shadow=True)
    agent = proxy.agent()
    agent.work(6, tokens=2000)
    provider.cache.clear()
    agent.work(tokens=2000)
    assert ": the provider" in why(visit, agent) and "rewrote" not in why(visit, agent)
    assert counted(proxy) == []


def test_a_row_without_a_cause_says_so(proxy, provider, warm, visit):
    provider.cache.clear()
    warm.work()
    proxy.archive.sql("UPDATE requests SET course = NULL")
    assert why(visit, warm).endswith("not known No cause was recorded for this request.")
