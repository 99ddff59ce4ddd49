import pytest

from tests.recall.scenes import BUDGET

WAYS = ["gemini whole", "gemini-vertex streamed", "gemini-array streamed", "code-assist whole", "code-assist streamed"]


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=BUDGET)


@pytest.fixture
def agent(proxy):
    return proxy.agent(api="gemini")


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def either(proxy, request):
    return proxy.agent(api="gemini", stream=request.param)


@pytest.fixture(params=WAYS)
def every(proxy, request):
    """An agent of each host and framing."""
    api, manner = request.param.split()
    return proxy.agent(api=api, stream=manner == "streamed")
