"""Budgets for a route, a model or a request, and labels."""

import pytest

from tests.support import BUDGET
from tests.support.checks import assert_append_only, rewrites

LARGE = 200_000


def budget_of(agent, **headers):
    agent.say("Hi")
    reply = agent.say("/context", headers={f"x-tierwise-{name}": value for name, value in headers.items()})
    return reply.response.json()["choices"][0]["message"]["content"]


def test_the_most_specific_budget_counts(start_proxy, provider):
    routes = [{"model": "gpt-*", "upstream": provider.url, "budget": 21_000}]
    proxy = start_proxy(budget=11_000, routes=routes, models={"gpt-5.4-mini": {"budget": 31_000}})

    assert "11,000" in budget_of(proxy.agent(model="qwen3"))
    assert "21,000" in budget_of(proxy.agent(model="gpt-5.4"))
    assert "31,000" in budget_of(proxy.agent(model="gpt-5.4-mini"))
    assert "41,000" in budget_of(proxy.agent(model="gpt-5.4-mini"), budget="41000")

    conversation = proxy.agent(model="gpt-5.4-mini").say("Hello").conversation
    assert "31,000" in proxy.http.get(f"{proxy.url}/_tierwise/conversations/{conversation}/context").text


def test_a_changed_budget_keeps_the_view_until_a_rewrite(start_proxy):
    agent = start_proxy(budget=LARGE, summaries=False).agent()
    assert not rewrites(agent.work(12, tokens=1000))
    [lowered] = agent.work(headers={"x-tierwise-budget": str(BUDGET)})
    raised = agent.work(4)

    assert (lowered.action, lowered.reason) == ("rewritten", "budget")
    assert lowered.history_tokens <= BUDGET
    assert {exchange.action for exchange in raised} == {"appended"}
    assert_append_only(agent.exchanges)


def test_a_budget_that_flips_rewrites_no_more_than_its_lower_value(start_proxy):
    proxy = start_proxy(summaries=False)

    def rewrites_under(*budgets):
        agent = proxy.agent(user=str(budgets))
        for step in range(30):
            agent.work(headers={"x-tierwise-budget": str(budgets[step % len(budgets)])})
        assert_append_only(agent.exchanges)
        return len(rewrites(agent.exchanges))

    assert 0 < rewrites_under(BUDGET, LARGE) <= rewrites_under(BUDGET)


def test_no_budget_outranks_the_window(start_proxy):
    agent = start_proxy(models={"*": {"window": BUDGET}}).agent(headers={"x-tierwise-budget": "99999999"})
    assert max(exchange.tokens("sent") for exchange in agent.work(12, tokens=1000)) <= BUDGET


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.store
def test_names_in_headers_are_stored_as_text_and_stay_with_us(proxy, agent, encoding):
    names = {"label": "Büro 'Süd'", "user": "Zoé", "project": "café", "budget": "9000"}
    exchange = agent.say("Hi", headers={f"x-tierwise-{name}": text.encode(encoding) for name, text in names.items()})

    stored = proxy.archive.sql("SELECT label, end_user, project FROM requests, conversations")
    assert stored == [("Büro 'Süd'", "Zoé", "café")]
    assert not [name for name in exchange.sent.headers if name.lower().startswith("x-tierwise")]


def test_a_label_is_measured_in_characters_and_belongs_to_one_request(proxy, agent):
    agent.say("Hi", headers={"x-tierwise-label": ("班" * 64).encode()})
    agent.say("Go on.")
    assert proxy.archive.sql("SELECT label FROM requests ORDER BY number") == [("班" * 64,), (None,)]


def test_a_bad_value_is_refused_by_name(proxy, provider):
    bad = {
        "x-tierwise-budget": ["", "lots", "999", "-5000", "8e3", "8_000", "9000.5", "٩٠٠٠", "9" * 5000],
        "x-tierwise-label": ["", "a\tb", "a\u202eb", "x" * 65],
    }
    for name, values in bad.items():
        for value in values:
            refused = proxy.agent().say("Hi", headers={name: value.encode()}, status=400)
            message = refused.response.json()["error"]["message"]
            assert name in message
            assert len(message) < 200
    assert provider.requests == []


def test_the_refusal_has_the_apis_own_shape(proxy):
    def refusal(api):
        return proxy.agent(api=api).say("Hi", headers={"x-tierwise-budget": "lots"}, status=400).response.json()

    assert refusal("anthropic")["type"] == "error"
    assert refusal("gemini")["error"]["status"] == "INVALID_ARGUMENT"
    assert "'lots'" in refusal("converse")["message"]
