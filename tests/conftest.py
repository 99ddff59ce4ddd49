"""Fixtures: a simulated provider, the proxy in front of it, and an agent in front of that."""

import gc
import os
import sys

import httpx
import numpy  # noqa: F401 (pytest.approx trips over it while a proxy's thread is still importing it)
import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support import BUDGET, CLIENT_HEADER, TIMEOUT, Clock, Proxy, ProxyProcess, postgresql  # noqa: E402
from tests.support.wires import WIRES  # noqa: E402
from tierwise.simulator import Simulator, flavours  # noqa: E402

IS_ALL_REQUIRED = os.environ.get("TIERWISE_TEST_ALL") == "1"  # read now, since a fixture clears these variables


def pytest_addoption(parser):
    parser.addoption("--store", choices=["sqlite", "postgresql"], default="sqlite", help="Where archives are kept.")


def pytest_configure(config):
    # Many containers turn bytecode off, and then every process that a test starts would compile our source again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    if config.getoption("store") == "postgresql" and not postgresql.programs():
        raise pytest.UsageError(postgresql.MISSING)


def pytest_sessionstart():
    gc.set_threshold(20_000)  # as a served proxy has it; the default spends a fifth of each large import on collecting


def pytest_collection_finish():
    gc.freeze()  # what has been imported stays, so the collector needn't go through it again


def pytest_runtest_setup(item):
    if item.config.getoption("store") == "sqlite":
        return
    if item.get_closest_marker("sqlite"):
        pytest.skip("about SQLite's files")
    if "tmp_path" not in item.fixturenames:
        pytest.skip("it has no data directory, and so no archive")


@pytest.fixture(scope="session")
def postgres():
    """One server for each process of the test run."""
    if not postgresql.programs():
        (pytest.fail if IS_ALL_REQUIRED else pytest.skip)(postgresql.MISSING)
    with postgresql.Server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.emptied()


@pytest.fixture(params=["sqlite", "postgresql"])
def either_store(request, monkeypatch):
    """The setting `store`, for each kind."""
    monkeypatch.delenv("TIERWISE_STORE", raising=False)
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else None


@pytest.fixture(autouse=True)
def store_url(request, clean_environment, monkeypatch):
    """With --store postgresql, an empty store, which commands find in the environment. Otherwise None."""
    if request.config.getoption("store") == "sqlite":
        return None
    monkeypatch.setenv("TIERWISE_STORE", url := request.getfixturevalue("postgres").emptied())
    return url


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """Neither the developer's own settings nor their HTTP proxy take part."""
    for name in list(os.environ):
        if name.startswith(("TIERWISE_", "OTEL_")) or name.lower() in ("http_proxy", "https_proxy", "all_proxy"):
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
    with httpx.Client(trust_env=False, verify=False, timeout=TIMEOUT) as client:
        yield client


@pytest.fixture
def _launch(request, provider, tmp_path, store_url):
    stores = {tmp_path / "data": store_url}  # each data directory stands for an archive of its own

    def launch(kind, http, settings, extra):
        defaults = {"upstream": f"{provider.url}/v1", "data_dir": tmp_path / "data", "budget": BUDGET}
        settings = defaults | settings
        if store_url and "store" not in settings:
            if settings["data_dir"] not in stores:
                stores[settings["data_dir"]] = request.getfixturevalue("postgres").another()
            settings["store"] = stores[settings["data_dir"]]
        proxy = kind(http, provider, settings, extra)
        proxy.start()
        request.addfinalizer(proxy.stop)
        return proxy

    return launch


@pytest.fixture
def start_proxy(_launch, http, clock):
    """Takes settings. Proxies of one test share an archive, as workers would."""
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


@pytest.fixture(params=WIRES)
def api(request, provider):
    """Each of the three main APIs, with a provider that has its rules."""
    if request.param == "anthropic":
        provider.flavour = flavours.ANTHROPIC
    return request.param
