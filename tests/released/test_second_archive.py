"""What was stored in format 2 still opens, whole, and its conversations carry on."""

import pytest

from tests.apis.stored_responses.scenes import Chaining, Referring
from tests.released.scenes import SECOND, clients_of, json_lines, read_packed
from tests.support import Exchange, assert_append_only
from tests.support.habits import sending, with_status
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
        case "lesson":
            return proxy.agent(model="house-model", headers=headers)
    return proxy.agent(api=name, headers=headers)


def test_it_is_sound_and_exports_all_that_it_did(released):
    expected = json_lines(read_packed(SECOND, "export.jsonl"))

    assert "is sound" in released.run("archive", "verify").output
    for record, old in zip(released.records("archive", "export"), expected, strict=True):
        assert {key: record[key] for key in old} == old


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
