"""What lies around a request works for stored Responses and at each cloud, as it does at the vendors' own APIs."""

import json
from dataclasses import replace

import pytest

from tests.apis.stored_responses.scenes import TASK, Chaining, Referring
from tests.memory.scenes import PRIYA, Dreams, calling, forget, states, traces
from tests.support import tool
from tests.support.command_line import archive
from tests.support.habits import sending, with_status
from tierwise.memory import dreamer
from tierwise.simulator import Answer, flavours
from tierwise.simulator.reading import whole_text

BUDGET = 2000
STORED = {"chains": Chaining, "references": Referring}
CLAUDE = ["vertex", "invoke", "converse"]
WAYS = [*STORED, "gemini", "gemini-vertex", *CLAUDE]


@pytest.fixture(params=WAYS)
def way(request, provider):
    if request.param in CLAUDE:
        provider.flavour = flavours.ANTHROPIC
    return request.param


@pytest.fixture
def serve(start_proxy, provider):
    usual = {"budget": BUDGET, "upstream": provider.url, "single_user": True, "subscription_side_calls": True}
    return lambda **settings: start_proxy(**usual | settings)


def connect(proxy, way, **options):
    return STORED[way](proxy, **options) if way in STORED else proxy.agent(api=way, **options)


def test_a_conversation_is_inspected_exported_mirrored_and_erased(serve, way, tmp_path, monkeypatch):
    monkeypatch.setenv("TIERWISE_MIRROR_DIR", str(mirror := tmp_path / "mirror"))
    proxy = serve(mirror_dir=mirror, summaries=False)
    agent = connect(proxy, way, stream=True)
    agent.work(7, thinking=True)
    agent.add_results("ok")
    last = agent.send(Answer("Let me look.", calls=[tool("context_read", id="m3")]), Answer("It rounds early."))
    [conversation] = {exchange.conversation for exchange in agent.exchanges}
    assert len(last.attempts) == 2
    proxy.settle()

    page = proxy.http.get(f"{proxy.url}/_tierwise/conversations/{conversation}/requests/8").text
    assert "Tier 2, excerpts" in page and TASK in page
    proxy.restart()
    mirrored = "".join(path.read_text() for path in mirror.rglob("*.txt"))
    for copy in (mirrored, archive(proxy, "export"), archive(proxy, "export", "--format", "markdown")):
        assert all(text in copy for text in (agent.system, TASK, "# start of file 1", "rounds early"))
    archive(proxy, "verify")

    archive(proxy, "erase", conversation, "--yes")
    assert proxy.archive.sql("SELECT * FROM blobs") == []
    assert list(mirror.rglob("m*.txt")) == []
    assert TASK in whole_text(agent.say("Go on.").sent)


@pytest.mark.sqlite
def test_a_conversation_goes_on_from_a_backup(serve, way, tmp_path):
    proxy = serve(summaries=False)
    agent = connect(proxy, way)
    before = agent.work_until_rewritten()
    archive(proxy, "backup", tmp_path / "backup")
    proxy.restart(data_dir=tmp_path / "backup")

    [after] = agent.work()
    assert (after.conversation, after.action) == (before.conversation, "appended")


def test_a_dream_goes_the_way_of_its_conversation_and_the_next_one_is_briefed(serve, way, provider, monkeypatch):
    monkeypatch.setattr(dreamer, "TICK_SECONDS", 0.01)
    proxy = serve(memory=True)
    provider.improvise = dreams = Dreams(proxy)
    asked = connect(proxy, way).say(PRIYA["quote"])
    dreams.idle(facts=[PRIYA])

    assert {(side.path, side.refusal) for side in provider.side_calls} == {(asked.sent.path, None)}
    assert states(proxy) == {"Priya": "active"}
    agent = connect(proxy, way)
    assert "Priya" in whole_text(agent.say("Good morning.").sent)
    found = agent.say("Look it up.", Answer(calls=[tool("memory_search", query="Acme")]), Answer("Priya."))
    assert [sent.refusal for sent in found.attempts] == [None, None]


def test_a_forgotten_fact_leaves_the_disk_and_its_conversation_goes_on(serve, way):
    proxy = serve(memory=True, dream_tokens_per_day=0)
    agent = connect(proxy, way, stream=True)
    agent.say(f"Some news. {PRIYA['quote']}", *calling("memory_write", PRIYA, "Noted: Priya it is."))
    agent.work(2, tokens=50, thinking=True)
    proxy.restart()
    forget(proxy)
    assert traces(proxy) == []

    [later] = agent.work(tokens=50, thinking=True)
    assert "Some news." in whole_text(later.sent) and later.header("retry") is None


@pytest.mark.parametrize("way", [way for way in WAYS if way != "chains"], indirect=True)  # a chain only grows
def test_a_changing_tail_keeps_its_conversation(serve, way):
    agent = sending(connect(serve(summaries=False), way), with_status)
    exchanges = agent.work(9)
    assert len({exchange.conversation for exchange in exchanges[1:]}) == 1
    assert [exchange.header("retry") for exchange in exchanges] == [None] * 9
    assert "[tierwise:" in whole_text(exchanges[-1].sent)


@pytest.mark.parametrize(("refused", "step"), [('"context_search"', "tools"), ("[tierwise:", "original")])
def test_what_a_gateway_refuses_is_taken_back(serve, way, provider, refused, step):
    def rule(prompt):
        if refused in json.dumps(prompt.body):
            yield "Declined under rule 7."

    names = ("anthropic_rules", "responses_rules", "gemini_rules", "converse_rules")
    provider.flavour = replace(provider.flavour, **{name: (*getattr(provider.flavour, name), rule) for name in names})
    last = connect(serve(summaries=False), way, stream=True).work(8)[-1]
    assert step in last.header("fallback")
    assert TASK in whole_text(last.sent)


def test_shadow_mode_sends_the_clients_bytes_and_shows_the_savings(serve, way, provider):
    proxy = serve(shadow=True)
    agent = connect(proxy, way)
    exchanges = agent.work(9)
    assert all(exchange.sent.raw == exchange.raw for exchange in exchanges)
    assert provider.side_calls == []
    assert exchanges[-1].tokens("planned") < exchanges[-1].tokens("sent")

    proxy.restart(shadow=False)
    assert "[tierwise:" in whole_text(agent.work()[0].sent)
