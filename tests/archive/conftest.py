import pytest

from tests.support import command_line


@pytest.fixture
def archive(proxy, either_store):
    """Runs `tierwise archive` on each kind of store."""
    store = ["--store", either_store] if either_store else []
    return lambda *words, **options: command_line.archive(proxy, *words, *store, **options)
