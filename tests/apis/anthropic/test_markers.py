"""Anthropic's cache hits only where a marker once stood. The simulator refuses a fifth, or a wrong order of TTLs."""

import json

import pytest

from tests.support import assert_append_only, prose, rewrites
from tests.support.checks import assert_cache_holds
from tests.support.shapes import objects, text
from tierwise.simulator import flavours


@pytest.fixture
def agent(start_proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    return start_proxy(budget=4000).agent(
        api="anthropic", model="claude-sonnet-4-6", system=[text(prose("rules", 700))]
    )


def marker(ttl):
    return {"type": "ephemeral", "ttl": ttl}


def markers(value):
    return [found["cache_control"] for found in objects(value) if "cache_control" in found]


def mark_as_it_goes(agent, place):
    """The client marks a fresh copy of each request, so its markers move."""
    unmarked = agent.body

    def body():
        copy = json.loads(json.dumps(unmarked()))
        place(copy)
        return copy

    agent.body = body


def mark_end(message, ttl):
    if isinstance(message["content"], str):
        message["content"] = [text(message["content"])]
    message["content"][-1]["cache_control"] = marker(ttl)


@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_a_moving_marker_is_no_change_and_ours_take_its_ttl(agent, ttl):
    mark_as_it_goes(agent, lambda body: mark_end(body["messages"][-1], ttl))
    exchanges = agent.work(16)
    assert len({exchange.conversation for exchange in exchanges}) == 1
    assert len(markers(exchanges[-1].messages)) > 1
    assert all(found == marker(ttl) for found in markers(exchanges[-1].messages))
    assert_append_only(exchanges)
    assert_cache_holds(exchanges)


def test_a_later_rewrite_reads_the_kept_part_from_the_cache(agent):
    mark_as_it_goes(agent, lambda body: mark_end(body["messages"][-1], "5m"))
    later = rewrites(agent.work(20))[1:]
    assert later
    assert all(exchange.sent.usage.cached for exchange in later)


def test_rewrites_for_the_budget_read_the_opening_from_the_cache(agent):
    def place(body):  # it leaves us one slot
        body["tools"][-1]["cache_control"] = body["system"][-1]["cache_control"] = marker("5m")
        mark_end(body["messages"][-1], "5m")

    mark_as_it_goes(agent, place)
    opening = agent.say(prose("task", 600)).sent.usage.prompt
    later = rewrites(agent.work(24))[1:]
    assert later
    assert all(exchange.sent.usage.cached >= opening for exchange in later)


def test_a_client_that_takes_all_four_markers_gives_up_only_one_that_adds_nothing(agent):
    def place(body):
        body["tools"][-1]["cache_control"] = body["system"][-1]["cache_control"] = marker("1h")
        for message in body["messages"][-3::2]:
            mark_end(message, "5m")

    mark_as_it_goes(agent, place)
    last = agent.work_until_rewritten()
    exchanges = [last, *agent.work(8)]
    assert len(markers(last.sent.body)) == 4
    assert last.sent.body["system"] == last.body["system"]
    assert last.messages[-1] == last.body["messages"][-1]
    assert_cache_holds(exchanges)


def test_our_markers_outlive_the_first_of_two_in_one_message(agent):
    def place(body):
        mark_end(body["messages"][-1], "1h")
        body["messages"][-1]["content"].append(text("A reminder.") | {"cache_control": marker("5m")})

    mark_as_it_goes(agent, place)
    lifetimes = [found["ttl"] for found in markers(agent.work_until_rewritten().messages)]
    assert lifetimes[-3:] == ["1h", "1h", "5m"]


@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_a_top_level_marker_takes_a_slot_and_sets_the_ttl(agent, ttl):
    agent.fields["cache_control"] = marker(ttl)
    exchanges = agent.work(14)
    assert 0 < len(markers(exchanges[-1].messages)) <= 3
    assert all(found == marker(ttl) for found in markers(exchanges[-1].sent.body))
    assert_cache_holds(exchanges)


def test_a_long_conversation_without_markers_gets_some_and_a_short_one_does_not(agent):
    exchanges = agent.work(14)
    assert exchanges[1].sent.raw == exchanges[1].raw
    assert markers(exchanges[-1].messages[-1])
    assert_cache_holds(exchanges)


def test_another_vendors_model_gets_no_markers_unless_its_client_sends_them(agent):
    agent.fields["model"] = "house-model"
    assert not markers(agent.work_until_rewritten().sent.body)


@pytest.mark.parametrize(("ttl", "reason"), [("5m", "cold"), ("1h", None)])
def test_the_clients_ttl_decides_when_the_cache_is_cold(agent, clock, ttl, reason):
    mark_as_it_goes(agent, lambda body: mark_end(body["messages"][-1], ttl))
    agent.work(6)
    clock.advance(minutes=10)
    assert agent.work(tokens=20)[0].reason == reason
