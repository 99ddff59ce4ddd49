import pytest

from tests.apis.converse.scenes import BUDGET, assert_in_bedrocks_shape
from tierwise.simulator import flavours


@pytest.fixture
def proxy(start_proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    yield start_proxy(budget=BUDGET)
    for request in (*provider.requests[-3:], *provider.side_calls[-3:]):
        assert_in_bedrocks_shape(request)


@pytest.fixture
def agent(proxy):
    return proxy.agent(api="converse")


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def either(proxy, request):
    return proxy.agent(api="converse", stream=request.param)
