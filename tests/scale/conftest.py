import pytest

from tests.steering.scenes import BUDGET
from tests.support.command_line import run_command


@pytest.fixture
def url(postgres):
    return postgres.emptied()


@pytest.fixture(params=["sqlite", "postgresql"])
def either(request, monkeypatch):
    """The setting `store`, for each kind."""
    monkeypatch.delenv("TIERWISE_STORE", raising=False)
    return request.getfixturevalue("url") if request.param == "postgresql" else None


@pytest.fixture
def start_replica(start_proxy, url, tmp_path):
    """Replicas have nothing in common but the database."""
    return lambda name, **settings: start_proxy(store=url, data_dir=tmp_path / name, budget=BUDGET, **settings)


@pytest.fixture
def command():
    return lambda *arguments, **options: run_command(*arguments, **options).output
