"""An archive among a user's logs is read, and neither it nor its folder changes."""

import contextlib
import sqlite3

import pytest

from tests.released.scenes import FULL, Released
from tests.replay.logs import Codex
from tierwise.archive.databases.sqlite import FILE_NAME, Sqlite
from tierwise.archive.upkeep.copying import back_up

pytestmark = pytest.mark.sqlite


def state_of(folder):
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    return folder.stat().st_mode, files


def damaged(path):
    path.write_bytes(b"No database." * 100)


def empty(path):
    path.touch()


def another_programs(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE recipes (name TEXT)")


def another_programs_with_a_version(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA user_version = 1; CREATE TABLE recipes (name TEXT)")


@pytest.mark.parametrize("make", [damaged, empty, another_programs, another_programs_with_a_version])
def test_a_file_that_only_has_an_archives_name_is_left_alone(tmp_path, replay, make):
    folder = Codex().work(2).save(tmp_path / "logs/a.jsonl").parent
    make(folder / FILE_NAME)
    before = state_of(folder)

    [skip] = replay(folder)["skipped"]

    assert skip["path"].endswith(FILE_NAME) and skip["reason"] == "unreadable"
    assert state_of(folder) == before


def test_a_backup_is_left_as_it_was(tmp_path, proxy, replay):
    proxy.agent().say("Hello.")
    proxy.settle()
    backup = tmp_path / "backup"
    with contextlib.closing(Sqlite(proxy.data_dir)) as database:
        back_up(database, backup, key=None)
    backup.chmod(0o750)
    before = state_of(backup)

    assert replay(backup)["requests"] == 1
    assert state_of(backup) == before


def test_an_archive_of_an_older_format_is_not_upgraded(tmp_path, replay):
    folder = Released(FULL, tmp_path, None).data_dir
    before = state_of(folder)

    assert replay(folder)["requests"]
    assert state_of(folder) == before
