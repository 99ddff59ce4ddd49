import pytest

from tests.stored.scenes import BUDGET, Chaining


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=BUDGET)


@pytest.fixture
def agent(proxy):
    return Chaining(proxy)
