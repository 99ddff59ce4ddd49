"""A damaged archive is reported, and left as it is for whoever will mend it."""

import subprocess
import sys

import pytest

from tests.faults.checks import assert_archived
from tests.faults.damage import DAMAGE, overwrite
from tests.support import TIMEOUT, assert_append_only, marks
from tierwise.archive.databases.database import StoreError
from tierwise.archive.databases.sqlite import Sqlite

PAGE = 4096


def files(proxy):
    """An empty log is the same as none."""
    found = (proxy.data_dir / name for name in ("archive.db", "archive.db-wal"))
    return [path.read_bytes() if path.exists() else b"" for path in found]


@pytest.fixture
def used(start_proxy):
    """A proxy whose file holds a rewritten conversation, and that conversation's agent."""
    proxy = start_proxy(budget=4000, summaries=False)
    agent = proxy.agent()
    agent.work_until_rewritten()
    proxy.restart()
    agent.may_fail_open = True
    return proxy, agent


@pytest.mark.sqlite
def test_a_damaged_file_stops_the_start(used):
    proxy, _ = used
    proxy.stop()
    sound = proxy.archive.path.read_bytes()
    for name in DAMAGE.keys() - {"emptied"}:
        proxy.archive.path.write_bytes(sound)
        DAMAGE[name](proxy.archive.path)
        before = files(proxy)
        with pytest.raises(StoreError, match=r"archive\.db.*damaged.*restore"):
            Sqlite(proxy.data_dir)
        assert files(proxy) == before, name


@pytest.mark.sqlite
def test_the_log_that_a_kill_left_is_not_copied_into_a_damaged_file(fork_proxy):
    proxy = fork_proxy()
    agent = proxy.agent()
    agent.work(10)
    proxy.process.terminate()
    proxy.process.join()
    proxy.start()
    agent.work()
    proxy.stop()
    sound = files(proxy)
    assert all(sound)
    for name in ("garbage header", "cut in half", "emptied"):
        DAMAGE[name](proxy.archive.path)
        before = files(proxy)
        with pytest.raises(StoreError, match="restore"):
            Sqlite(proxy.data_dir)
        assert files(proxy) == before, name
        proxy.archive.path.write_bytes(sound[0])
    proxy.start()
    assert_archived(proxy, agent)


@pytest.mark.sqlite
def test_serve_says_so_without_a_traceback(tmp_path, provider):
    (tmp_path / "archive.db").write_bytes(garbage := b"not a database" * 500)
    command = ["serve", "--port=0", f"--data-dir={tmp_path}", f"--upstream={provider.url}"]
    ended = subprocess.run(
        [sys.executable, "-m", "tierwise", *command], capture_output=True, text=True, timeout=TIMEOUT
    )
    assert ended.returncode == 1
    assert "is damaged" in ended.stderr and "Traceback" not in ended.stderr
    assert (tmp_path / "archive.db").read_bytes() == garbage


@pytest.mark.sqlite
@pytest.mark.parametrize("name", ["garbage header", "cut in half", "emptied", "replaced", "a page"])
def test_damage_while_running_ends_all_writing(eager_checkpoints, used, http, caplog, name):
    proxy, agent = used
    [(page,)] = proxy.archive.sql("SELECT rootpage FROM sqlite_master WHERE name = 'nodes'")
    if name == "a page":
        overwrite(proxy.archive.path, (page - 1) * PAGE, PAGE)
    else:
        agent.work()  # so that the log and the caches hide it for a while
        DAMAGE[name](proxy.archive.path)
    damaged = proxy.archive.path.read_bytes()

    last = agent.work(6)[-1]
    assert last.action == "fail-open" and marks(last.messages)
    assert_append_only(agent.exchanges)
    assert "is damaged" in caplog.text
    assert proxy.metric("tierwise_fail_open_total", stage="store") > 0
    assert http.get(f"{proxy.url}/readyz").status_code == 503
    log = files(proxy)[1]
    agent.work()
    proxy.stop()
    assert files(proxy) == [damaged, log]


@pytest.mark.sqlite
def test_damage_that_no_request_met_is_seen_before_closing(used):
    proxy, agent = used
    agent.work()
    DAMAGE["garbage header"](proxy.archive.path)
    before = files(proxy)
    proxy.stop()
    assert files(proxy) == before


@pytest.mark.sqlite
def test_a_vacuum_by_another_program_is_not_taken_for_damage(eager_checkpoints, used):
    proxy, agent = used
    proxy.archive.sql("CREATE TABLE ballast AS SELECT zeroblob(2000000)")
    agent.may_fail_open = False
    agent.work(5)
    for statement in ("DROP TABLE ballast", "VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
        proxy.archive.sql(statement)
    assert proxy.archive.path.stat().st_size < 1_000_000
    agent.work(8)
    assert_archived(proxy, agent)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE blobs SET data = ? WHERE hash IN (SELECT view FROM requests)",
        "UPDATE requests SET view = ?",
        "UPDATE requests SET state = ?",
    ],
    ids=["unreadable view", "missing view", "unreadable state"],
)
def test_a_damaged_view_costs_one_whole_request_and_is_made_anew(used, caplog, statement):
    proxy, agent = used
    proxy.archive.sql(statement, b"\xa5" * 16)
    known = proxy.archive.sql("SELECT hash, data FROM blobs")
    [whole] = agent.work()
    assert (whole.action, whole.sent.raw) == ("fail-open", whole.raw)
    assert f"conversation {whole.conversation} is damaged" in caplog.text
    assert_archived(proxy, agent)

    agent.may_fail_open = False
    agent.work_until_rewritten()
    assert_append_only([agent.exchanges[-1], *agent.work()])
    assert_archived(proxy, agent)
    assert set(known) <= set(proxy.archive.sql("SELECT hash, data FROM blobs"))
