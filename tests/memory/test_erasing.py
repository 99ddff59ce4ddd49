"""Erasing a user or a project takes the facts that hold their words, wherever those have got to."""

import pytest

from tests.commands.memory_scenes import Operator
from tests.memory.scenes import PRIYA, brief, chat, fact, store, tell, versions, write, writing
from tests.steering.scenes import seen
from tests.support.command_line import run_command
from tierwise.archive.upkeep.erase import erase

pytestmark = pytest.mark.store

OFFICE = fact("Globex", "office", "Lisbon")
FLAGS = [("--user", "ann"), ("--project", "shop")]


def prune(proxy):
    with store(proxy) as opened:
        conversations = [name for (name,) in proxy.archive.sql("SELECT id FROM conversations")]
        erase(opened.database, conversations, proxy.clock())


def erase_all_of(data_dir, *flags):
    run_command("archive", "erase", *flags, "--yes", "--data-dir", data_dir)


def share(proxy, operator, how):
    """Ann's words, of the project shop, become f1 of the whole tenant."""
    if how == "by the model":
        tell(proxy, PRIYA | {"share": "tenant"}, project="shop")
        operator("approve", "f1")
        return
    tell(proxy, PRIYA, project="shop")
    operator("share", "f1", "--with", "project")
    operator("share", "f1", "--with", "tenant")


def without_notes_of_speakers(proxy):
    """Leaves the facts as format 1 stored them."""
    with writing(proxy) as db:
        db.execute("UPDATE facts SET speaker = NULL, speaker_project = NULL, corrects = NULL")


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("how", ["by the model", "by the operator"])
def test_shared_words_go_although_their_conversation_went_first(proxy, operator, how, flags):
    share(proxy, operator, how)
    [*_, moved] = operator.records("correct", "f1", "--since", "2020-01-01")
    operator("correct", moved["id"], "Priya Nair")
    tell(proxy, OFFICE | {"share": "tenant"}, user="bob")
    operator("approve", operator.records("list", "--pending")[0]["id"])
    prune(proxy)
    colleague = chat(proxy, user="bob")
    assert "Priya" in seen(colleague.say("Good morning."))

    erase_all_of(proxy.data_dir, *flags)

    assert {each.value for each in versions(proxy)} == {"Lisbon"}
    assert "Priya" not in seen(colleague.say("Anything new?")) + brief(proxy, user="bob")


def test_a_correction_goes_too_when_the_fact_before_it_has_been_forgotten(proxy, operator):
    share(proxy, operator, "by the operator")
    operator("correct", "f1", "Pia")
    operator("forget", "f1", "--yes")
    prune(proxy)
    erase_all_of(proxy.data_dir, "--user", "ann")
    assert versions(proxy) == []


def test_what_others_said_in_its_place_stays(proxy, operator):
    share(proxy, operator, "by the model")
    tell(proxy, fact("Acme renewal", "owner", "Omar") | {"share": "tenant", "corrects": "f1"}, user="bob")
    operator("approve", operator.records("list", "--pending")[0]["id"])
    operator("add", "Globex", "office", "Lisbon", "--share", "tenant")
    erase_all_of(proxy.data_dir, "--user", "ann")
    assert {each.value for each in versions(proxy)} == {"Omar", "Lisbon"}


def test_a_fact_that_was_dreamed_and_shared_goes_with_the_edits_that_were_undone(proxy, dreams, operator):
    chat(proxy).say(PRIYA["quote"])
    dreams.idle(facts=[PRIYA])
    operator("undo", operator.records("share", "f1", "--with", "tenant")[0]["edit"])
    prune(proxy)
    erase_all_of(proxy.data_dir, "--user", "ann")
    assert versions(proxy) == []


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.sqlite
def test_an_export_says_whose_words_they_are(proxy, operator, tmp_path, flags):
    share(proxy, operator, "by the model")
    operator("export", "-o", tmp_path / "memory.md")
    other = Operator(tmp_path / "other")
    other("add", "Globex", "office", "Lisbon", "--tenant", "acme", "--user", "bob")
    other("import", tmp_path / "memory.md", "--tenant", "acme")
    erase_all_of(other.data_dir, *flags)
    assert other.values("list", "--all") == ["Lisbon"]


@pytest.mark.parametrize("known_by", ["its first version", "a personal fact of its conversation"])
def test_format_1_still_shows_whose_words_they_are(proxy, operator, known_by):
    if known_by == "its first version":
        share(proxy, operator, "by the operator")
    else:
        write(agent := chat(proxy), PRIYA | {"share": "tenant"})
        write(agent, OFFICE)
    operator("correct", "f1", "Priya Nair")
    prune(proxy)
    without_notes_of_speakers(proxy)
    erase_all_of(proxy.data_dir, "--user", "ann")
    assert versions(proxy) == []
