"""--workers: several processes on one port and one archive."""

import math
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import TIMEOUT, assert_append_only, eventually, rewrites
from tierwise.archive.databases.locks import Lock
from tierwise.simulator import Answer

pytestmark = [pytest.mark.sqlite, pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")]


@pytest.fixture
def proxy(spawn_proxy, http, monkeypatch, tmp_path):
    http.headers["connection"] = "close"  # or every request would go to the same worker
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # a killed server leaves its metrics there
    return spawn_proxy(workers=2)


def workers(proxy):
    children = Path(f"/proc/{proxy.process.pid}/task/{proxy.process.pid}/children").read_text().split()
    return [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def work_on(worker, proxy, agent, steps):
    """The others are paused, so this one takes every connection."""
    others = set(workers(proxy)) - {worker}
    with Lock(proxy.data_dir / "write.lock").held(TIMEOUT):  # so that none is paused in the middle of a write
        for other in others:
            os.kill(other, signal.SIGSTOP)
    try:
        agent.work(steps)
    finally:
        for other in others:
            os.kill(other, signal.SIGCONT)


def test_workers_share_a_conversation_and_their_counts_outlive_them(proxy):
    agent = proxy.agent()
    first, second = workers(proxy)
    for worker in (first, second) * 3:
        work_on(worker, proxy, agent, 3)
    eventually(lambda: proxy.metric("tierwise_requests_total") == 18)

    os.kill(first, signal.SIGKILL)
    [replacement] = eventually(lambda: set(workers(proxy)) - {first, second})
    work_on(replacement, proxy, agent, 2)

    eventually(lambda: proxy.metric("tierwise_requests_total") == 20)
    assert proxy.metric("tierwise_overhead_seconds_count") == 20
    assert proxy.metric("tierwise_rewrites_total") == len(rewrites(agent.exchanges)) > 0
    assert len([sample for sample in proxy.samples() if sample.name == "tierwise_archive_bytes"]) == 1
    assert_append_only(agent.exchanges)
    assert proxy.archive.history(agent.exchanges[-1].conversation) == agent.history

    proxy.process.kill()
    eventually(proxy.is_closed)  # no worker outlives the server


def test_a_shutdown_takes_no_new_connection_and_finishes_what_is_open(proxy, provider):
    with ThreadPoolExecutor() as threads:
        answered = threads.submit(proxy.agent().say, "Hello.", Answer("At last.", delay=math.inf))
        eventually(lambda: provider.requests)
        proxy.process.terminate()
        try:
            eventually(proxy.is_closed)
        finally:
            provider.resume()
    assert "At last." in answered.result().response.text
    assert proxy.process.wait(TIMEOUT) == 0
