import pytest

from tests.recall.scenes import BUDGET
from tests.support.wires import WIRES
from tierwise.simulator import flavours


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=BUDGET)


@pytest.fixture(params=WIRES)
def api(request, provider):
    if request.param == "anthropic":
        provider.flavour = flavours.ANTHROPIC
    return request.param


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
