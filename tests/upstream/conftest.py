import pytest

from tierwise.simulator import Simulator


@pytest.fixture
def other(clock):
    """A second vendor."""
    with Simulator(clock=clock) as simulator:
        yield simulator
