"""What a release stored still opens, whole, and its conversations carry on. `scenes.py` describes the archives.

A stored conversation keeps its bytes until its next rewrite. How that rewrite looks is for other tests to say.
"""

import json
import re

import pytest

from tests.memory.scenes import brief, chat, fact, search, write
from tests.recall.scenes import call
from tests.released.scenes import FIRST, FULL, HERE, clients_of, json_lines, read_packed
from tests.steering.scenes import Summariser, command, seen, summaries_in
from tests.support import Exchange, assert_append_only, raw_messages, text_of
from tests.support.command_line import run_command
from tierwise.simulator import Request

pytestmark = pytest.mark.store

both_archives = pytest.mark.parametrize("released", [FIRST, FULL], indirect=True)

FORGOTTEN = fact("Globex vault", "keeper", "Zebulon")
OWN_SUMMARY = "I read four modules, and none of them rounds."
OLD_STYLE = re.compile(r"a record of earlier turns|names and lines from|superseded| ran read on ")
DUE_FOR_A_REWRITE = ("queued command", "waiting choice", "told a secret", "scrubbed")
CLIENTS = [(archive, name) for archive in (FIRST, FULL) for name in clients_of(archive)]
CARRYING_ON = [(archive, name) for archive, name in CLIENTS if name not in DUE_FOR_A_REWRITE]


def raw_fields(raw):
    """Returns the exact text of each field in a request body."""
    text = raw.decode()
    decoder = json.JSONDecoder()
    gap = re.compile(r"[\s,:]*")
    fields = {}
    start = gap.match(text, 1).end()
    while text[start] != "}":
        name, end = decoder.raw_decode(text, start)
        start = gap.match(text, end).end()
        _, end = decoder.raw_decode(text, start)
        fields[name] = text[start:end]
        start = gap.match(text, end).end()
    return fields


def raw_tools(fields):
    """Returns the exact text of each tool, read as if the list were a history."""
    return raw_messages(f'{{"messages": {fields["tools"]}}}'.encode())


def assert_same_prefix(last_sent, exchange):
    request = Request("POST", "", "", {}, last_sent.encode())
    assert_append_only([Exchange(b"", None, [request]), exchange])
    before = raw_fields(request.raw)
    after = raw_fields(exchange.sent.raw)
    assert raw_tools(after) == raw_tools(before)
    for name in ("system", "instructions"):
        assert after.get(name) == before.get(name)


def assert_same_records(records, expected):
    """Today's records may have more keys than the released ones. A sum's last bits depend on the order of its rows."""
    for record, old in zip(records, expected, strict=True):
        sums = {key: pytest.approx(old[key], rel=1e-12, abs=0) for key in ("cost", "direct_cost") if old.get(key)}
        assert {key: record[key] for key in old} == old | sums


def unnumbered(listing):
    """Returns each listed fact less its numbers, which an import gives out anew."""
    return [record | {"id": None, "edit": None} for record in json_lines(listing)]


# Reading


@pytest.mark.sqlite
def test_the_format_that_is_written_today_has_an_archive_here(start_proxy):
    proxy = start_proxy()
    proxy.agent().say("Hello.")
    [(number,)] = proxy.archive.sql("PRAGMA user_version")

    assert (HERE / f"format-{number}.tar.xz").exists()


@both_archives
def test_it_is_sound_and_every_message_is_there(released):
    assert "is sound" in released.run("archive", "verify").output
    for name, client in released.clients.items():
        if name == "told a secret":  # its client still has the words that were forgotten
            continue
        records = released.records("archive", "export", client["conversation"])
        items = [item for record in records if record.get("on_path") for item in record["items"]]
        assert items == client["history"], name


def test_the_export_has_all_that_the_release_exported(released):
    expected = json_lines(read_packed(FULL, "export.jsonl"))

    assert_same_records(released.records("archive", "export"), expected)


def test_every_fact_is_there(released):
    expected = json_lines(read_packed(FULL, "facts.jsonl"))

    assert_same_records(released.records("memory", "list", "--all", "--json"), expected)


def test_a_markdown_export_matches_its_archive(released):
    outcome = released.run("memory", "import", released.unpack("memory.md")).output

    assert "0 added, 0 changed, 6 already known" in outcome


def test_a_markdown_export_is_imported_whole(tmp_path):
    export = tmp_path / "memory.md"
    export.write_bytes(read_packed(FULL, "memory.md"))
    run_command("memory", "import", export, "--data-dir", tmp_path / "data")
    listing = run_command("memory", "list", "--all", "--json", "--data-dir", tmp_path / "data").stdout

    assert_same_records(unnumbered(listing), unnumbered(read_packed(FULL, "facts.jsonl")))


# Carrying on


@pytest.mark.parametrize(("released", "name"), CARRYING_ON, indirect=["released"])
def test_a_conversation_carries_on_with_its_prefix(released, proxy, name):
    exchange = released.resume(proxy, name).say("Where were we?")

    assert exchange.conversation == released.clients[name]["conversation"]
    assert exchange.action in ("appended", "forwarded")
    assert [attempt.refusal for attempt in exchange.attempts] == [None]
    assert_same_prefix(released.sent[name], exchange)


@pytest.mark.parametrize("name", ["chat", "anthropic", "responses"])
@both_archives
def test_a_conversation_keeps_its_bytes_until_a_rewrite_which_leaves_nothing_in_the_old_style(
    released, start_proxy, clock, name
):
    proxy = released.serve(start_proxy, clock, budget=20_000, summaries=False)
    agent = released.resume(proxy, name)
    rewritten = agent.work_until_rewritten(thinking=True)
    *appended, _ = agent.exchanges

    assert appended
    for exchange in appended:
        assert_same_prefix(released.sent[name], exchange)
    assert OLD_STYLE.search(seen(appended[-1]))
    assert OLD_STYLE.findall(seen(rewritten)) == []
    assert seen(rewritten).count("Noted.") <= text_of(agent.history).count("Noted."), "no turn is made up"
    assert "log of earlier steps" in seen(rewritten)
    assert [attempt.refusal for attempt in rewritten.attempts] == [None]


def test_a_conversation_that_went_out_as_it_came_still_does(released, start_proxy, clock):
    """Tools of ours would come before all that the provider has cached."""
    proxy = released.serve(start_proxy, clock, memory=False, self_manage=False, notes_file=None)
    exchange = released.resume(proxy, "never rewritten").say("Where were we?")

    assert exchange.sent.raw == exchange.raw


@both_archives
def test_memory_keeps_both_owners(proxy):
    assert '"Daniel"' in search(proxy, "Acme")
    owners = proxy.archive.sql("SELECT DISTINCT value FROM facts WHERE attribute = 'owner' ORDER BY value")
    assert owners == [("Daniel",), ("Priya",)]


@pytest.mark.parametrize(
    ("name", "words"),
    [("chat", "Use tabs in the café's code."), ("chat", "Prices are in cents."), ("untrusted file", "Daniel")],
)
def test_notes_and_facts_that_a_conversation_has_are_not_given_again(released, proxy, name, words):
    exchange = released.resume(proxy, name).say("Where were we?")

    assert seen(exchange).count(words) == released.sent[name].count(words) > 0


def test_the_model_can_read_an_original_that_has_left_its_view(released, proxy):
    assert "# end of file 1\\n" not in released.sent["anthropic"]

    assert "# end of file 1" in call(released.resume(proxy, "anthropic"), "context_read", id="m7")


def test_a_queued_command_is_carried_out_once(released, proxy, provider):
    provider.improvise = Summariser(provider)
    agent = released.resume(proxy, "queued command")
    first = agent.say("Where were we?")
    second = agent.say("Go on.")

    assert first.conversation == released.clients["queued command"]["conversation"]
    assert (first.action, first.reason, second.action) == ("rewritten", "asked", "appended")
    assert "keep the paths" in text_of(provider.side_calls[0].body)
    assert summaries_in(first) == [1]


def test_a_summary_that_no_rewrite_has_adopted_is_not_lost(released, start_proxy, clock):
    summary = released.clients["unadopted summary"]["summary"]
    proxy = released.serve(start_proxy, clock, budget=4000, summaries=False)
    agent = released.resume(proxy, "unadopted summary")

    assert summary not in released.sent["unadopted summary"]
    assert summary in seen(agent.work_until_rewritten(tokens=4000))


def test_a_range_that_the_model_chose_last_is_replaced_at_the_next_request(released, proxy):
    exchange = released.resume(proxy, "waiting choice").say("Where were we?")

    assert (exchange.action, exchange.reason) == ("rewritten", "asked")
    assert OWN_SUMMARY in seen(exchange)
    assert "# end of file 2" not in seen(exchange)


def test_the_models_own_summary_outlasts_a_second_choice(released, proxy):
    agent = released.resume(proxy, "own summary")

    assert "m4-m13" in call(agent, "summarize_context", id="m8-m13", summary="Nothing rounds.")


def test_the_log_outlasts_a_reset(released, proxy, provider):
    provider.improvise = Summariser(provider)
    agent = released.resume(proxy, "anthropic")
    command(agent, "/compact")

    assert "Locking the table timed out." in seen(agent.say("What now?"))


def test_a_learned_window_is_not_overrun_again(released, start_proxy, clock, provider):
    provider.window = 3000
    proxy = released.serve(start_proxy, clock, memory=False, self_manage=False, summaries=False)
    agent = released.resume(proxy, "learned window")
    agent.work_until_rewritten(tokens=300)

    assert not any(request.overflowed for request in provider.requests)


def test_a_learned_token_ratio_still_counts(released, proxy):
    """Its provider reported far more tokens than the simulator does."""
    exchange = released.resume(proxy, "denser tokens").say("Where were we?")

    assert exchange.tokens("sent") > 1.3 * exchange.sent.usage.prompt


def test_a_hint_is_not_repeated(released, start_proxy, clock):
    free_cache = {"*": {"cache_read": 0}}  # so that no rewrite pays
    proxy = released.serve(start_proxy, clock, budget=7500, models=free_cache)
    exchange = released.resume(proxy, "hinted").say("Where were we?")

    assert seen(exchange).count("half full") == 1


# What was deleted


def test_a_view_that_held_a_forgotten_fact_is_not_sent_again(released, proxy):
    exchange = released.resume(proxy, "scrubbed").say("Where were we?")

    assert "Zebulon" in released.sent["scrubbed"]
    assert exchange.conversation == released.clients["scrubbed"]["conversation"]
    assert (exchange.action, exchange.reason) == ("rewritten", "asked")
    assert "Zebulon" not in seen(exchange)
    assert "Lisbon" in seen(exchange)


def test_resending_a_history_does_not_bring_a_forgotten_fact_back(released, proxy):
    exchange = released.resume(proxy, "told a secret").say("Where were we?")

    assert exchange.conversation == released.clients["told a secret"]["conversation"]
    assert "Zebulon" not in released.run("archive", "export").output
    assert "Zebulon" not in brief(proxy, user="bob") + search(proxy, "Globex vault", user="bob")


def test_a_forgotten_fact_cannot_be_written_again(released, proxy):
    assert "forgotten on request" in write(chat(proxy, "bob"), FORGOTTEN)
    assert "Zebulon" not in released.run("memory", "list", "--all").output


def test_an_erased_conversation_is_known_to_be_erased(released):
    assert "was erased" in released.run("archive", "show", released.about["erased"], status=1).output
    assert "quincunx" not in released.run("archive", "export").output


@both_archives
def test_erasing_one_conversation_after_another_spares_the_rest_and_leaves_nothing(released, proxy):
    for record in released.records("archive", "list", "--json"):
        released.run("archive", "erase", record["id"], "--yes")
        assert "is sound" in released.run("archive", "verify").output

    assert proxy.archive.sql("SELECT hash FROM blobs UNION SELECT view FROM view_buckets") == []
