import pytest

from tests.recall.scenes import BUDGET


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=BUDGET)


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param


@pytest.fixture
def each(proxy, api):
    """An agent of each API."""
    return proxy.agent(api=api)


@pytest.fixture
def every(proxy, api, stream):
    """An agent of each API, whole and streamed."""
    return proxy.agent(api=api, stream=stream)
