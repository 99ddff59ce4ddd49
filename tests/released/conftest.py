import pytest

from tests.released.scenes import FULL, Released


@pytest.fixture
def released(request, tmp_path, store_url):
    """The full archive, unless the test names another."""
    return Released(getattr(request, "param", FULL), tmp_path, store_url)


@pytest.fixture
def proxy(released, start_proxy, clock):
    return released.serve(start_proxy, clock)
