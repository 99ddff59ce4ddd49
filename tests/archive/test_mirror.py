"""`mirror_dir` keeps each conversation as plain files."""

import pytest

from tests.support import eventually
from tests.support.command_line import archive
from tierwise.simulator import Answer

pytestmark = pytest.mark.store


@pytest.fixture
def root(tmp_path):
    return tmp_path / "mirror"


@pytest.fixture
def proxy(start_proxy, root):
    return start_proxy(mirror_dir=root, single_user=True)


def texts(root, pattern="m*.txt"):
    return [path.read_text() for path in sorted(root.rglob(pattern))]


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_a_conversation_is_mirrored_as_it_grows(proxy, root, api):
    agent = proxy.agent(api=api, headers={"x-tierwise-user": "ann"})
    folder = root / "local" / "ann" / agent.say("Name a colour.", Answer("Teal.")).conversation
    eventually(lambda: texts(folder) == ["m1 user\nName a colour.\n", "m2 assistant\nTeal.\n"])
    agent.say("Another.", Answer("Mauve."))
    proxy.stop()
    assert texts(folder)[2:] == ["m3 user\nAnother.\n", "m4 assistant\nMauve.\n"]
    assert "You are a careful engineer." in texts(folder, "system.*")[0]
    assert all(path.stat().st_mode & 0o077 == 0 for path in [root, *root.rglob("*")])


def test_a_regenerated_answer_is_set_aside(proxy, agent, root):
    agent.say("Name a colour.", Answer("Mauve."))
    eventually(lambda: len(texts(root)) == 2)
    agent.history.pop()
    agent.send(Answer("Teal."))
    proxy.stop()
    assert texts(root, "*.other.txt") == ["m2 assistant (not continued)\nMauve.\n"]
    assert len(texts(root)) == 3


def test_any_name_gets_one_folder_of_its_own(proxy, root):
    names = ["", "_", "..", "../out", "a/b", "a-b", "Ann", "ann", "é" * 300, "nul\0 \ud83d"]
    for name in names:
        proxy.agent(user=name).say("Hello.")
    proxy.stop()
    assert len({path.parent.parent.name.lower() for path in root.glob("local/*/*/about.txt")}) == len(names)


def test_it_catches_up_with_what_it_missed(start_proxy, root):
    proxy = start_proxy()
    proxy.agent().work(3)
    proxy.restart(mirror_dir=root)
    proxy.stop()
    whole = texts(root)
    assert len(whole) == 6
    cut_short = sorted(root.rglob("m*.txt"))[2]
    cut_short.rename(cut_short.with_name(".partial"))
    proxy.start()
    proxy.stop()
    assert texts(root) == whole and not texts(root, ".partial")


def test_a_mirror_that_cannot_be_written_fails_no_request(start_proxy, root, caplog):
    root.write_text("in the way")
    proxy = start_proxy(mirror_dir=root)
    assert proxy.agent().say("Hello.").action == "forwarded"
    eventually(lambda: "mirror_dir: can't update" in caplog.text)
    root.unlink()
    proxy.stop()
    assert len(texts(root)) == 2


def test_erasing_removes_the_folder_without_being_told_of_the_mirror(proxy, root):
    for name in ("ann", "bob"):
        proxy.agent(user=name).say("Hello.")
    eventually(lambda: len(texts(root)) == 4)
    archive(proxy, "erase", "--user=ann", "--yes")
    assert [path.name for path in (root / "local").iterdir()] == ["bob"]
