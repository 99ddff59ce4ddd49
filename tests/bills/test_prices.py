"""A request is priced as its provider bills it."""

import json

import pytest

from tierwise.common.catalog import Catalog
from tierwise.engine.policy import Policies
from tierwise.engine.request import Proxied, Request
from tierwise.settings import Settings
from tierwise.simulator import Raw
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import loads
from tierwise_core.common.usage import dollars

CATALOG = Catalog({})
SEARCH = {"type": "web_search_call", "action": {"type": "search"}}
OPENING = {"type": "web_search_call", "action": {"type": "open_page"}}


def claude(plain=0, read=0, minutes=0, hour=0, output=0, **more):
    return {
        "input_tokens": plain,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": minutes + hour,
        "cache_creation": {"ephemeral_5m_input_tokens": minutes, "ephemeral_1h_input_tokens": hour},
        "output_tokens": output,
        **more,
    }


def chat(prompt=3000, output=100, **more):
    return {"prompt_tokens": prompt, "completion_tokens": output, **more}


def responses(prompt=3000, output=100, **details):
    return {"input_tokens": prompt, "output_tokens": output, "input_tokens_details": details}


def read(api, usage, **fields):
    return APIS[api].usage(loads(json.dumps({"usage": usage, **fields})))


def millionths(model, usage, catalog=CATALOG):
    return pytest.approx(dollars(catalog.profile(model), usage) * 1e6)


def billed(agent, proxy, usage):
    """Has the provider answer with this usage, and returns the millionths of a dollar that we report."""
    reply = {"id": "r", "content": [], "choices": [], "output": [], "usage": usage}
    agent.history.append({"role": "user", "content": "What is due?"})
    answer = Raw(200, json.dumps(reply).encode(), {"content-type": "application/json"})
    agent.post(json.dumps(agent.body()).encode(), answer)
    proxy.settle()
    return pytest.approx(proxy.metric("tierwise_cost_dollars_total", kind="actual") * 1e6)


TWO_LIFETIMES = {"ttl_30m_tokens": 1000, "ttl_12h_tokens": 2000}
BILLS = {
    "two lifetimes": ("claude-sonnet-5", read("anthropic", claude(minutes=1000, hour=3000)), 2500 + 12_000),
    "twelve hours": (
        "gpt-5.6-terra",
        read("responses", responses(cache_write_tokens=3000, cache_write_tokens_details=TWO_LIFETIMES)),
        2500 + 10_000 + 1200,
    ),
    "fast in the US": (
        "claude-opus-5-5",
        read("anthropic", claude(500, read=10_000, output=50, speed="fast", inference_geo="us")),
        2.2 * (2000 + 2000 + 1000),
    ),
    "priority": ("gpt-5.6-terra", read("responses", responses(), service_tier="priority"), 2 * 7200),
    "flex": ("gpt-5.6-terra", read("chat", chat(), service_tier="flex"), 7200 / 2),
    "a tier without a price": ("gpt-5.6-terra", read("chat", chat(), service_tier="on_demand"), 7200),
    "reasoning only in the total": ("grok-4.7", read("chat", chat(total_tokens=3600)), 6000 + 600 * 6),
    "reasoning in the output": (
        "grok-4.7",
        read("chat", chat(total_tokens=3100, completion_tokens_details={"reasoning_tokens": 80})),
        6000 + 600,
    ),
    "the cache only in the total": (
        "claude-sonnet-5",
        read("chat", chat(total_tokens=13_100, cache_read_input_tokens=10_000)),
        6000 + 2000 + 1000,
    ),
    "Mistral's cache": ("mistral-medium-latest", read("chat", chat(num_cached_tokens=2000)), 1500 + 300 + 750),
    "DeepSeek's cache": ("deepseek-v4-pro", read("chat", chat(prompt_cache_hit_tokens=2000)), 1320 + 88 + 396),
    "Groq's stream": ("gpt-5.6-terra", read("chat", None, x_groq={"usage": chat()}), 7200),
    "Claude's searches": (
        "claude-sonnet-5",
        read("anthropic", claude(1000, server_tool_use={"web_search_requests": 2})),
        2000 + 20_000,
    ),
    "OpenAI's searches": ("gpt-5.6-terra", read("responses", responses(), output=[SEARCH, OPENING]), 7200 + 10_000),
    "OpenRouter's cost": ("gpt-5.6-terra", read("chat", chat(cost=0.004)), 4000),
    "a free model": ("gpt-5.6-terra:free", read("chat", chat(cost=0)), 0),
    "one's own key at OpenRouter": (
        "gpt-5.6-terra",
        read("chat", chat(cost=0.0002, is_byok=True, cost_details={"upstream_inference_cost": 0.004})),
        4200,
    ),
    "xAI's cost": ("grok-4.7", read("responses", responses() | {"cost_in_usd_ticks": 50_000_000}), 5000),
    "the cost of an unlisted model": ("our-own", read("chat", chat(cost={"total_cost": 0.003})), 3000),
}


@pytest.mark.parametrize(("model", "usage", "price"), BILLS.values(), ids=BILLS)
def test_a_usage_is_priced_as_billed(model, usage, price):
    assert millionths(model, usage) == price


@pytest.mark.parametrize("cost", [-1, 1e300, 10**400, True, "0.1", [], {"total_cost": None}], ids=lambda x: str(x)[:20])
def test_a_cost_that_is_no_amount_leaves_the_list_price(cost):
    assert millionths("gpt-5.6-terra", read("chat", chat(cost=cost))) == 7200


@pytest.mark.parametrize("model", ["gpt-5.6-terra", "our-own"])
def test_an_estimate_is_priced_in_proportion_to_the_providers_cost_but_for_its_fees(model):
    items = {"upstream_inference_prompt_cost": 0.003, "upstream_inference_completions_cost": 0}
    usage = read("chat", chat(output=0, cost=0.013, cost_details=items))
    assert millionths(model, usage._replace(prompt=9000)) == 9000 + 10_000


def test_an_estimate_keeps_the_terms_and_the_lifetime():
    usage = read("anthropic", claude(hour=1000, speed="fast"))
    assert millionths("claude-opus-5-5", usage._replace(prompt=5000, written=5000)) == 2 * 5000 * 8


def test_the_operators_prices_hold_against_the_providers_cost():
    catalog = Catalog({"gpt-*": {"input_price": 1, "output_price": 10}})
    assert millionths("gpt-5.6-terra", read("chat", chat(cost=0.5)), catalog) == 4000


@pytest.mark.parametrize(("upstream", "price"), [("https://eu.api.openai.com/v1", 2.2), ("https://api.openai.com", 2)])
def test_a_regional_host_costs_more(upstream, price):
    assert CATALOG.profile("gpt-5.6-terra", upstream).input_price == pytest.approx(price)


@pytest.mark.parametrize(
    ("model", "name", "price"),
    [
        ("claude-sonnet-5-6", "claude-sonnet-5-6", 2),
        ("anthropic/claude-opus-5.6", "claude-opus-5-6", 4),
        ("us.anthropic.claude-sonnet-5-6", "us.anthropic.claude-sonnet-5-6", 2.2),
        ("gpt-6.3-astra", "gpt-6.3-astra", 8),
        ("claude-opus-4-5@20251101", "claude-opus-4-5", 5),
        ("claude-sonnet-5-9", "other", 0),
        ("claude-sonnet-9", "other", 0),
    ],
)
def test_a_model_is_found_in_any_spelling_and_one_version_ahead_of_the_map(model, name, price):
    profile = CATALOG.profile(model)
    assert (profile.name, profile.input_price) == (name, pytest.approx(price))


def test_each_pass_is_priced_at_its_own_model_and_its_own_size(proxy):
    own = claude(60_000, type="message")  # two of these together would be beyond the price cliff
    advice = claude(1000, output=100, type="advisor_message", model="claude-opus-5-5")
    agent = proxy.agent(api="anthropic", model="claude-haiku-5-5")
    assert billed(agent, proxy, claude(120_000, iterations=[own, advice, own])) == 12_000 + 6000


@pytest.mark.parametrize(
    ("fields", "price"),
    [({"prompt_cache_retention": "24h"}, 2.5), ({"prompt_cache_options": {"ttl": "12h"}}, 5)],
    ids=["a day's retention", "twelve hours"],
)
def test_without_a_split_the_request_tells_the_price_of_a_write(proxy, fields, price):
    agent = proxy.agent(api="responses", model="gpt-5.6-terra", **fields)
    assert billed(agent, proxy, responses(output=0, cache_write_tokens=3000)) == 3000 * price


@pytest.mark.parametrize("side_model", [None, "gpt-5.5"])
def test_a_side_call_to_a_regional_host_costs_more_too(side_model):
    upstream = "https://eu.api.openai.com/v1"
    policies = Policies(Settings(upstream=upstream, side_model=side_model))
    request = Request("chat", {"model": "gpt-5.4", "messages": []}, proxied=Proxied(upstream, "gpt-5.4", "answer"))
    body = request.parsed()
    side = policies.side_model(request, body, policies.complete(request, body, None))
    assert side.profile.input_price == pytest.approx(1.1 * CATALOG.profile(side.name).input_price)
