"""Limits in tokens, in bytes and in pictures."""

import base64
import random
from dataclasses import replace

import pytest

from tests.fallbacks.scenes import demand, error, retries
from tests.support import assert_append_only, marks, rewrites
from tests.support.variants import each_api
from tierwise.simulator import Answer, flavours
from tierwise.simulator.rules import hosts
from tierwise_core.apis.refusals import Refusal, refusal

LARGE_BUDGET = 96_000


def photo(number):
    return base64.b64encode(random.Random(number).randbytes(15_000)).decode()


def picture(api, number):
    if api == "anthropic":
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": photo(number)}}
    url = f"data:image/png;base64,{photo(number)}"
    if api == "chat":
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "input_image", "image_url": url}


def show_photos(agent, api, count):
    for number in range(count):
        exchange = agent.say([picture(api, number)])
        assert photo(number).encode() in exchange.sent.raw
    return agent.exchanges


@each_api
def test_too_many_pictures_are_refused_once(start_proxy, provider, api):
    demand(provider, hosts.at_most_pictures(4))
    exchanges = show_photos(start_proxy(budget=LARGE_BUDGET).agent(api=api), api, 12)
    assert retries(exchanges) == ["pictures"]
    assert "[tierwise: image left out; context_read m3]" in marks(exchanges[-1].messages)
    assert photo(0).encode() in exchanges[-1].sent.raw  # it came with the task
    assert len(rewrites(exchanges)) <= 3
    assert_append_only(exchanges)


@each_api
def test_too_many_bytes_are_refused_once(start_proxy, provider, api):
    provider.flavour = replace(provider.flavour, most_bytes=110_000)
    exchanges = show_photos(start_proxy(budget=LARGE_BUDGET).agent(api=api), api, 14)
    assert retries(exchanges) == ["bytes"]
    assert_append_only(exchanges)


def test_pictures_that_the_model_has_yet_to_see_are_never_dropped(start_proxy, provider):
    demand(provider, hosts.at_most_pictures(2))
    agent = start_proxy(budget=LARGE_BUDGET).agent()
    agent.say("Hello")
    refused = agent.say([picture("chat", number) for number in range(3)], status=400)
    assert [attempt.raw for attempt in refused.attempts] == [refused.raw]


def test_too_many_bytes_of_text_are_mended_by_a_smaller_view(start_proxy, provider):
    provider.flavour = replace(provider.flavour, most_bytes=30_000)
    exchanges = start_proxy(budget=LARGE_BUDGET).agent().work(25)
    assert set(retries(exchanges)) == {"overflow"}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Prompt too long", Refusal("overflow")),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", ("overflow", 8192, 9000)),
        ("Range of input length should be [1, 30720]", Refusal("overflow", 30720)),
        ("prompt token count of 70000 exceeds the limit of 64000", ("overflow", 64000, 70000)),
        ("Please reduce the length of the messages or completion.", Refusal("overflow")),
        ("This model's maximum context length is 128k tokens.", Refusal("overflow")),
        ("too many images: maximum allowed for model m-2 is 10, got 11", Refusal("pictures", 10)),
        ("Request payload size exceeds the limit", Refusal("bytes")),
        ("Prompt exceeds max length", Refusal("overflow")),
        ("When the context overflows: loaded with context length of only 4096 tokens", Refusal("overflow", 4096)),
        ("Total image size is 61MB, which exceeds the allowed limit", Refusal("bytes")),
        ("too many total text bytes: 9100000 > 9000000", Refusal("bytes")),
        ("An image exceeds the size allowed for many-image requests: 2000 pixels", Refusal("pictures")),
        ("max_tokens exceeds the limit of 4096", Refusal("unknown")),
    ],
)
def test_a_limit_is_known_by_its_wording(words, expected):
    assert refusal(400, error(400, words).body) == expected


def test_an_overflow_from_media_leaves_no_guess_at_the_window(start_proxy):
    agent = start_proxy(budget=LARGE_BUDGET).agent(model="house-model")
    show_photos(agent, "chat", 3)
    assert agent.say("Compare them.", error(400, "Prompt too long"), Answer("Alike.")).header("retry") == "overflow"
    assert not rewrites(agent.work(20))


def test_a_guess_at_the_window_holds_for_an_hour(start_proxy, clock):
    agent = start_proxy(budget=LARGE_BUDGET).agent(model="house-model")
    agent.work(10)
    agent.add_results("ok")
    refused = agent.send(error(400, "Prompt too long"), Answer("Done."))
    assert max(len(exchange.sent.raw) for exchange in agent.work(15)) < len(refused.raw)
    clock.advance(minutes=61)
    assert len(agent.work(20)[-1].sent.raw) > len(refused.raw)


def test_a_server_that_cuts_in_silence_is_noticed(start_proxy, provider, caplog):
    provider.flavour = flavours.OLLAMA
    provider.window = 6000
    proxy = start_proxy(budget=LARGE_BUDGET)
    agent = proxy.agent(model="house-model:8b")
    exchanges = agent.work(25, tokens=700)
    assert 1 <= sum(exchange.sent.overflowed for exchange in exchanges) <= 5
    assert proxy.metric("tierwise_fallbacks_total", step="silent_cut") == 1
    assert "in silence" in caplog.text
    assert not any(exchange.sent.overflowed for exchange in proxy.agent(model="house-model:8b", system="Hi.").work(20))


def test_a_server_that_reads_everything_is_not_taken_for_one_that_cuts(start_proxy):
    proxy = start_proxy(budget=LARGE_BUDGET)
    show_photos(proxy.agent(model="house-model:8b"), "chat", 10)  # it counts them far lower than we do
    assert proxy.metric("tierwise_fallbacks_total") == 0
