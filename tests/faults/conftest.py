import pytest

from tests.faults.rigs import ForkedProxy, SkippingProxy, Wire
from tests.recall.scenes import BUDGET
from tierwise.archive.databases import sqlite


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=BUDGET)


@pytest.fixture
def fork_proxy(_launch, http, tmp_path):
    return lambda **settings: _launch(ForkedProxy, http, {"budget": BUDGET} | settings, tmp_path / "serve.log")


@pytest.fixture
def start_skipping_proxy(_launch, http, clock):
    return lambda **settings: _launch(SkippingProxy, http, {"budget": BUDGET} | settings, clock)


@pytest.fixture
def wire(provider, http):
    with Wire(provider, http) as wire:
        yield wire
        wire.shutdown()


@pytest.fixture
def eager_checkpoints(monkeypatch):
    """The log is copied into the file every few requests, and not every few dozen."""
    monkeypatch.setattr(sqlite, "_CHECKPOINT_ROWS", 20)
