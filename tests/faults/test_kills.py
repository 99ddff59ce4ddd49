"""The process dies at a seeded point, and the client sends its request again to the next one."""

import json
import os
import random
import signal
from types import SimpleNamespace

import httpx
import pytest

from tests.faults.checks import assert_archived
from tests.recall.scenes import READ, assert_hidden, results, tool_names
from tests.support import CLIENT_HEADER, assert_append_only, eventually, source_file, tool
from tierwise.simulator import Answer

# Where the count to the kill begins, and how far it may go.
STAGES = {
    "exchange": 3000,  # anywhere in the next request or two
    "Store.commit": 150,
    "fitted": 2000,  # in mid-rewrite
    "Cache.put": 60,  # with half of a rewrite in the transaction
    "Toolbox.answer": 300,  # in a hidden round
    "Store.finish": 100,
}


def model(request):
    """Reads one file after another, and each time looks at an old one first if it can."""
    if CLIENT_HEADER not in request.headers:
        return Answer("The ledger rounds too early (m3).")
    if "context_read" in tool_names(request) and results(request)[-1].startswith("# start of file"):
        return Answer(calls=[READ])
    return Answer("Next.", calls=[tool("read", path="a.py")])


class Survivor:
    def __init__(self, proxy, agent):
        self.proxy, self.agent = proxy, agent
        self.sent, self.rewrites, self.files = [], 0, 0

    def step(self):
        """Returns whether the proxy lived through it. If not, it is back, and the request is still open."""
        proxy, agent, before = self.proxy, self.agent, len(self.proxy.provider.requests)
        if agent.open_calls:
            self.files += 1
            agent.add_results(source_file(self.files, 500))
        try:
            assert_hidden(exchange := agent.send())
        except httpx.TransportError:
            eventually(lambda: proxy.process.exitcode == -signal.SIGKILL)
            proxy.start()
            if attempts := proxy.provider.requests[before:]:
                assert not self.files or proxy.archive.copies_of(source_file(self.files, 500)) == 1
                self._note(attempts[0])  # its hidden rounds died with it
            return False
        self._note(exchange.sent)
        return True

    def _note(self, request):
        """A rewrite that was stored just before a kill is first seen in a request that only appends to it."""
        [(rewrites,)] = self.proxy.archive.sql("SELECT count(reason) FROM requests")
        self.sent.append(SimpleNamespace(action="rewritten" if rewrites > self.rewrites else "", sent=request))
        self.rewrites = rewrites


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULT_SEEDS", "1"))))
def test_kills_at_random_points_lose_nothing_and_break_no_prefix(fork_proxy, provider, api, seed):
    rng, proxy, provider.improvise = random.Random(f"{api} {seed}"), fork_proxy(budget=8000), model
    agent = proxy.agent(api=api, stream=api != "chat")
    agent.history.append({"role": "user", "content": "Find out why the totals are wrong."})
    survivor = Survivor(proxy, agent)
    for stage, reach in STAGES.items():
        proxy.stop()
        proxy.start(doom=(stage, rng.randrange(reach)))
        assert not all(survivor.step() for _ in range(60)), f"{stage} was never reached"
        assert survivor.step()
        assert_archived(proxy, agent)
    assert survivor.step()

    assert_append_only(survivor.sent)
    assert 0 < survivor.rewrites < len(survivor.sent) / 2
    assert "context_read" in json.dumps(agent.exchanges[-1].messages)
    assert len({exchange.conversation for exchange in agent.exchanges}) == 1
