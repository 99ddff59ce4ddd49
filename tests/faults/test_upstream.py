"""The provider is down, silent, or breaks off in mid-event."""

import json
import math
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.checks import assert_archived
from tests.recall.scenes import READ, assert_hidden, bury
from tests.support import TIMEOUT, assert_append_only, eventually, tool
from tests.support.wires import events
from tierwise.simulator import Answer

SILENCE = 1000  # seconds, which the tests skip
LONG = Answer("Hello there", calls=[tool("write", path="a.py", text="print(1)")])


def assert_error(api, error, status):
    if api == "anthropic":
        assert (error["type"], error["error"]["type"]) == ("error", "timeout_error" if status == 504 else "api_error")
    else:
        assert error["error"].get("type", error["error"]["code"]) == "server_error"
    assert ("in time" if status == 504 else "broke off") in error["error"]["message"]


def assert_ends_in_error(api, exchange, status):
    """Reading the events also shows that each is whole."""
    last = events(exchange.response.content)[-1]
    assert exchange.response.content.endswith(b"\n\n")
    if api == "responses":
        assert last["type"] == "response.failed"
    assert_error(api, last.get("response", last), status)
    assert_hidden(exchange)


def in_event(number, short_by):
    """Cuts so many bytes before the end of one of the events that precede the closing ones."""

    def cut(stream):
        whole = stream.split(b"\n\n")[:-4]
        return (b"\n\n".join(whole[: number % len(whole) + 1]) + b"\n\n")[:-short_by]

    return cut


@pytest.fixture(params=[False, True], ids=["plain", "with our tools"])
def is_screened(request):
    return request.param


@pytest.fixture
def waiting(proxy, api, is_screened):
    """An agent that is about to send a streamed request."""
    agent = proxy.agent(api=api, stream=True)
    bury(agent) if is_screened else agent.work(2)
    agent.add_results("ok")
    return agent


def attempt(agent, *replies, status=200):
    return agent.post(json.dumps(agent.body()).encode(), *replies, status=status)


def assert_it_can_be_sent_again(proxy, agent, before):
    """The broken answers leave no trace in what is sent or stored."""
    first_attempt = agent.exchanges[-1].attempts[0]
    assert agent.send(LONG).sent.raw == first_attempt.raw
    agent.work()
    assert_append_only([before, *agent.exchanges[-2:]])
    assert_archived(proxy, agent)


def test_a_stream_cut_in_mid_event(proxy, wire, api, waiting, is_screened):
    before = waiting.exchanges[-1]
    proxy.restart(upstream=wire.url, summaries=False)
    cuts = [in_event(number, short_by) for number in (0, 3, -1) for short_by in (2, 20)]
    for wire.ending in ("broken", "ended"):
        for cut in cuts:
            wire.cuts = [cut]
            exchange = attempt(waiting, LONG)
            if wire.ending == "ended" and not is_screened:  # as a direct call would see it
                assert exchange.response.content == wire.passed
            else:
                assert_ends_in_error(api, exchange, 502)
        if is_screened:
            for wire.cuts in ([in_event(-1, 20)], [None, in_event(3, 20)]):  # in our tool's call, and after it
                assert_ends_in_error(api, attempt(waiting, Answer("Looking.", calls=[READ]), LONG), 502)
    assert proxy.metric("tierwise_upstream_errors_total") == (16 if is_screened else 6)
    assert_it_can_be_sent_again(proxy, waiting, before)


def test_a_stream_stalled_in_mid_event(proxy, start_skipping_proxy, provider, wire, api, waiting):
    before = waiting.exchanges[-1]
    proxy.stop()
    proxy = start_skipping_proxy(upstream=wire.url, upstream_timeout=SILENCE, summaries=False)
    waiting.url = proxy.url
    wire.ending, wire.cuts = "stalled", [in_event(3, 20)]
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(attempt, waiting, LONG)
        eventually(lambda: proxy.metric("tierwise_first_byte_seconds_count"))
        proxy.skip(SILENCE)
    assert_ends_in_error(api, asking.result(), 504)
    proxy.restart(upstream=provider.url)
    assert_it_can_be_sent_again(proxy, waiting, before)


def test_a_whole_answer_cut_short_is_a_502(start_proxy, wire, api):
    wire.cuts = [lambda body: body[:50]]
    assert_error(api, start_proxy(upstream=wire.url).agent(api=api).say("Hello", status=502).response.json(), 502)


def test_an_upstream_that_is_down_is_a_502_and_the_request_is_archived(proxy, provider, http, api):
    agent = proxy.agent(api=api)
    before = agent.work_until_rewritten()
    agent.add_results("The result that must not be lost.")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy.restart(upstream=f"http://127.0.0.1:{closed.getsockname()[1]}")
        for agent.stream in (True, False):
            assert_error(api, attempt(agent, status=502).response.json(), 502)
        other_route = http.get(f"{proxy.url}/v1/models", headers=agent.wire.credential("key"))
    assert other_route.status_code == 502
    assert_error(api, other_route.json(), 502)
    assert proxy.archive.copies_of("The result that must not be lost.") == 1
    proxy.restart(upstream=provider.url)
    assert_append_only([before, agent.send()])
    assert_archived(proxy, agent)


def test_a_silent_upstream_is_a_504_and_is_not_asked_twice(start_skipping_proxy, provider, api):
    proxy = start_skipping_proxy(upstream_timeout=SILENCE)
    agent = proxy.agent(api=api, stream=api == "anthropic")
    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(agent.say, "Hello", Answer(delay=math.inf), status=504)
        eventually(lambda: provider.requests)
        proxy.skip(SILENCE)
    exchange = asking.result()
    assert_error(api, exchange.response.json(), 504)
    assert (len(exchange.attempts), proxy.archive.copies_of("Hello")) == (1, 1)


def test_an_upstream_that_never_reads_the_request_is_a_504(start_skipping_proxy):
    more_than_the_sockets_hold = {"padding": "x" * 16_000_000}
    with socket.create_server(("127.0.0.1", 0)) as deaf, ThreadPoolExecutor(1) as pool:
        deaf.settimeout(TIMEOUT)
        proxy = start_skipping_proxy(upstream=f"http://127.0.0.1:{deaf.getsockname()[1]}", upstream_timeout=SILENCE)
        asking = pool.submit(proxy.agent(**more_than_the_sockets_hold).say, "Hello", status=504)
        connection, _ = deaf.accept()
        with connection:
            connection.recv(1, socket.MSG_PEEK)  # the upload has begun
            proxy.skip(2 * SILENCE)
            exchange = asking.result()
    assert_error("chat", exchange.response.json(), 504)
