"""Whatever we lack of a history that the provider keeps, the conversation goes on and has its task."""

import json

import pytest

from tests.apis.stored_responses.scenes import LONG, RUN, TASK, Chaining, Referring, is_untouched, read, rewritten
from tests.recall.scenes import SEARCH, go_on
from tests.support import source_file
from tests.support.command_line import run_command
from tierwise.simulator import Answer, Raw

each_client = pytest.mark.parametrize("client", [Chaining, Referring])
REFUSAL = Raw(400, json.dumps({"error": {"message": "We don't like it."}}).encode())


def erase(proxy):
    for (conversation,) in proxy.archive.sql("SELECT id FROM conversations"):
        run_command("archive", "erase", conversation, "--yes", "--data-dir", proxy.data_dir)


def begun_elsewhere(agent, provider):
    url, agent.url = agent.url, provider.url
    agent.work(2, tokens=50, thinking=True)
    agent.url = url
    return agent


def test_a_chain_that_began_elsewhere_passes_untouched_and_says_so(agent, provider):
    exchanges = begun_elsewhere(agent, provider).work(4, tokens=900)
    assert all(is_untouched(each) and each.header("unsaved") == "unknown_chain" for each in exchanges)


def test_unknown_references_stay_with_their_results_and_the_rest_is_shortened(proxy, provider):
    agent = begun_elsewhere(Referring(proxy), provider)
    first, *_, last = agent.work(12, tokens=400, thinking=True)
    assert is_untouched(first) and first.header("unsaved") == "item_reference"
    assert last.messages[: len(first.messages)] == first.messages and last.header("unsaved") is None
    assert last.tokens("sent") < last.tokens("received") and len(last.attempts) == 1


def test_an_unknown_reference_in_mid_history_keeps_its_result(proxy, provider):
    agent = Referring(proxy)
    agent.work(2, tokens=50)
    exchanges = begun_elsewhere(agent, provider).work(8, tokens=2000)
    assert all(len(each.attempts) == 1 for each in exchanges)
    assert source_file(3, 50) in read(exchanges[-1]) and exchanges[-1].action == "rewritten"


@pytest.mark.parametrize("fields", [{"store": False}, {"prompt": {"id": "pmpt_1"}}], ids=["unstored", "template"])
def test_no_chain_is_rebuilt_that_the_provider_lacks_or_has_more_of(agent, fields):
    agent.fields |= fields
    agent.say(TASK)
    agent.fields = {"model": agent.wire.model}
    exchange = agent.say(LONG, status=400 if "store" in fields else 200)
    assert is_untouched(exchange) and exchange.header("unsaved") == "unknown_chain"


@each_client
def test_an_erased_history_goes_on_and_is_not_brought_back(proxy, client):
    agent = rewritten(client(proxy))
    erase(proxy)
    assert proxy.archive.sql("SELECT key FROM responses UNION ALL SELECT key FROM items") == []
    exchange = go_on(agent)
    assert is_untouched(exchange) and TASK in read(exchange)
    assert proxy.archive.copies_of("Read.") == 0


@pytest.mark.parametrize(
    "replies",
    [[Answer("Let me look.", calls=[SEARCH]), Answer("So.", calls=[RUN])], [Answer("So.", calls=[SEARCH, RUN])]],
    ids=["hidden round", "beside the app's call"],
)
def test_an_erased_chain_goes_on_from_an_answer_with_our_calls(proxy, replies):
    agent = rewritten(Chaining(proxy, stream=True))
    go_on(agent, *replies)
    erase(proxy)
    exchange = go_on(agent)
    assert TASK in read(exchange) and "So." in read(exchange) and len(exchange.attempts) == 1


@each_client
def test_an_erased_history_goes_on_from_our_replies_to_commands(proxy, client):
    agent = client(proxy)
    agent.say(TASK, Answer("Which totals?"))
    agent.say("/context")
    agent.say("/context")
    erase(proxy)
    exchange = agent.say("The monthly ones.")
    assert TASK in read(exchange) and "Which totals?" in read(exchange)


def test_a_chain_goes_on_from_a_reply_of_ours_that_was_never_stored(proxy, agent):
    agent.say(TASK, Answer("Which totals?"))
    agent.may_fail_open = True
    with proxy.archive.full():
        agent.say("/context")
    proxy.restart()
    exchange = agent.say("The monthly ones.")
    assert "Which totals?" in read(exchange) and exchange.conversation == agent.exchanges[0].conversation


@each_client
@pytest.mark.parametrize("table", ["requests", "responses", "items"])
def test_a_history_outlasts_a_failure_of_the_store(proxy, client, table):
    agent = rewritten(client(proxy))
    agent.may_fail_open = True
    proxy.archive.sql(f"ALTER TABLE {table} RENAME TO mislaid")
    during = agent.work(2, tokens=20)
    proxy.archive.sql(f"ALTER TABLE mislaid RENAME TO {table}")
    after = agent.work(2, tokens=20)
    assert all(TASK in read(each) and LONG not in read(each) for each in during + after)
    assert after[-1].conversation and proxy.metric("tierwise_fail_open_total")


def test_a_worker_that_knows_nothing_leaves_a_chain_to_the_provider_while_the_store_fails(proxy, agent):
    rewritten(agent).may_fail_open = True
    proxy.restart()
    proxy.archive.sql("ALTER TABLE responses RENAME TO mislaid")
    exchange = go_on(agent)
    assert exchange.action == "fail-open" and is_untouched(exchange) and TASK in read(exchange)


def test_with_rewriting_off_the_model_reads_the_whole_of_a_rewritten_chain(agent):
    rewritten(agent).headers["x-tierwise-rewrite"] = "off"
    first, second = go_on(agent), go_on(agent)
    assert LONG in read(first) and "tierwise" not in read(first)
    assert is_untouched(second) and LONG in read(second)
    agent.headers = {}
    assert LONG not in read(go_on(agent))


@each_client
def test_shadow_mode_plans_and_sends_the_clients_bytes(start_proxy, client):
    exchanges = client(start_proxy(budget=2000, shadow=True)).work(6, tokens=900)
    assert all(map(is_untouched, exchanges))
    assert exchanges[-1].tokens("planned") < exchanges[-1].tokens("received")


def test_the_last_fallback_is_the_whole_history(agent, provider):
    rewritten(agent)
    provider.improvise = lambda request: REFUSAL if b"tierwise" in request.raw else Answer("OK.")
    exchange = go_on(agent)
    assert LONG in read(exchange) and exchange.header("fallback") == "original"
    assert is_untouched(go_on(agent))


def test_and_then_with_the_clients_own_bytes(agent, provider):
    rewritten(agent)
    provider.improvise = lambda request: Answer("OK.") if request.body.get("previous_response_id") else REFUSAL
    exchange = go_on(agent)
    assert is_untouched(exchange) and TASK in read(exchange)
    following = go_on(agent)
    assert is_untouched(following) and len(following.attempts) == 1


@each_client
def test_the_clients_own_error_is_passed_on(proxy, provider, client):
    agent = rewritten(client(proxy))
    provider.improvise = lambda request: REFUSAL
    exchange = go_on(agent, status=400)
    assert is_untouched(exchange) and exchange.response.content == REFUSAL.body
