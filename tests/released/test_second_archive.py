"""What was stored in format 2 still opens, whole, and its conversations carry on."""

import json

import pytest

from tests.apis.stored_responses.scenes import Chaining, Referring
from tests.released.scenes import SECOND, clients_of, json_lines, read_packed
from tests.support import Exchange, assert_append_only
from tests.support.habits import sending, window, with_status
from tierwise.simulator import Request

pytestmark = pytest.mark.parametrize("released", [SECOND], indirect=True)


def client_named(name, proxy):
    headers = {"x-tierwise-user": name}
    match name:
        case "chain":
            return Chaining(proxy, headers=headers)
        case "references":
            return Referring(proxy, headers=headers)
        case "changing tail":
            return sending(proxy.agent(headers=headers), with_status)
        case "labelled":
            return proxy.agent(headers=headers | {"x-tierwise-label": "night shift", "x-session-id": "session-1"})
        case "lesson":
            return proxy.agent(model="house-model", headers=headers)
    return proxy.agent(api=name, headers=headers)


def talker_named(name, proxy):
    agent = proxy.agent(system=f"You help the customers of a bank. This one is {name}.", tools=())
    return sending(agent, window(7)) if name == "window" else agent


def assert_holds(today, then):
    """Today's output may have more keys than the released one."""
    match then:
        case dict():
            for key in then:
                assert_holds(today[key], then[key])
        case list():
            for new, old in zip(today, then, strict=True):
                assert_holds(new, old)
        case _:
            assert today == pytest.approx(then)


def test_it_is_sound_and_exports_all_that_it_did(released):
    expected = json_lines(read_packed(SECOND, "export.jsonl"))

    assert "is sound" in released.run("archive", "verify").output
    for record, old in zip(released.records("archive", "export"), expected, strict=True):
        assert {key: record[key] for key in old} == old


def test_its_figures_and_its_index_give_what_they_did(released):
    expected = json.loads(read_packed(SECOND, "stats.json"))
    stats = json.loads(released.run("stats", "--since", "2000-01-01", "--by", "label", "--json").stdout)

    assert_holds(stats, expected)
    hits = released.records("archive", "search", "module_1", "--limit", "0", "--json")
    assert sorted(hit["conversation"] for hit in hits) == released.about["hits"]


@pytest.mark.parametrize("name", ["Odile", "Tobias", "window", "held out"])
def test_a_short_talk_is_filed_where_it_was(released, proxy, name):
    talk = released.about["talks"][name]
    agent = talker_named(name, proxy)
    agent.history = talk["history"]
    exchange = agent.say("Where were we?")

    assert exchange.conversation == talk["conversation"]
    assert (exchange.action == "holdout") == (name == "held out")


@pytest.mark.parametrize("name", clients_of(SECOND))
def test_a_conversation_carries_on_with_its_prefix(released, proxy, name):
    client = released.clients[name]
    agent = client_named(name, proxy)
    vars(agent).update(client["agent"])
    exchange = agent.say("Where were we?")

    assert (exchange.conversation, exchange.action) == (client["conversation"], "appended")
    assert [attempt.refusal for attempt in exchange.attempts] == [None]
    last_sent = Request("POST", "", "", {}, released.sent[name].encode())
    assert_append_only([Exchange(b"", None, [last_sent]), exchange])
