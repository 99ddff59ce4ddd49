"""Hosts whose rules differ from those of the model's or the API's maker."""

import json

import pytest

from tests.fallbacks.scenes import retries
from tests.support import BUDGET, assert_append_only, marks, prose, rewrites, source_file, tool
from tierwise.simulator import Answer, flavours

SEARCH = Answer(thinking="I should look.", calls=[tool("context_search", query="totals")])


def test_codexs_subscription_backend_refuses_breakpoints_once(proxy, provider):
    provider.flavour = flavours.CHATGPT_SIGN_IN
    exchanges = proxy.agent(api="responses", model="gpt-5.6-terra").work(30)
    assert retries(exchanges) == ["markers"]
    assert exchanges[-1].sent.usage.prompt < BUDGET


@pytest.mark.parametrize("api", ["anthropic", "responses"])
@pytest.mark.parametrize(("model", "expected"), [("kimi-k3", []), ("production", ["reasoning"])])
def test_calls_keep_their_thinking_where_the_host_wants_it(proxy, provider, api, model, expected):
    provider.flavour = flavours.DEEPSEEK
    exchanges = proxy.agent(api=api, model=model).work(30, thinking=True)
    assert retries(exchanges) == expected
    assert exchanges[-1].sent.usage.prompt < BUDGET
    assert_append_only(exchanges)


def test_groq_gets_no_field_that_its_client_does_not_send(proxy, provider):
    provider.flavour = flavours.GROQ
    agent = proxy.agent(model="moonshotai/kimi-k2-instruct", tools=())
    exchanges = [agent.say(prose(n, 400), Answer(prose(-n, 400))) for n in range(30)]
    assert rewrites(exchanges)
    assert retries(exchanges) == []


def test_groq_gets_a_hidden_round_back_without_the_fields_that_it_refuses(proxy, provider):
    provider.flavour = flavours.GROQ
    agent = proxy.agent(model="openai/gpt-oss-120b")
    agent.work_until_rewritten(tokens=2000)
    agent.add_results("ok")
    exchanges = [agent.send(SEARCH, Answer("Done.")), agent.say("And now?", SEARCH, Answer("The same."))]
    assert retries(exchanges) == ["rounds"]
    assert exchanges[-1].messages[-1]["role"] == "tool"
    assert_append_only(exchanges)


def test_mistrals_template_gets_its_order_of_turns_and_ids_of_nine_characters(proxy, provider):
    provider.flavour = flavours.MISTRAL_TEMPLATE
    agent = proxy.agent(model="mistral-local")
    for turn in range(4):
        agent.history.append({"role": "user", "content": f"Now part {turn}."})
        for step in range(5):
            id = f"{turn:04}{step:05}"
            call = {"id": id, "type": "function", "function": {"name": "read", "arguments": json.dumps({"path": id})}}
            agent.history.append({"role": "assistant", "content": None, "tool_calls": [call]})
            agent.history.append({"role": "tool", "tool_call_id": id, "content": source_file(id, 900)})
        agent.send(Answer(prose(turn)))
    assert retries(agent.exchanges) == []

    exchange = agent.say("Where are the totals?", SEARCH, Answer("There."))
    assert exchange.header("retry").endswith("rounds")
    assert marks(exchange.messages)
    assert exchange.messages[-1]["role"] == "tool"
    assert agent.say("Thanks.").header("retry") is None
