"""Each write is a transaction of its own, so writes that arrive together share no fate."""

import asyncio
import contextlib
import threading

import pytest

from tierwise.archive.databases.database import StoreError
from tierwise.archive.databases.in_memory import InMemory
from tierwise.archive.databases.sqlite import Sqlite


@pytest.fixture
def on_disk(tmp_path):
    with contextlib.closing(Sqlite(tmp_path / "data")) as database:
        yield database


@pytest.fixture
def in_memory():
    with contextlib.closing(InMemory()) as database:
        yield database


@pytest.fixture(params=["on_disk", "in_memory"])
def database(request):
    return request.getfixturevalue(request.param)


def claim(database, *names):
    with database.write() as db:
        for name in names:
            db.execute("INSERT INTO claims VALUES (?, 0)", [name])
    return names


def claims(database):
    with database.read() as db:
        return sorted(name for (name,) in db.execute("SELECT name FROM claims"))


async def test_a_write_is_committed_before_its_writer_goes_on(database):
    await database.run(claim, database, "a")

    assert await database.look(claims, database) == ["a"]


async def test_a_write_that_fails_leaves_nothing_and_spoils_no_other(database):
    writes = [database.run(claim, database, *names) for names in (["a"], ["b", "a"], ["c"])]

    first, failed, last = await asyncio.gather(*writes, return_exceptions=True)

    assert (first, last) == (("a",), ("c",))
    assert isinstance(failed, StoreError)
    assert claims(database) == ["a", "c"]


@pytest.mark.parametrize("cancelled", [0, 1])
async def test_the_write_of_a_cancelled_writer_is_done_and_strands_no_other(on_disk, cancelled):
    gate = threading.Event()
    holding_the_thread = asyncio.create_task(on_disk.run(gate.wait))
    writers = [asyncio.create_task(on_disk.run(claim, on_disk, name)) for name in "abc"]
    await asyncio.sleep(0)  # all are in the queue

    writers[cancelled].cancel()
    await asyncio.wait([writers[cancelled]])
    gate.set()
    await holding_the_thread

    assert writers[cancelled].cancelled()
    assert await writers[2] == ("c",)
    assert claims(on_disk) == ["a", "b", "c"]


def test_threads_may_write_at_once(database):
    names = [f"{number:03}" for number in range(40)]
    threads = [threading.Thread(target=claim, args=[database, name, f"{name}+"]) for name in names]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert claims(database) == sorted([*names, *(f"{name}+" for name in names)])
