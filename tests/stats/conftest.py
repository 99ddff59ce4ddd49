import contextlib

import pytest

from tierwise.archive.opening import open_database
from tierwise.settings import Settings


@pytest.fixture
def database(tmp_path):
    """An empty archive, whose data directory is `tmp_path`."""
    with contextlib.closing(open_database(Settings(data_dir=tmp_path))) as opened:
        yield opened
