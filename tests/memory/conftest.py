import pytest

from tests.commands.memory_scenes import Operator
from tests.memory.scenes import Dreams
from tests.steering.scenes import BUDGET, PROVIDERS
from tierwise.memory import dreamer


@pytest.fixture
def proxy(start_proxy, monkeypatch):
    monkeypatch.setattr(dreamer, "TICK_SECONDS", 0.01)
    return start_proxy(memory=True, budget=BUDGET, dream_tokens_per_day=0)


@pytest.fixture
def dreams(proxy, provider):
    proxy.restart(dream_tokens_per_day=100_000)
    provider.improvise = Dreams(proxy)
    return provider.improvise


@pytest.fixture(params=PROVIDERS)
def kind(request, provider):
    """An agent's options, for each kind of provider."""
    api, model, provider.flavour = PROVIDERS[request.param]
    return {"api": api, "model": model, "stream": request.param in ("bound", "responses")}


@pytest.fixture
def operator(proxy):
    return Operator(proxy.data_dir)
