"""Nothing on disk can be read without the key."""

import contextlib
import os
import sys

import pytest

from tests.archive.encryption.scenes import SETTINGS, carry_on, contents, legible, plant
from tierwise.archive.databases import sqlite_connector
from tierwise.archive.databases.keys import key_in
from tierwise.archive.databases.sqlite import Sqlite

pytestmark = pytest.mark.sqlite


def test_no_file_gives_anything_away(start_proxy, command, data, tmp_path):
    proxy = start_proxy(archive_key_env="THE_KEY", **SETTINGS)
    agent = plant(proxy)
    command("archive", "backup", tmp_path / "backup")

    assert contents(data)["archive.db-wal"]
    assert legible(tmp_path) == []
    proxy.restart(data_dir=tmp_path / "backup")
    carry_on(agent)
    assert contents(data).keys() == {"archive.db", "write.lock"}


@pytest.mark.skipif(sys.platform != "linux", reason="finds unlinked files in /proc")
def test_the_temporary_file_of_a_vacuum_is_encrypted(data, monkeypatch):
    seen = []
    connect = sqlite_connector.Connector.connect

    def look():
        for entry in os.scandir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                if "etilqs" in os.readlink(entry.path):
                    with open(entry.path, "rb") as file:
                        seen.append(file.read(1_000_000))

    def watched(*arguments):
        db = connect(*arguments)
        db.set_progress_handler(look, 2000)
        return db

    with contextlib.closing(Sqlite(data, key=key_in("THE_KEY"))) as database:
        with database.write() as db:
            db.executemany("INSERT INTO meta VALUES (?, ?)", [(str(n), "Quillfeather" * 300) for n in range(4000)])
        monkeypatch.setattr(sqlite_connector.Connector, "connect", watched)
        database.vacuum()

    assert any(seen) and not any(b"Quillfeather" in raw for raw in seen)
