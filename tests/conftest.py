"""Fixtures: a simulated provider, the proxy in front of it, and an agent in front of that."""

import os

import httpx
import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import BUDGET, CLIENT_HEADER, Clock, Proxy, ProxyProcess  # noqa: E402
from tierwise.simulator import Simulator  # noqa: E402


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """Neither the developer's own settings nor their HTTP proxy take part."""
    for name in list(os.environ):
        if name.startswith("TIERWISE_") or name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def provider(clock):
    """Set `provider.flavour` or `provider.window` to make it another one."""
    with Simulator(clock=clock, client_header=CLIENT_HEADER) as simulator:
        yield simulator


@pytest.fixture
def http():
    # Everything here is plain HTTP, and loading certificates is slow.
    with httpx.Client(trust_env=False, verify=False, timeout=30) as client:
        yield client


@pytest.fixture
def _launch(request, provider, tmp_path):
    def launch(kind, http, settings, extra):
        defaults = {"upstream": f"{provider.url}/v1", "data_dir": tmp_path / "data", "budget": BUDGET}
        proxy = kind(http, provider, defaults | settings, extra)
        proxy.start()
        request.addfinalizer(proxy.stop)
        return proxy

    return launch


@pytest.fixture
def start_proxy(_launch, http, clock):
    """Takes settings. Proxies of one test share a data directory, as workers would."""
    return lambda **settings: _launch(Proxy, http, settings, clock)


@pytest.fixture
def spawn_proxy(_launch, http, tmp_path):
    """Like `start_proxy`, but in a process of its own and on the real clock."""
    return lambda **settings: _launch(ProxyProcess, http, settings, tmp_path / "serve.log")


@pytest.fixture
def proxy(start_proxy):
    return start_proxy()


@pytest.fixture
def agent(proxy):
    return proxy.agent()
