"""A request that the provider would take from the client succeeds through us, whatever it says of our changes."""

import json

import pytest

from tests.fallbacks.scenes import demand, error, forbid, retries
from tests.recall.scenes import assert_hidden
from tests.support import BUDGET, assert_append_only, marks, prose, tool
from tests.support.habits import sending, with_status
from tests.support.variants import each_api, whole_and_streamed
from tierwise.simulator import Answer, Raw, flavours

OUR_TOOL = '"context_search"'
OUR_MARK = "[tierwise:"


@pytest.mark.parametrize(
    ("api", "status", "stream"),
    [("chat", 400, True), ("anthropic", 403, False), ("responses", 422, True), ("chat", 404, False)],
)
def test_a_gateway_that_refuses_our_tools_still_saves(proxy, provider, caplog, api, status, stream):
    forbid(provider, OUR_TOOL, status)
    exchanges = proxy.agent(api=api, stream=stream).work(30)
    [steps] = retries(exchanges)
    assert steps.endswith("tools")

    last = exchanges[-1]
    assert marks(last.messages)
    assert b"context_read" not in last.sent.raw
    assert last.sent.usage.prompt < BUDGET
    assert last.header("fallback") == "tools"
    assert proxy.metric("tierwise_fallbacks_total", step="tools") > 1
    assert caplog.text.count("refused our tools") == 1
    assert_append_only(exchanges)


def test_a_gateway_that_refuses_our_markers_still_gets_our_tools(proxy, provider):
    forbid(provider, "cache_control")
    exchanges = proxy.agent(api="anthropic").work(30)
    assert retries(exchanges) == ["markers"]
    assert OUR_TOOL.encode() in exchanges[-1].sent.raw
    assert exchanges[-1].header("fallback") == "markers"


def test_only_the_step_that_made_the_difference_is_kept(proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    forbid(provider, OUR_TOOL)
    exchanges = proxy.agent(api="anthropic").work(30)
    assert retries(exchanges) == ["markers,tools"]
    assert b"cache_control" in exchanges[-1].sent.raw


@each_api
def test_a_gateway_that_refuses_every_edit_gets_the_clients_bytes_for_a_while(proxy, provider, clock, api):
    lenient = provider.flavour
    forbid(provider, OUR_MARK)
    agent = proxy.agent(api=api)
    agent.work(18)
    proxy.restart()
    last = agent.work(3)[-1]
    assert retries(agent.exchanges)[-1].endswith("original")
    assert len(retries(agent.exchanges)) == 1
    assert (last.sent.raw, last.header("fallback")) == (last.raw, "original")

    provider.flavour = lenient
    assert proxy.agent(api=api, system="Another conversation.").work_until_rewritten()
    clock.advance(minutes=16)
    assert agent.work()[0].action == "rewritten"


def test_if_the_clients_bytes_are_refused_too_it_gets_that_error_and_nothing_is_learned(proxy):
    agent = proxy.agent(api="anthropic")
    rewritten = agent.work_until_rewritten()
    agent.add_results("ok")
    refusals = [error(400, f"No, number {number}.") for number in range(4)]
    refused = agent.send(*refusals, status=400)
    assert (refused.sent.raw, refused.response.content) == (refused.raw, refusals[-1].body)
    assert (refused.header("retry"), refused.header("fallback")) == ("markers,tools,original", None)

    repeated = agent.send()
    assert [attempt.raw for attempt in repeated.attempts] == [refused.attempts[0].raw]
    assert_append_only([rewritten, repeated])


def test_a_client_whose_overflow_we_may_not_mend_is_told_of_the_overflow(start_proxy, provider):
    forbid(provider, OUR_MARK)
    agent = start_proxy(budget=96_000).agent()
    agent.work(10)
    provider.window = 4000
    assert agent.finish(status=400).response.json()["error"]["code"] == "context_length_exceeded"


def test_a_lesson_reaches_other_replicas_but_no_other_tenant_or_model_and_expires(start_proxy, provider, clock):
    def retries_of(proxy, name, **options):
        return retries([proxy.agent(system=name, **options).work_until_rewritten(tokens=2000)])

    forbid(provider, OUR_TOOL)
    assert retries_of(start_proxy(), "First.") == ["tools"]
    replica = start_proxy()
    assert retries_of(replica, "Second.") == []
    assert retries_of(replica, "Third.", key="sk-other") == ["tools"]
    assert retries_of(replica, "Fourth.", model="gpt-4.1") == ["tools"]
    clock.advance(hours=2)
    assert retries_of(replica, "Fifth.") == ["tools"]


def test_a_conversation_whose_tools_were_accepted_keeps_them(proxy, provider):
    def rule(prompt):
        if OUR_TOOL in json.dumps(prompt.body) and "payroll" in json.dumps(prompt.body):
            yield "Declined under rule 8."

    demand(provider, rule)
    agent = proxy.agent()
    agent.work_until_rewritten(tokens=2000)
    proxy.agent(system="You run the payroll.").work_until_rewritten(tokens=2000)
    assert OUR_TOOL.encode() in agent.work_until_rewritten(tokens=2000).sent.raw


@each_api
@whole_and_streamed
def test_a_refused_hidden_round_is_given_up_and_the_model_answers_without_it(proxy, provider, api, stream):
    forbid(provider, "best first", 403)  # the heading of a search's results
    agent = proxy.agent(api=api, stream=stream)
    agent.work_until_rewritten(tokens=2000)
    agent.add_results("ok")
    search = Answer(calls=[tool("context_search", query="totals")])
    exchange = agent.send(search, Answer("Done."))
    assert b"context_" not in exchange.sent.raw
    assert marks(exchange.messages)
    assert_hidden(exchange)
    assert "Done." in json.dumps(agent.history[-1])
    assert agent.say("Thanks.").header("fallback") is None


def test_an_error_inside_a_stream_sets_off_the_fallbacks(proxy):
    agent = proxy.agent(stream=True)
    agent.work_until_rewritten(tokens=2000)
    agent.add_results("ok")
    failure = Raw(200, b'data: {"error":{"message":"No parser."}}\n\n', {"content-type": "text/event-stream"})
    exchange = agent.send(failure, failure, Answer("Done."))
    assert [OUR_TOOL.encode() in attempt.raw for attempt in exchange.attempts] == [True, True, False]
    assert agent.history[-1]["content"] == "Done."


def test_an_error_with_the_status_200_sets_off_the_fallbacks(proxy, provider):
    forbid(provider, OUR_TOOL, 200)
    assert retries(proxy.agent().work(8, tokens=2000)) == ["again,tools"]


def test_a_templates_500_sets_off_the_fallbacks(proxy, provider):
    forbid(provider, OUR_TOOL, 500)
    assert retries(proxy.agent().work(12, tokens=2000)) == ["again,tools"]


@pytest.mark.parametrize(
    "fault", [error(500, "Worker 3 died."), error(400, "tool_use_failed")], ids=["server", "model"]
)
def test_a_passing_fault_teaches_nothing(agent, fault):
    agent.work_until_rewritten(tokens=2000)
    agent.add_results("ok")
    first, second = agent.send(fault, Answer("Done.")).attempts
    assert first.raw == second.raw
    assert OUR_TOOL.encode() in agent.say("Thanks.").sent.raw


def test_a_provider_that_is_down_or_throttling_is_asked_once(agent):
    agent.work_until_rewritten(tokens=2000)
    agent.add_results("ok")
    for failure in [
        error(401, "Wrong key."),
        error(429, "Too many tokens."),
        error(400, "ThrottlingException: Too many tokens, please wait before trying again."),
        error(413, "Request too large on tokens per minute (TPM): limit 6000, requested 7000."),
        error(400, "Your credit balance is too low."),
        error(500, "The server had an error while processing your request."),
        error(502, "Bad gateway."),
        error(503, "No."),
        error(529, "Overloaded."),
    ]:
        assert len(agent.send(failure, status=failure.status).attempts) == 1


def test_a_bare_500_is_doubted_at_the_third_try_and_then_not_for_a_minute(agent, clock):
    agent.work_until_rewritten(tokens=2000)
    agent.add_results("ok")
    down = [Raw(500, b"Internal Server Error")] * 3
    assert [len(agent.send(*down, status=500).attempts) for _ in range(6)] == [1, 1, 3, 1, 1, 1]
    clock.advance(minutes=2)
    assert agent.send(down[0], Answer("Done.")).header("retry") == "tools"


def test_a_server_that_refuses_the_usage_option_in_its_own_words_is_not_asked_for_usage(proxy, provider):
    forbid(provider, "include_usage", 422)
    agent = proxy.agent(stream=True)
    assert retries([agent.say("Hello"), agent.say("Again")]) == ["usage_option"]
    assert agent.exchanges[-1].header("fallback") == "usage_option"


def test_a_clients_own_bad_stream_options_teach_nothing(proxy):
    refusal = error(400, "Unknown parameter: 'stream_options.usage'.")
    proxy.agent(stream=True, stream_options={"usage": True}).say("Hello", refusal, refusal, status=400)
    assert proxy.agent(stream=True).say(prose(1)).sent.body["stream_options"] == {"include_usage": True}


@each_api
def test_a_rule_that_comes_after_a_restart_is_met_by_a_client_that_changes_its_tail(start_proxy, provider, api):
    proxy = start_proxy(budget=4000, summaries=False)
    agent = sending(proxy.agent(api=api, stream=True), with_status)
    agent.work_until_rewritten()
    agent.add_results("ok")
    agent.send(Answer(calls=[tool("context_read", id="m3")]), Answer(calls=[tool("run", command="make")]))
    proxy.restart()
    forbid(provider, OUR_TOOL, 403)

    exchanges = agent.work(4)
    [steps] = retries(exchanges)
    assert steps.endswith("tools")
    assert marks(exchanges[-1].messages)
    assert b"context_read" not in exchanges[-1].sent.raw
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
