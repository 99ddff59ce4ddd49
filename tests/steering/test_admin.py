"""The commands as routes, and who may use them."""

import pytest

from tests.steering.scenes import summaries_in
from tests.support import assert_append_only, text_of

pytestmark = pytest.mark.store

TOKEN = "a-token-of-some-length"
BEARER = {"authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=60_000)


def route(proxy, agent, name):
    return f"{proxy.url}/_tierwise/conversations/{agent.exchanges[-1].conversation}/{name}"


def test_the_next_request_carries_a_queued_command_out_in_mid_loop(proxy, provider, http, every):
    before = every.work(12, thinking=True)[-1]
    queued = http.post(route(proxy, every, "compact"), json={"instructions": "keep the paths"})
    first, second = every.work(2, thinking=True)

    assert queued.status_code == 202
    assert (first.action, first.reason, second.action) == ("rewritten", "asked", "appended")
    assert first.tokens("sent") < before.tokens("sent") * 0.6
    assert summaries_in(first) == [1]
    assert "keep the paths" in text_of(provider.side_calls[0].body)
    assert_append_only(every.exchanges)


def test_a_queued_command_outlives_a_restart(proxy, http, agent):
    agent.work(12)
    http.post(route(proxy, agent, "summarize")).raise_for_status()
    proxy.restart()

    assert [exchange.reason for exchange in agent.work(2)] == ["asked", None]
    assert "A summary covers m2-" in http.get(route(proxy, agent, "context")).text


def test_a_queued_command_with_nothing_to_shorten_lapses(proxy, http, agent):
    agent.work()
    http.post(route(proxy, agent, "compact")).raise_for_status()

    assert {exchange.action for exchange in agent.work(3)} == {"forwarded"}


def test_bad_input_is_explained(proxy, http, agent):
    agent.work(4)
    url = route(proxy, agent, "compact")
    bodies = [b"{", b'{"instruction": "x"}', b'{"instructions": 1}', b'{"instructions": "\xff"}', b" " * 30_000]
    unknown = http.post(f"{proxy.url}/_tierwise/conversations/nothing/compact")

    assert [http.post(url, content=body).status_code for body in bodies] == [400, 400, 400, 400, 413]
    assert http.get(url).status_code == 405
    assert unknown.status_code == 404
    assert "nothing" in unknown.json()["error"]["message"]
    assert agent.work()[0].reason is None


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 202),
        ({"host": "localhost:1", "origin": "http://localhost:1", "sec-fetch-site": "same-origin"}, 202),
        ({"host": "rebound.example"}, 403),
        ({"host": "proxy.example"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}, 403),
        ({"x-forwarded-for": "192.0.2.1"}, 403),
    ],
    ids=str,
)
def test_without_a_token_only_this_machine_may_ask(start_proxy, http, headers, status):
    proxy = start_proxy(admin_hosts=["proxy.example"])
    agent = proxy.agent()
    agent.work(3, tokens=50)

    assert http.post(route(proxy, agent, "compact"), headers=headers).status_code == status
    assert agent.work()[0].reason == ("asked" if status == 202 else None)


def test_with_a_token_everyone_needs_it(start_proxy, provider, http):
    proxy = start_proxy(admin_token=TOKEN, admin_hosts=["Proxy.example"])
    agent = proxy.agent()
    agent.work()

    def status(headers=None, **options):
        return http.get(route(proxy, agent, "context"), headers=headers, **options).status_code

    assert [status(), status({"authorization": "Bearer wrong"}), status({"authorization": "Basic !"})] == [401] * 3
    assert status(agent.wire.credential(agent.key)) == 401
    assert [status(BEARER), status(auth=("anyone", TOKEN)), status(BEARER | {"host": "proxy.example:80"})] == [200] * 3
    assert [status(BEARER | {"host": "other.example"}), status(BEARER | {"origin": "http://x.example"})] == [403] * 2
    assert provider.side_calls == [], "no admin request is passed on"
