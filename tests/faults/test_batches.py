"""Requests that share a cohort and a transaction share no fate."""

import asyncio
import contextlib

import pytest

from tierwise.archive.database import StoreError
from tierwise.archive.sqlite import Sqlite
from tierwise.server.cohorts import Cohorts


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(Sqlite(tmp_path / "data")) as opened:
        yield opened


def claim(database, *names):
    with database.write() as db:
        for name in names:
            db.execute("INSERT INTO claims VALUES (?, 0)", [name])
    return names


def claims(database):
    with database.read() as db:
        return sorted(name for (name,) in db.execute("SELECT name FROM claims"))


def together(*calls, cancelling=None):
    async def run():
        tasks = [asyncio.create_task(call) for call in calls]
        await asyncio.sleep(0)
        if cancelling is not None:
            tasks[cancelling].cancel()
        async with asyncio.timeout(30):
            return await asyncio.gather(*tasks, return_exceptions=True)

    return asyncio.run(run())


def test_writes_are_committed_together_and_before_any_writer_goes_on(database):
    async def write(name):
        return await database.run_small(claim, database, name), claims(database)

    assert together(write("a"), write("b")) == [(("a",), ["a", "b"]), (("b",), ["a", "b"])]


def test_a_write_that_fails_leaves_nothing_and_spoils_no_other(database):
    writes = [database.run_small(claim, database, *names) for names in (["a"], ["b", "a"], ["c"])]
    first, failed, last = together(*writes)
    assert (first, last) == (("a",), ("c",)) and isinstance(failed, StoreError)
    assert claims(database) == ["a", "c"]


@pytest.mark.parametrize("cancelled", [0, 1])
def test_a_cancelled_writer_strands_no_other(database, cancelled):
    results = together(*(database.run_small(claim, database, name) for name in "abc"), cancelling=cancelled)
    assert isinstance(results[cancelled], asyncio.CancelledError) and results[2] == ("c",)
    assert claims(database) == ["a", "b", "c"]


def test_a_request_that_is_nearly_ready_is_waited_for(monkeypatch):
    monkeypatch.setattr("tierwise.server.cohorts._SECONDS", 30)
    cohorts, events = Cohorts(), []

    async def request(name, late):
        for _ in range(late):
            await asyncio.sleep(0)
        events.append(f"{name} joins")
        await cohorts.join()
        events.append(f"{name} goes on")

    together(request("a", 0), request("b", 4), request("c", 50))
    assert events == ["a joins", "b joins", "a goes on", "b goes on", "c joins", "c goes on"]


def test_a_cohort_goes_on_without_the_request_that_began_it():
    cohorts = Cohorts()
    first, second = together(cohorts.join(), cohorts.join(), cancelling=0)
    assert isinstance(first, asyncio.CancelledError) and second is None


def test_a_cohort_whose_time_is_up_at_once_still_goes_on(monkeypatch):
    monkeypatch.setattr("tierwise.server.cohorts._SECONDS", 0)
    assert together(Cohorts().join()) == [None]
