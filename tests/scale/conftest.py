import pytest

from tests.steering.scenes import BUDGET


@pytest.fixture
def start_replica(start_proxy, postgres_url, tmp_path):
    """Replicas have nothing in common but the database."""
    return lambda name, **settings: start_proxy(store=postgres_url, data_dir=tmp_path / name, budget=BUDGET, **settings)
