"""What each request records of how the work is going."""

import pytest

from tests.support.material import source_file, tool
from tierwise.simulator import Answer, Raw

APIS = ["chat", "anthropic", "responses", "gemini", "converse"]


def recorded(proxy):
    """Returns the user turns, repeated reads and failed calls of each request that got a bill."""
    with proxy.app.engine.parts.store.database.read() as db:
        sql = "SELECT user_turns, repeated_reads, failed_calls FROM requests WHERE cost IS NOT NULL ORDER BY number"
        return [tuple(row) for row in db.execute(sql).fetchall()]


def reads(path, **more):
    return Answer(calls=[tool("read", path=path, **more)])


@pytest.mark.parametrize("api", APIS)
def test_a_request_counts_only_what_it_added(proxy, api):
    agent = proxy.agent(api=api)
    agent.say("Fix the totals.", reads("/shop/src/größe.py"))
    agent.report(source_file(1, 100), then=Answer(calls=[tool("run", command="make test")]))
    agent.report("Exit code: 2\nboom", then=reads("src/größe.py"))
    agent.report(source_file(1, 100), then=Answer("Fixed."))
    agent.say("Thanks. Now the taxes.", Answer("Done."))

    assert recorded(proxy) == [(1, 0, 0), (0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 0, 0)]


def test_another_part_another_file_and_a_changed_file_are_no_repeats(proxy, agent):
    agent.say("Fix the totals.", reads("src/a.py"))
    agent.report(source_file(1, 100), then=reads("src/a.py", offset=200))
    agent.report(source_file(2, 100), then=reads("lib/a.py"))
    agent.report(source_file(1, 100), then=Answer(calls=[tool("write", path="src/a.py", content="x = 1")]))
    agent.report("ok", then=reads("src/a.py"))
    agent.report("x = 1", then=Answer("Fixed."))

    assert [repeats for _, repeats, _ in recorded(proxy)] == [0] * 6


@pytest.mark.parametrize("rewrite", ["on", "off"])
def test_a_read_is_a_repeat_whether_or_not_the_first_is_still_in_view(proxy, rewrite):
    agent = proxy.agent(headers={"x-tierwise-rewrite": rewrite})
    agent.work(22)
    agent.report("ok", then=reads("src/module_1.py"))
    agent.report(source_file(1, 500), then=Answer("Done."))

    assert [sum(column) for column in zip(*recorded(proxy), strict=True)] == [1, 1, 0]


@pytest.mark.store
def test_a_request_that_is_sent_again_counts_once(proxy, agent):
    agent.say("Fix the totals.", Answer(calls=[tool("run", command="make test")]))
    agent.report("Exit code: 2\nboom", then=Raw(429), status=429)
    answered = agent.send(Answer("It fails."))
    agent.post(answered.raw, Answer("It still fails."))

    assert recorded(proxy) == [(1, 0, 0), (0, 0, 1), (0, 0, 0)]
