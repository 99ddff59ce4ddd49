"""`archive_key_env`: all that opens the archive takes the key, and a mistake about the key costs nothing."""

import contextlib
import hashlib
import json
import sys

import pytest
import sqlcipher3

from tests.archive.encryption.scenes import KEY, SETTINGS, carry_on, contents, legible, make, plant
from tests.faults.damage import DAMAGE
from tierwise import Engine, Request, Settings
from tierwise.archive.browse import Archive
from tierwise.archive.databases.database import StoreError
from tierwise.archive.opening import open_database
from tierwise.simulator import Raw

pytestmark = pytest.mark.sqlite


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
