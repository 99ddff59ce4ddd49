import pytest
from click.testing import CliRunner

from tests.steering.scenes import BUDGET
from tierwise.cli import main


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
    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
