"""A write to PostgreSQL presumes what its request has read. Here something else gets in between."""

import pytest

from tests.support import assert_append_only
from tests.support.command_line import output_of
from tierwise.archive.browse import Archive
from tierwise.archive.upkeep.erase import erase


@pytest.fixture
def replicas(start_replica):
    return start_replica("a", summaries=False), start_replica("b", summaries=False)


def before_next(proxy, write, interruption):
    """Runs `interruption` just before the proxy's next write of that name."""
    store = proxy.app.engine.parts.store

    def interrupted(*arguments, **options):
        delattr(store, write)
        interruption()
        return getattr(store, write)(*arguments, **options)

    setattr(store, write, interrupted)


@pytest.mark.parametrize("result", ["ok", "another result"])
def test_the_other_replica_stores_a_request_first(replicas, postgres_url, result):
    a, b = replicas
    agent = a.agent()
    conversation = agent.work_until_rewritten().conversation
    twin = agent.fork()
    twin.url = b.url
    before_next(a, "commit", lambda: twin.report(result))

    late = agent.report("ok")

    assert twin.exchanges[-1].conversation == conversation
    assert (late.conversation == conversation) == (result == "ok")
    assert len(a.archive.sql("SELECT 1 FROM requests")) == len(agent.exchanges) + 1
    assert_append_only(agent.exchanges)
    assert_append_only(twin.exchanges)
    assert "is sound" in output_of("archive", "verify", "--store", postgres_url)


@pytest.mark.parametrize("write", ["commit", "finish"])
def test_the_conversation_is_erased_first(replicas, postgres_url, clock, write):
    a, b = replicas
    agent = a.agent()
    erased = agent.work_until_rewritten().conversation
    database = b.app.engine.parts.database
    before_next(a, write, lambda: erase(database, [erased], clock()))

    exchange = agent.report("ok")

    assert Archive(database).get(erased) is None
    if write == "commit":
        assert a.archive.history(exchange.conversation) == agent.history
    else:
        assert a.archive.sql("SELECT id FROM nodes UNION SELECT hash FROM blobs") == []
    assert a.metric("tierwise_fail_open_total") == 0
    assert "is sound" in output_of("archive", "verify", "--store", postgres_url)
