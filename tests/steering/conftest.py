import pytest

from tests.steering.scenes import BUDGET, PROVIDERS, Summariser


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=BUDGET)


@pytest.fixture(autouse=True)
def summariser(provider):
    provider.improvise = Summariser(provider)
    return provider.improvise


@pytest.fixture(params=[f"{name} {mode}" for name in PROVIDERS for mode in ("whole", "streamed")])
def kind(request, provider):
    """An agent's options, for each kind of provider, whole and streamed."""
    name, mode = request.param.split()
    api, model, provider.flavour = PROVIDERS[name]
    return {"api": api, "model": model, "stream": mode == "streamed"}


@pytest.fixture
def every(proxy, kind):
    return proxy.agent(**kind)
