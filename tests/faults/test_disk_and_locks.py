"""The archive can't be written for a while. Requests go on with the last view, and what was missed is stored later."""

import contextlib
import fcntl
import resource
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.faults.checks import assert_archived
from tests.recall.scenes import READ, SECRET, bury, go_on, results
from tests.support import TIMEOUT, assert_append_only, eventually, marks, prose
from tierwise.archive.databases import database, locks, sqlite
from tierwise.simulator import Answer

pytestmark = pytest.mark.sqlite
FAIL_OPENS = "tierwise_fail_open_total"


def limit_files(proxy, size):
    resource.prlimit(proxy.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.parametrize("killed", [False, True], ids=["freed", "killed"])
def test_a_full_disk(fork_proxy, http, killed):
    proxy = fork_proxy(summaries=False)
    agent = bury(proxy.agent(stream=True))
    known = proxy.archive.sql("SELECT hash, data FROM blobs")
    limit_files(proxy, (proxy.data_dir / "archive.db-wal").stat().st_size + 6000)  # in mid-page of the next write
    agent.may_fail_open = True
    during = [*agent.work(3), go_on(agent, Answer(calls=[READ]), Answer("Found."))]
    assert {exchange.action for exchange in during} == {"fail-open"}
    assert marks(during[-1].messages) and SECRET in results(during[-1].sent)[-1]
    assert proxy.metric(FAIL_OPENS, stage="store") == 4
    assert "fail-open (store)" in proxy.output
    assert (http.get(f"{proxy.url}/healthz").status_code, http.get(f"{proxy.url}/readyz").status_code) == (200, 503)

    proxy.restart() if killed else limit_files(proxy, resource.RLIM_INFINITY)
    agent.may_fail_open = False
    agent.work(2)
    assert http.get(f"{proxy.url}/readyz").status_code == 200
    assert set(known) <= set(proxy.archive.sql("SELECT hash, data FROM blobs"))
    assert_archived(proxy, agent)
    assert_append_only(agent.exchanges[: -2 if killed else None])  # a round that was never stored dies with it


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_disk_that_fills_in_mid_checkpoint_is_not_taken_for_damage(fork_proxy):
    proxy = fork_proxy()
    agent = proxy.agent()
    agent.work(10)
    limit_files(proxy, proxy.archive.path.stat().st_size + 10_000)
    proxy.process.terminate()
    proxy.process.join()
    assert (proxy.data_dir / "archive.db-wal").stat().st_size > 0
    proxy.start()
    agent.work(2)
    assert_archived(proxy, agent)
    assert_append_only(agent.exchanges)


@contextlib.contextmanager
def write_lock(proxy):
    with open(proxy.data_dir / "write.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def foreign_transaction(proxy):
    with contextlib.closing(sqlite3.connect(proxy.archive.path, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


@pytest.fixture
def waits(monkeypatch):
    """Notes each wait for a lock, and holds it until `go` is set. For the store, time stands still meanwhile."""
    stopped_clock = SimpleNamespace(monotonic=lambda: 1.0)

    class Waits(list):
        go, retry_until = threading.Event(), staticmethod(locks.retry_until)

        def __call__(self, attempt, timeout):
            if timeout > 0 and not attempt():
                self.append(threading.current_thread().name)
                self.go.wait(TIMEOUT)
                self.retry_until(attempt, 0)
            elif timeout <= 0:
                self.retry_until(attempt, 0)

    noted = Waits()
    for module in (locks, sqlite):
        monkeypatch.setattr(module, "retry_until", noted)
        monkeypatch.setattr(module, "time", stopped_clock)
    monkeypatch.setattr(database, "_DEADLINE", TIMEOUT)
    return noted


@pytest.mark.parametrize("locked", [write_lock, foreign_transaction])
def test_a_locked_store_makes_one_request_wait_and_never_the_event_loop(start_proxy, provider, http, waits, locked):
    proxy = start_proxy(budget=4000, summaries=False)
    agent = proxy.agent()
    agent.work_until_rewritten()
    reader = proxy.agent(stream=True)
    reader.history.append({"role": "user", "content": "Hello"})
    lines = reader.open(Answer("onetwosix", stall_after=2)).iter_lines()
    assert any('"one"' in line for line in lines)
    agent.may_fail_open = True
    crowd = [agent.fork() for _ in range(12)]

    with locked(proxy), ThreadPoolExecutor(len(crowd)) as pool:
        calls = [pool.submit(each.report, f"Result {n}.") for n, each in enumerate(crowd)]
        eventually(lambda: waits)
        provider.resume()
        assert any('"six"' in line for line in lines)
        assert http.get(f"{proxy.url}/healthz").status_code == 200
        assert not any(call.done() for call in calls)
        waits.go.set()
        assert {call.result().action for call in calls} == {"fail-open"}
        assert "data: [DONE]" in list(lines)
        assert http.get(f"{proxy.url}/readyz").status_code == 503
    assert len(waits) == 1 and waits[0].startswith("archive")
    assert proxy.metric(FAIL_OPENS, stage="store") == len(crowd)

    for each in crowd[:3]:
        each.may_fail_open = False
        each.say("Go on.")
        assert_append_only(each.exchanges)
        assert_archived(proxy, each)


def test_a_branch_that_was_not_stored_keeps_its_view_though_another_is_rewritten(start_proxy, waits):
    proxy = start_proxy(budget=8000, summaries=False, models={"*": {"cache_read": 0.3}})
    agent = proxy.agent()
    agent.work_until_rewritten()
    agent.work(7)
    agent.may_fail_open = True
    twin = agent.fork()
    waits.go.set()
    with write_lock(proxy):
        assert agent.report("Left.", then=Answer("I went left.")).action == "fail-open"
        assert twin.report("Right.", then=Answer("I went right.")).action == "fail-open"

    assert agent.say(prose("paste", 100)).action == "rewritten"
    twin.say("Go on.")
    assert_append_only(twin.exchanges)


def test_a_lock_that_is_soon_released_is_waited_for(agent, proxy, waits):
    agent.work(2)
    with ThreadPoolExecutor(1) as pool:
        with write_lock(proxy):
            call = pool.submit(agent.work)
            eventually(lambda: waits)
        waits.go.set()
        assert call.result()[0].action == "forwarded"
    assert_archived(proxy, agent)
