"""When PostgreSQL is away, requests fail open, and nobody has to restart anything afterwards."""

import pytest

from tests.support import assert_append_only, eventually, marks
from tests.support.command_line import output_of
from tests.support.postgresql import PASSWORD

OUTAGES = {
    "stopped": lambda server: server.stopped(),
    "crashed": lambda server: server.stopped("immediate"),
    "frozen": lambda server: server.frozen(),
}


def status(proxy, path):
    return proxy.http.get(proxy.url + path).status_code


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_fails_open_and_heals(start_replica, postgres, postgres_url, caplog, outage):
    proxy = start_replica("a", summaries=False)
    agent = proxy.agent()
    conversation = agent.work_until_rewritten().conversation
    eventually(lambda: proxy.archive.history(conversation) == agent.history)
    agent.may_fail_open = True
    with OUTAGES[outage](postgres):
        during = agent.work(12, tokens=10)  # more than there are connections to hang on
        assert [status(proxy, path) for path in ("/healthz", "/metrics", "/readyz")] == [200, 200, 503]
    assert all(exchange.action == "fail-open" and marks(exchange.messages) for exchange in during)
    assert proxy.metric("tierwise_fail_open_total", stage="store") == 12

    eventually(lambda: status(proxy, "/readyz") == 200)
    agent.may_fail_open = False
    assert agent.work()[0].conversation == conversation
    eventually(lambda: proxy.archive.history(conversation) == agent.history)
    assert_append_only(agent.exchanges)
    assert "is sound" in output_of("archive", "verify", "--store", postgres_url)
    assert "fail-open (store): PostgreSQL at" in caplog.text and PASSWORD not in caplog.text


def test_a_restart_between_two_requests_goes_unnoticed(start_replica, postgres):
    agent = start_replica("a", summaries=False).agent()
    agent.work_until_rewritten()
    postgres.stop()
    postgres.start()
    assert agent.work(tokens=10)[0].action == "appended"
