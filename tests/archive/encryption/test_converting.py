"""`tierwise archive encrypt` and `decrypt` change the whole archive or nothing."""

import os
import shutil
import sys
import tarfile

import pytest

from tests.archive.encryption.scenes import PLANTED, SETTINGS, carry_on, contents, legible, make, plant
from tests.released.scenes import HERE
from tierwise.archive.upkeep import rekeying

pytestmark = pytest.mark.sqlite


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
