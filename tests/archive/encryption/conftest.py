import pytest

from tests.archive.encryption.scenes import KEY
from tests.support.command_line import run_command


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("THE_KEY", KEY)
    monkeypatch.setenv("OTHER_KEY", "another sesame")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def command(data):
    def run(*words, key="THE_KEY", status=0, at=("--data-dir", data)):
        with pytest.MonkeyPatch.context() as patch:
            if key:
                patch.setenv("TIERWISE_ARCHIVE_KEY_ENV", key)
            output = run_command(*words, *at, status=status).output
        assert "sesame" not in output
        return output

    return run
