"""`tierwise archive`, run against the data directory of a proxy that is serving."""

import json

import pytest

from tests.support import assert_append_only
from tests.support.command_line import run_command
from tierwise.archive.tables import blobs
from tierwise.simulator import Answer, flavours

pytestmark = pytest.mark.store

every_api = pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])


@pytest.fixture
def archive(proxy):
    return lambda *words, **options: run_command("archive", *words, "--data-dir", proxy.data_dir, **options).output


def records(output, kind=None):
    return [record for record in map(json.loads, output.splitlines()) if kind in (None, record.get("type"))]


def column(proxy, sql):
    return [value for (value,) in proxy.archive.sql(sql)]


def test_list_filters_and_shows_savings_newest_first(proxy, archive, clock):
    long = proxy.agent(user="ann").work(30)[0].conversation
    clock.advance(seconds=10)
    short = proxy.agent(headers={"x-tierwise-project": "site"}).say("Hello.").conversation
    assert [record["id"] for record in records(archive("list", "--json"))] == [short, long]
    [ann] = records(archive("list", "--json", "--user", "ann"))
    assert (ann["length"], ann["requests"]) == (60, 30) and ann["sent"] < ann["original"]
    assert "Hello." in archive("list", "--project", "site")
    assert archive("list", "--tenant", "nobody") == "No conversations.\n"
    assert "There are more" in archive("list", "--limit", "1")


@every_api
def test_what_the_model_no_longer_sees_is_shown_found_and_exported(proxy, archive, api):
    agent = proxy.agent(api=api)
    conversation = agent.work(30, thinking=True)[0].conversation
    exported = records(archive("export", conversation[:5]), "message")
    assert [item for message in exported for item in message["items"]] == agent.history
    shown = archive("show", conversation)
    assert "You are a careful engineer." in shown and "m60 assistant" in shown
    assert f"{conversation} m6 assistant: " in archive("search", "SRC/MODULE_3.py", "read")
    assert archive("show", conversation, "m1") == "m1 user\n  Find out why the totals are wrong.\n\n"
    assert "No message" in archive("search", "totals", "zebra", status=1)


def test_an_export_is_exact_and_one_record_a_line(agent, archive):
    message = b'{"role": "user",\r\n "content": "half \\ud83d \xe2\x80\xa8", "n": %d, "x": 1.10}' % 10**29
    agent.post(b'{"model": "gpt-5.4", "messages": [%b]}' % message)
    output = archive("export")
    assert records(output, "message")[0]["items"] == [json.loads(message)]
    assert "1.10" in output
    assert "half \\ud83d" in archive("export", "--format", "markdown")


def test_an_export_holds_regenerated_answers_and_each_system_text(agent, archive):
    agent.say("Name a colour.", Answer("Mauve."))
    agent.history.pop()
    agent.send(Answer("Teal."))
    agent.system = "Be brief."
    agent.say("Thanks.")
    output = archive("export")
    second = {m["items"][0]["content"]: m["on_path"] for m in records(output, "message") if m["id"] == "m2"}
    assert second == {"Mauve.": False, "Teal.": True}
    systems = [preamble["fields"]["head"][0]["content"] for preamble in records(output, "preamble")]
    assert systems == ["You are a careful engineer.", "Be brief."]
    assert "m2 assistant (not continued): Mauve." in archive("search", "mauve")


def test_an_exported_file_is_private_and_replaces_nothing(agent, archive, tmp_path):
    agent.say("Hello.")
    archive("export", "-o", str(file := tmp_path / "out.jsonl"))
    assert file.read_text() == archive("export") and file.stat().st_mode & 0o077 == 0
    assert "File exists" in archive("export", "-o", str(file), status=1)


def test_users_text_stays_text(proxy, archive):
    text = "[red]odd \x1b]0;title\x07 \x9b2J\r\n````\n# Heading"
    conversation = proxy.agent(user=text).say(text).conversation
    for command in (["list"], ["show", conversation], ["search", "odd"], ["export"], ["export", "--format=markdown"]):
        output = archive(*command)
        assert "[red]odd" in output and not set(output) & set("\x1b\x07\x9b\r")
    assert "## m1 user\n\n`````text\n" in output and "\n````\n# Heading\n`````\n" in output


def test_mistakes_are_explained(agent, archive, tmp_path):
    conversation = agent.say("Hello.").conversation
    assert "hexadecimal" in archive("erase", "%", "--yes", status=1)
    assert "no conversation" in archive("show", "0" * 13, status=1)
    assert "m1 to m2" in archive("show", conversation, "m3", status=1)
    assert "name what to erase" in archive("erase", "--user", "", "--yes", status=2)


def test_a_missing_archive_is_not_made(tmp_path):
    assert "no archive" in run_command("archive", "list", "--data-dir", tmp_path / "x", status=1).output


def test_erasing_asks_first_and_leaves_a_tombstone(proxy, archive):
    ann, bob = (proxy.agent(user=name).say("Hello.").conversation for name in ("ann", "bob"))
    archive("erase", "--user", "ann", typed="n\n", status=1)
    assert "Hello." in archive("show", ann)
    assert "Erased 1 conversation." in archive("erase", "--user", "ann", typed="y\n")
    assert "was erased" in archive("show", ann, status=1)
    assert "Hello." in archive("show", bob)


@pytest.mark.sqlite
@every_api
def test_erasing_leaves_nothing_in_any_file(proxy, archive, api):
    agent = proxy.agent(api=api, headers={"x-tierwise-user": "ann-the-user"})
    agent.work_until_rewritten()
    traces = [b"totals are wrong", b"ann-the-user", *(blob[-40:] for blob in column(proxy, "SELECT data FROM blobs"))]
    archive("erase", "--user", "ann-the-user", "--yes")
    assert column(proxy, "SELECT hash FROM blobs UNION SELECT id FROM nodes UNION SELECT node FROM requests") == []
    on_disk = b"".join(path.read_bytes() for path in proxy.data_dir.rglob("*") if path.is_file())
    assert not [trace for trace in traces if trace in on_disk]


@pytest.mark.parametrize("erased", ["trunk", "fork"])
def test_a_surviving_branch_keeps_its_messages_view_and_prefix(proxy, agent, archive, erased):
    agent.work_until_rewritten()
    agent.finish()
    branches = {"trunk": agent, "fork": agent.fork()}
    last = {name: branch.say(f"Secret of the {name}.") for name, branch in branches.items()}
    archive("erase", last.pop(erased).conversation, "--yes")
    [(name, before)] = last.items()
    proxy.restart()
    after = branches[name].say("Go on.")
    assert (after.action, after.conversation) == ("appended", before.conversation)
    assert_append_only([before, after])
    assert [message["items"][0] for message in records(archive("export"), "message")] == branches[name].history
    stored = b"".join(map(blobs.unpacked, column(proxy, "SELECT data FROM blobs")))
    assert f"Secret of the {erased}".encode() not in stored
    archive("erase", after.conversation, "--yes")
    assert column(proxy, "SELECT hash FROM blobs UNION SELECT id FROM nodes") == []


def test_a_client_that_carries_on_after_erasing_starts_a_new_conversation(agent, archive):
    old = agent.work_until_rewritten().conversation
    archive("erase", old, "--yes")
    assert agent.work()[0].conversation != old
    assert len(records(archive("export"), "message")) == len(agent.history)


def test_erasing_takes_a_view_that_the_provider_refused(proxy, provider, archive):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    refused = proxy.agent(api="anthropic", model="claude-sonnet-4-6").work_until_rewritten(thinking=True)
    assert refused.header("retry") == "thinking"

    archive("erase", refused.conversation, "--yes")
    assert proxy.archive.sql("SELECT hash FROM blobs") == []
