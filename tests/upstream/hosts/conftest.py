import pytest

from tests.recall.scenes import BUDGET
from tierwise.simulator import flavours


@pytest.fixture
def proxy(start_proxy, provider):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    return start_proxy(budget=BUDGET, upstream=provider.url)


@pytest.fixture(params=["vertex", "invoke"])
def host(request):
    return request.param
