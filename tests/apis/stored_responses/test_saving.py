"""A client that leaves its history with the provider saves as any other does."""

import copy
import json
from itertools import pairwise

import pytest

from tests.apis.stored_responses.scenes import (
    BUDGET,
    LONG,
    RUN,
    TASK,
    Chaining,
    Referring,
    is_untouched,
    last_round,
    read,
    responses_in,
    rewritten,
)
from tests.recall.scenes import SEARCH, go_on
from tests.released.scenes import FIRST, Released
from tests.support import prose, tool
from tierwise import Engine, Request, Settings
from tierwise.archive.tables import blobs
from tierwise.simulator import Answer, Raw, flavours
from tierwise_core.memory.scrubbing import GONE

each_client = pytest.mark.parametrize("client", [Chaining, Referring])


@each_client
@pytest.mark.parametrize("stream", [False, True])
def test_a_long_task_stays_in_budget_and_only_appends_across_workers_and_restarts(proxy, start_proxy, client, stream):
    workers = [proxy, start_proxy(budget=BUDGET)]
    agent = client(proxy, stream=stream)
    for step in range(14):
        agent.url = workers[step % 3 == 2].url
        agent.work(tokens=200, thinking=True)
        if step == 10:
            proxy.restart()

    exchanges = agent.exchanges
    assert is_untouched(exchanges[1]) and "rewritten" in {each.action for each in exchanges}
    assert all(len(each.attempts) == 1 and TASK in read(each) for each in exchanges)
    assert exchanges[-1].tokens("sent") < exchanges[-1].tokens("received")
    for earlier, later in pairwise(exchanges):
        before = earlier.sent.expanded["input"]
        assert later.action == "rewritten" or later.sent.expanded["input"][: len(before)] == before
    for exchange in exchanges:
        assert {each["previous_response_id"] for each in responses_in(exchange)} == {
            exchange.body["previous_response_id"]
        }
    [conversation] = {each.conversation for each in exchanges}
    assert proxy.archive.sql("SELECT length FROM conversations WHERE id = ?", conversation) == [(28,)]


@each_client
def test_a_request_reads_only_what_is_new_from_the_archive(proxy, client, monkeypatch):
    agent = client(proxy)
    agent.work(8, tokens=20)
    reads = []
    unpacked = blobs.unpacked
    monkeypatch.setattr(blobs, "unpacked", lambda data: reads.append(data) or unpacked(data))
    agent.work(tokens=20)
    assert len(reads) == 2


@each_client
def test_equal_answers_keep_their_own_ids_and_reasoning(proxy, provider, client):
    client(proxy).say("Is it raining?", Answer("Yes.", thinking="It pours.", withholds_thinking=True))
    agent = rewritten(client(proxy))
    go_on(agent, Answer("Yes.", thinking="The tax is rounded twice.", withholds_thinking=True))
    agent.say("Really?", Answer("Yes.", thinking="I have checked.", withholds_thinking=True))
    given = [item["id"] for item in agent.history[-5:] if "id" in item]
    proxy.restart()
    exchange = agent.say("Good.")
    assert len(exchange.attempts) == 1
    assert [item["id"] for item in exchange.messages[-6:] if "id" in item] == given


@each_client
def test_reasoning_that_only_the_provider_has_is_counted(proxy, client):
    agent = client(proxy)
    first = agent.say("Think.", Answer("Done.", thinking=prose("deep", 300), withholds_thinking=True))
    reasoning = first.response.json()["usage"]["output_tokens_details"]["reasoning_tokens"]
    assert agent.say("Go on.").tokens("received") > reasoning > first.tokens("received")


def test_reasoning_that_has_expired_at_the_provider_is_dropped(agent, provider):
    go_on(rewritten(agent), Answer(calls=[RUN], thinking="Hm.", withholds_thinking=True))
    provider.stored.forget()
    exchange = go_on(agent)
    assert exchange.header("retry") == "thinking" and TASK in read(exchange)


def test_system_text_in_the_input_is_carried_along_and_instructions_are_not(agent):
    agent.history = [{"role": "developer", "content": "Answer in Welsh."}]
    rewritten(agent)
    agent.system = "Be brief."
    go_on(agent)
    agent.history.append({"role": "developer", "content": "Use tabs."})
    exchange = go_on(agent)
    assert exchange.messages[0]["content"] == "Answer in Welsh." and exchange.messages[-2]["content"] == "Use tabs."
    assert "careful engineer" not in read(exchange)


def test_an_older_id_is_a_fork(agent):
    fork = rewritten(agent).fork()
    go_on(agent)
    agent.say("Rename the queue to heron.")
    exchange = fork.report("It has failed.")
    assert TASK in read(exchange) and "heron" not in read(exchange) and LONG not in read(exchange)
    assert exchange.conversation != agent.exchanges[-1].conversation
    assert "heron" in read(agent.say("Go on."))


@each_client
def test_an_id_is_unknown_to_another_tenant(proxy, client):
    agent = rewritten(client(proxy))
    agent.key = "sk-another"
    exchange = go_on(agent, status=400 if client is Chaining else 404)
    assert "Read." not in "".join(attempt.raw.decode() for attempt in exchange.attempts)


@each_client
def test_nothing_is_copied_to_another_end_user(proxy, client):
    agent = client(proxy, user="ann")
    agent.say("Hello.", Answer("Ann's pin is 4711."))
    agent.fields["user"] = "bob"
    assert is_untouched(agent.say("Go on."))
    assert proxy.archive.copies_of("4711") == 1


@pytest.mark.parametrize("stream", [False, True])
def test_the_clients_id_leads_past_a_hidden_round_after_a_restart(proxy, stream):
    agent = rewritten(Chaining(proxy, stream=stream))
    searched = go_on(agent, Answer("Let me look.", calls=[SEARCH]), Answer("So."))
    assert (agent.previous == last_round(searched)["id"]) != stream
    proxy.restart()
    exchange = agent.say("Thanks.")
    before = searched.messages
    assert exchange.messages[: len(before)] == before and "So." in read(exchange)


def test_our_result_joins_the_apps_after_a_restart(proxy, agent):
    ours, theirs = last_round(go_on(rewritten(agent), Answer(calls=[SEARCH, tool("run")])))["output"]
    proxy.restart()
    assert [item["call_id"] for item in go_on(agent).messages[-2:]] == [ours["call_id"], theirs["call_id"]]


@each_client
def test_a_command_is_answered_and_the_model_never_sees_it(proxy, client):
    agent = client(proxy)
    agent.work(2, tokens=50)
    agent.finish()
    assert agent.say("/context").action == "command"
    exchange = agent.say("Go on.")
    assert TASK in read(exchange) and "/context" not in read(exchange) and len(exchange.attempts) == 1


def test_references_resolve_alike_whatever_came_before(proxy, start_proxy):
    agent = rewritten(Referring(proxy))
    go_on(agent, Answer("Two at once.", thinking="Hm.", calls=[RUN, RUN]))
    go_on(agent)
    agent.history = agent.history[:-4]  # the client cuts into an answer
    agent.open_calls = [agent.history[-1]["call_id"]]
    twin = agent.fork()
    twin.url = start_proxy(budget=BUDGET).url
    assert go_on(agent).sent.raw == go_on(twin).sent.raw


def test_a_reference_needs_no_type(proxy):
    agent = Referring(proxy)
    agent.reference = lambda item: {"id": item["id"]}
    assert TASK in read(go_on(rewritten(agent)))


async def test_the_library_rebuilds_a_chain_too(tmp_path, provider, http):
    async with Engine(Settings(data_dir=tmp_path, budget=BUDGET)) as engine:
        provider.improvise = lambda request: Answer(prose(len(provider.side_calls), 600))
        previous = None
        for text in (TASK, *["Go on."] * 7):
            body = {"model": "gpt-5.4", "input": text, "previous_response_id": previous}
            send = await engine.prepare(Request("responses", body))
            reply = await engine.answered(send, http.post(f"{provider.url}/v1/responses", content=send.body).content)
            assert reply.body["previous_response_id"] == previous
            previous = reply.body["id"]
    assert json.loads(send.body)["input"][0]["content"] == TASK
    assert send.decision.tokens_planned < send.decision.tokens_received


@each_client
def test_an_archive_of_format_1_takes_stored_ids(start_proxy, tmp_path, store_url, client):
    released = Released(FIRST, tmp_path, store_url)
    agent = rewritten(client(start_proxy(budget=BUDGET)))
    assert TASK in read(go_on(agent))
    assert "is sound" in released.run("archive", "verify").output


def test_cache_breakpoints_do_not_pile_up_along_a_chain(proxy, provider):
    provider.flavour = flavours.OPENAI_BREAKPOINTS
    agent = rewritten(Chaining(proxy, model="gpt-5.6"))
    go_on(agent)
    marked = [{"type": "input_text", "text": "Go on.", "prompt_cache_breakpoint": {"mode": "explicit"}}]
    counts = [agent.say(marked).sent.raw.count(b"prompt_cache_breakpoint") for _ in range(5)]
    assert max(counts) <= 4


def test_a_count_of_tokens_is_of_the_chains_view(agent):
    go_on(rewritten(agent))
    agent.history.append({"role": "user", "content": "Go on."})
    agent.wire = copy.copy(agent.wire)
    agent.wire.path += "/input_tokens"
    counted = agent.post(json.dumps(agent.body()).encode(), Raw(200, b'{"input_tokens": 7}')).sent.raw.decode()
    assert TASK in counted and "previous_response_id" not in counted and "[tierwise" in counted


def test_a_chain_goes_on_without_what_memory_has_forgotten(proxy, agent):
    rewritten(agent)
    [(key, data)] = proxy.archive.sql("SELECT hash, data FROM blobs JOIN nodes ON hash = message WHERE position = 5")
    scrubbed = blobs.unpacked(data).replace(b"And now?", GONE.encode())
    proxy.archive.sql("UPDATE blobs SET data = ? WHERE hash = ?", blobs.packed(scrubbed), key)
    proxy.restart()
    for exchange in agent.work(2, tokens=20):
        assert TASK in read(exchange) and GONE in read(exchange) and "And now?" not in read(exchange)
