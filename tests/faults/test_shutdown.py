"""SIGTERM: no new connections, and every open request runs to its end."""

import math
from concurrent.futures import ThreadPoolExecutor

from tests.faults.checks import assert_archived
from tests.recall.scenes import READ, SECRET, bury, go_on, results
from tests.support import assert_append_only, eventually
from tierwise.simulator import Answer


def test_sigterm_drains_streams_whole_answers_and_hidden_rounds(fork_proxy, provider):
    proxy = fork_proxy()
    recalling, streamed, whole = (
        bury(proxy.agent(stream=True)),
        proxy.agent(api="responses", stream=True),
        proxy.agent(),
    )
    before = len(provider.requests)
    with ThreadPoolExecutor(3) as pool:
        calls = [
            pool.submit(go_on, recalling, Answer("Looking.", calls=[READ], stall_after=2), Answer("Found.")),
            pool.submit(streamed.say, "Hello", Answer("Hello there", stall_after=5)),
            pool.submit(whole.say, "Think hard.", Answer("Done.", delay=math.inf)),
        ]
        eventually(lambda: len(provider.requests) == before + 3)
        proxy.process.terminate()
        eventually(proxy.is_closed)
        assert proxy.process.is_alive() and not any(call.done() for call in calls)
        provider.resume()
    assert SECRET in results(calls[0].result().sent)[-1]
    assert calls[1].result().response.content == calls[1].result().sent.response
    eventually(lambda: not proxy.process.is_alive())
    assert "Traceback" not in proxy.output

    proxy.start()
    for agent in (recalling, streamed, whole):
        assert_archived(proxy, agent)
    recalling.say("Go on.")
    assert_append_only(recalling.exchanges)


def test_sigterm_gives_up_a_summary_and_its_claim(fork_proxy, provider):
    provider.improvise = lambda request: Answer(delay=math.inf)
    proxy = fork_proxy()
    agent = proxy.agent()
    eventually(lambda: agent.work() and provider.side_calls)
    proxy.process.terminate()
    eventually(lambda: not proxy.process.is_alive())
    assert proxy.archive.sql("SELECT name FROM claims") == []
    assert_archived(proxy, agent)
