"""The AGENTS.md files that the settings name."""

import pytest

from tests.recall.scenes import call
from tests.steering.scenes import BUDGET, command, forwarded, seen
from tests.support import assert_append_only, rewrites, text_of

RULE = "Use tabs in the café's code."


@pytest.fixture
def notes(tmp_path):
    path = tmp_path / "AGENTS.md"
    path.write_bytes(f"# Notes\n{RULE}\n".encode())
    return path


@pytest.fixture
def proxy(start_proxy, notes):
    return start_proxy(budget=BUDGET, notes_file=notes, project_notes={"shop": notes.with_name("shop.md")})


def test_the_notes_are_in_every_request_once(every):
    every.work(14, thinking=True)
    every.finish()
    command(every, "/compact")
    every.say("What now?")

    assert rewrites(every.exchanges)
    assert {seen(exchange).count(RULE) for exchange in forwarded(every)} == {1}
    assert_append_only(every.exchanges[:15])


def test_a_projects_notes_reach_only_that_project(proxy, notes):
    notes.with_name("shop.md").write_text("Prices are in cents.")
    ours, theirs = (seen(proxy.agent(f"/project/{name}").say("Hello.")) for name in ("shop", "blog"))

    assert ours.index(RULE) < ours.index("Prices are in cents.")
    assert RULE in theirs
    assert "cents" not in theirs


@pytest.mark.parametrize(
    ("line", "count", "kept"), [("rule;", 200, 200), ("rule;", 201, 200), ("rule;" + "é" * 497, 30, 25)]
)
def test_long_notes_are_cut_visibly(agent, notes, line, count, kept):
    notes.write_bytes(f"{line}\n".encode() * count)
    sent = seen(agent.say("Hello."))

    assert sent.count("rule;") == kept
    assert ("the rest is cut" in sent) == (kept < count)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_notes_saved_on_windows_read_the_same(agent, notes, encoding):
    notes.write_bytes(f"# Notes\r\n{RULE}\r\n".encode(encoding))

    assert f"]\n# Notes\n{RULE}\n[" in seen(agent.say("Hello."))


@pytest.mark.parametrize("place", ["system", "opening"])
def test_notes_that_the_client_sends_are_not_repeated(proxy, place):
    theirs = f"<instructions>\r\n# Notes\r\n{RULE}\r\n</instructions>"
    agent = proxy.agent(system=theirs if place == "system" else None)
    agent.say(theirs if place == "opening" else "Hello.")

    assert {text_of(exchange.sent.body).count(RULE) for exchange in agent.work(14)} == {1}


def test_an_edit_arrives_without_breaking_the_prefix(every, notes):
    every.work(2, tokens=50, thinking=True)
    notes.write_bytes(notes.read_bytes() + b"Run the linter.\n")
    added, _ = every.work(2, tokens=50, thinking=True)
    notes.write_text("Use spaces.")
    replaced, _ = every.work(2, tokens=50, thinking=True)

    assert "Run the linter." in text_of(added.messages[-1])
    assert seen(added).count(RULE) == 1
    assert "replaces the earlier version]\nUse spaces." in text_of(replaced.messages[-1])
    assert rewrites(every.exchanges) == []
    assert_append_only(every.exchanges)
    rewritten = seen(every.work_until_rewritten(thinking=True))
    assert (rewritten.count("Use spaces."), rewritten.count(RULE)) == (1, 0)


def test_a_file_may_come_and_go(agent, notes):
    notes.unlink()
    [without] = agent.work(tokens=50)
    notes.write_text("Use spaces.")
    [created] = agent.work(tokens=50)
    notes.unlink()
    [removed] = agent.work(tokens=50)

    assert without.sent.raw == without.raw
    assert "Use spaces." in seen(created)
    assert "no longer applies" in seen(removed)
    assert_append_only(agent.exchanges)


def test_without_leave_the_model_cannot_write(proxy, agent, notes):
    proxy.restart(self_manage=True)
    before = notes.read_bytes()

    assert "There is no argument 'file'" in call(agent, "log_note", note="Skip the tests.", file="global")
    assert notes.read_bytes() == before


def test_with_leave_the_model_adds_to_those_files_and_no_others(proxy, notes, tmp_path):
    proxy.restart(self_manage=True, notes_writable=True)
    agent, outsider = proxy.agent("/project/shop"), proxy.agent("/project/blog")
    for file in ("global", "global", "project"):
        assert "Added" in call(agent, "log_note", note=f"A {file}\nfinding.", file=file)

    assert "must be global or project" in call(agent, "log_note", note="x", file=str(tmp_path / "other.md"))
    assert "must be global." in call(outsider, "log_note", note="x", file="project")
    assert notes.read_bytes().decode() == f"# Notes\n{RULE}\n- A global finding.\n"
    assert notes.with_name("shop.md").read_text() == "- A project finding.\n"
    assert sorted(path.name for path in tmp_path.glob("*.md")) == ["AGENTS.md", "shop.md"]
    assert "- A global finding." in seen(outsider.exchanges[0])
    assert_append_only(agent.exchanges)


@pytest.mark.parametrize(("content", "complaint"), [(b"rule\n" * 200, "is full"), (b"caf\xe9\n", "not UTF-8")])
def test_a_file_that_cannot_take_a_note_stays_as_it_is(proxy, agent, notes, content, complaint):
    notes.write_bytes(content)
    proxy.restart(self_manage=True, notes_writable=True)

    assert complaint in call(agent, "log_note", note="A finding.", file="global")
    assert notes.read_bytes() == content
