import pytest

from tests.support import Agent


@pytest.fixture
def direct(http, provider):
    """Makes agents that call the provider with no proxy between."""
    return lambda **options: Agent(http, provider.url, provider, **options)
