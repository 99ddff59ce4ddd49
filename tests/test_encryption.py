"""`archive_key_env`: nothing on disk can be read without the key, and a mistake about the key costs nothing."""

import contextlib
import hashlib
import json
import os
import shutil
import sys
import tarfile

import pytest
import sqlcipher3

from tests.faults.test_damage import DAMAGE
from tests.memory.scenes import PRIYA, tell
from tests.recall.scenes import go_on
from tests.released.scenes import HERE
from tests.support import assert_append_only, prose
from tests.support.command_line import run_command
from tierwise import Engine, Request, Settings
from tierwise.archive import connecting, rekeying
from tierwise.archive.browse import Archive
from tierwise.archive.database import StoreError
from tierwise.archive.keys import key_in
from tierwise.archive.opening import open_database
from tierwise.archive.sqlite import Sqlite
from tierwise.simulator import Raw

pytestmark = pytest.mark.sqlite

KEY = """ sesame'"; DROP TABLE meta; -- ключ x'00'\n"""
PLANTED = ["Quillfeather", "ottoline", "Priya", "CREATE TABLE"]  # a title, a user, a fact and the schema
SETTINGS = {"memory": True, "summaries": False, "dream_tokens_per_day": 0}


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("THE_KEY", KEY)
    monkeypatch.setenv("OTHER_KEY", "another sesame")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def command(data):
    def run(*words, key="THE_KEY", status=0, at=("--data-dir", data)):
        with pytest.MonkeyPatch.context() as patch:
            if key:
                patch.setenv("TIERWISE_ARCHIVE_KEY_ENV", key)
            output = run_command(*words, *at, status=status).output
        assert "sesame" not in output
        return output

    return run


def plant(proxy):
    tell(proxy, PRIYA)
    agent = proxy.agent(user="ottoline")
    agent.say("Quillfeather is the code name.")
    agent.say(prose("long enough for its count to be kept", 5000))
    proxy.settle()
    return agent


def make(data, key="THE_KEY"):
    Sqlite(data, key=key and key_in(key)).close()


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def legible(folder):
    return [word for word in PLANTED if any(word.encode() in raw for raw in contents(folder).values())]


def carry_on(agent):
    before = agent.exchanges[-1]
    after = go_on(agent)
    assert after.conversation == before.conversation
    assert_append_only([before, after])


def test_no_file_gives_anything_away(start_proxy, command, data, tmp_path):
    proxy = start_proxy(archive_key_env="THE_KEY", **SETTINGS)
    agent = plant(proxy)
    command("archive", "backup", tmp_path / "backup")

    assert contents(data)["archive.db-wal"]
    assert legible(tmp_path) == []
    proxy.restart(data_dir=tmp_path / "backup")
    carry_on(agent)
    assert contents(data).keys() == {"archive.db", "write.lock"}


def test_every_command_takes_the_key(start_proxy, command, data, provider):
    proxy = start_proxy(archive_key_env="THE_KEY", **SETTINGS)
    conversation = plant(proxy).exchanges[-1].conversation
    provider.improvise = lambda request: Raw(200, b'{"data": []}')

    assert "ottoline" in command("archive", "list")
    assert conversation in command("archive", "search", "quillfeather")
    assert "Priya" in command("memory", "list", "--all")
    assert "is encrypted and sound" in command("doctor", "--port=0", "--upstream", provider.url)
    assert json.loads(command("stats", "--json"))
    assert json.loads(command("replay", data, "--json", at=()))
    command("memory", "forget", "f1", "--yes")
    command("archive", "erase", conversation, "--yes")
    assert "still over" in command("archive", "prune", "--max-size", "1KB", status=1)
    assert "is sound: 1 conversation" in command("archive", "verify")


async def test_the_library_takes_the_key(data):
    settings = Settings(data_dir=data, archive_key_env="THE_KEY")
    body = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "Quillfeather"}]}

    async with Engine(settings) as engine:
        await engine.prepare(Request("chat", body))

    with contextlib.closing(open_database(settings, create=False)) as database:
        assert [each.title for each in Archive(database).conversations()] == ["Quillfeather"]
    assert legible(data) == []


def test_moving_to_postgresql_says_that_the_copy_is_plain(start_proxy, command, postgres):
    proxy = start_proxy(archive_key_env="THE_KEY", **SETTINGS)
    plant(proxy)
    proxy.stop()
    store = ("--store", postgres.emptied())

    assert "not encrypted" in command("archive", "move", *store)
    assert "encrypts only SQLite" in command("archive", "list", *store, status=1)
    assert "ottoline" in command("archive", "list", *store, key=None)


def test_the_key_is_derived_once_and_sqlciphers_own_tools_take_it(start_proxy, data, monkeypatch):
    derived = []
    derive = hashlib.pbkdf2_hmac
    monkeypatch.setattr(hashlib, "pbkdf2_hmac", lambda *values: derived.append(1) or derive(*values))
    proxy = start_proxy(archive_key_env="THE_KEY")
    agent = proxy.agent()
    agent.work_until_rewritten()
    proxy.restart()
    carry_on(agent)
    proxy.stop()

    assert len(derived) == 1
    with contextlib.closing(sqlcipher3.connect(data / "archive.db")) as db:
        db.execute("PRAGMA key = '{}'".format(KEY.replace("'", "''")))
        assert db.execute("SELECT COUNT(*) FROM conversations").fetchall() == [(1,)]


def test_the_way_in_a_new_key_and_the_way_out(start_proxy, command, data):
    proxy = start_proxy(**SETTINGS)
    agent = plant(proxy)
    proxy.stop()
    assert legible(data) == PLANTED and (data / "token-counts").exists()

    for words, key, then in [
        (["encrypt"], "THE_KEY", "THE_KEY"),
        (["encrypt", "--old-key-env", "THE_KEY"], "OTHER_KEY", "OTHER_KEY"),
        (["decrypt"], "OTHER_KEY", None),
    ]:
        assert "2 conversations" in command("archive", *words, key=key)
        assert legible(data) == ([] if then else PLANTED)
        assert contents(data).keys() == {"archive.db", "write.lock"}
        assert (data / "archive.db").stat().st_mode & 0o777 == 0o600
        proxy.restart(archive_key_env=then)
        carry_on(agent)
        proxy.stop()


def test_an_archive_of_format_1_goes_in_and_out_whole(command, tmp_path):
    with tarfile.open(HERE / "format-1.tar.xz") as released:
        released.extractall(tmp_path / "old", filter="data")
    [file] = (tmp_path / "old").rglob("archive.db")
    at = ("--data-dir", file.parent)
    copy = shutil.copytree(file.parent, tmp_path / "copy")
    exported = command("archive", "export", key=None, at=("--data-dir", copy))

    command("archive", "encrypt", at=at)
    assert "is sound" in command("archive", "verify", at=at)
    command("archive", "decrypt", at=at)

    assert exported and command("archive", "export", key=None, at=at) == exported


MISTAKES = {
    "a wrong key": ("THE_KEY", "OTHER_KEY", "OTHER_KEY holds the wrong key"),
    "no key": ("THE_KEY", None, "is encrypted; set archive_key_env"),
    "a key for a plain archive": (None, "THE_KEY", "tierwise archive encrypt"),
    "an unset variable": ("THE_KEY", "NO_SUCH_KEY", "NO_SUCH_KEY is not set"),
    "an empty variable": ("THE_KEY", "EMPTY_KEY", "EMPTY_KEY is empty"),
    "the key in place of its name": ("THE_KEY", "sesame", "not the key"),
    "no extra": ("THE_KEY", "THE_KEY", "extra [encryption]"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_has_its_own_error_and_changes_nothing(command, data, provider, monkeypatch, capfd, mistake):
    made_with, key, words = MISTAKES[mistake]
    provider.improvise = lambda request: Raw(200, b'{"data": []}')
    monkeypatch.setenv("EMPTY_KEY", "")
    make(data, made_with)
    before = contents(data)
    if mistake == "no extra":
        monkeypatch.setitem(sys.modules, "sqlcipher3", None)

    serving = ("--port=0", "--upstream", provider.url)
    for attempt in (("archive", "verify"), ("memory", "list"), ("serve", *serving), ("doctor", *serving)):
        output = command(*attempt, key=key, status=1)
        assert words in output and "damaged" not in output and "afresh" not in output
    assert contents(data) == before
    assert "hmac" not in capfd.readouterr().err


def test_without_its_key_no_plain_archive_is_begun(command, data, provider):
    command("serve", "--port=0", "--upstream", provider.url, key="NO_SUCH_KEY", status=1)

    assert not data.exists()


def test_the_log_that_a_kill_left_outlasts_a_wrong_key(spawn_proxy, command, data, monkeypatch):
    monkeypatch.setenv("TIERWISE_ARCHIVE_KEY_ENV", "THE_KEY")
    proxy = spawn_proxy()
    proxy.agent(user="ottoline").say("Hello.")
    assert "is in use" in command("archive", "decrypt", status=1)
    proxy.stop()
    monkeypatch.delenv("TIERWISE_ARCHIVE_KEY_ENV")
    before = contents(data)

    for key in ("OTHER_KEY", None):
        command("archive", "list", key=key, status=1)

    assert contents(data) == before and "sesame" not in proxy.output
    command("archive", "decrypt")
    assert "ottoline" in command("archive", "list", key=None)


@pytest.mark.parametrize("name", sorted(DAMAGE.keys() - {"emptied"}))
def test_damage_is_not_taken_for_a_wrong_key(data, name):
    make(data)
    DAMAGE[name](data / "archive.db")

    with pytest.raises(StoreError, match="damaged"):
        make(data)


def test_an_archive_that_is_in_use_is_left_alone(proxy, command):
    agent = proxy.agent()
    agent.say("Hello.")
    proxy.restart()  # a server that has been idle since its start counts too

    assert "is in use" in command("archive", "encrypt", status=1)
    carry_on(agent)


def test_a_conversion_that_is_not_needed_says_so(command, data):
    make(data, key=None)
    assert "no key to change or remove" in command("archive", "decrypt", status=1)
    assert "set archive_key_env" in command("archive", "encrypt", key=None, status=2)
    command("archive", "encrypt")
    assert "encrypted already" in command("archive", "encrypt", status=1)


def test_encrypting_without_the_extra_changes_nothing(command, data, monkeypatch):
    make(data, key=None)
    before = contents(data)
    monkeypatch.setitem(sys.modules, "sqlcipher3", None)

    assert "extra [encryption]" in command("archive", "encrypt", status=1)
    assert contents(data) == before


def test_a_copy_that_reads_back_badly_replaces_nothing(proxy, command, data, monkeypatch):
    proxy.agent(user="ottoline").say("Hello.")
    proxy.stop()
    back_up = rekeying.back_up

    def on_a_bad_disk(source, directory, key):
        back_up(source, directory, key)
        with (directory / "archive.db").open("r+b") as file:
            file.seek(-100, os.SEEK_END)
            file.write(bytes(50))

    monkeypatch.setattr(rekeying, "back_up", on_a_bad_disk)
    command("archive", "encrypt", status=1)

    assert contents(data).keys() == {"archive.db", "write.lock"}
    assert "ottoline" in command("archive", "list", key=None)


def test_the_plain_copy_that_a_killed_decrypt_left_goes_at_the_next_start(data):
    make(data)
    make(data / "rekeying", key=None)

    make(data)

    assert legible(data) == []


def test_a_mirror_is_refused_and_so_is_one_left_from_before(start_proxy, command, tmp_path, monkeypatch):
    mirror = tmp_path / "mirror"
    proxy = start_proxy(mirror_dir=mirror)
    proxy.agent().say("Hello.")
    proxy.settle()
    proxy.stop()

    with monkeypatch.context() as patch:
        patch.setenv("TIERWISE_MIRROR_DIR", str(mirror))
        assert "mirror_dir: would keep in plain files" in command("archive", "encrypt", status=1)
    assert f"the mirror in {mirror} still holds" in command("archive", "encrypt", status=1)
    mirror.rename(tmp_path / "elsewhere")
    command("archive", "encrypt")


@pytest.mark.skipif(sys.platform != "linux", reason="finds unlinked files in /proc")
def test_the_temporary_file_of_a_vacuum_is_encrypted(data, monkeypatch):
    seen = []
    connect = connecting.Connector.connect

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
        monkeypatch.setattr(connecting.Connector, "connect", watched)
        database.vacuum()

    assert any(seen) and not any(b"Quillfeather" in raw for raw in seen)
