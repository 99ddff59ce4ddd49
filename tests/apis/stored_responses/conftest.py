import pytest

from tests.apis.stored_responses.scenes import BUDGET, Chaining


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=BUDGET)


@pytest.fixture
def agent(proxy):
    return Chaining(proxy)
