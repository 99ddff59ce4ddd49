"""Only bounded caches outlast a request. In a reference cycle, its megabytes would wait for the collector."""

import gc
import weakref

import pytest

from tests.memory.scenes import PRIYA, write
from tests.recall.scenes import BUDGET, bury, call, go_on
from tests.support import eventually
from tierwise.simulator import Answer, HangUp, Raw
from tierwise_core.apis.body import Body


@pytest.fixture
def bodies(monkeypatch):
    """Those that are alive, with the collector off."""
    alive, parse = weakref.WeakSet(), Body.__init__
    monkeypatch.setattr(Body, "__init__", lambda body, *given: (alive.add(body), parse(body, *given))[1])
    gc.disable()
    yield alive
    gc.enable()


@pytest.fixture(params=["chat", "anthropic", "responses"])
def agent(request, start_proxy):
    return bury(start_proxy(budget=BUDGET, memory=True).agent(api=request.param, stream=True))


def test_rewrites_and_hidden_rounds_leave_no_body_behind(bodies, agent):
    call(agent, "context_search", query="lighthouse")
    call(agent, "context_read", id="m9999")
    write(agent, PRIYA)
    assert eventually(lambda: not bodies)


def test_failures_leave_no_body_behind(bodies, agent):
    go_on(agent, Raw(429), status=429)
    agent.send(HangUp(), HangUp(), status=502)
    agent.open(Answer("Cut short.", cut_after=2)).read()
    agent.open(Answer("Left half way.", stall_after=2)).close()
    assert eventually(lambda: not bodies)
