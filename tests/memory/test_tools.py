"""memory_write and memory_search."""

import sys

import pytest

from tests.memory.scenes import DANIEL, PRIYA, brief, chat, fact, ledger, on, search, states, tell, versions, write
from tests.support import assert_append_only, prose, text_of
from tierwise.common.catalog import token_counter
from tierwise.memory import service
from tierwise.memory.embeddings import Embedder
from tierwise.settings import SettingsError
from tierwise.simulator import Answer
from tierwise_core.memory.facts import Refused

pytestmark = pytest.mark.store


def test_what_one_conversation_writes_another_finds_and_the_app_sees_neither(proxy, kind):
    agent = chat(proxy, **kind)
    assert write(agent, PRIYA).startswith("Remembered: f1 ")
    agent.say("Thanks.")

    assert f'"Priya" (since 2027-01-15) from {agent.exchanges[0].conversation} m1' in search(proxy, "Acme", **kind)
    assert "memory_write" not in text_of(agent.history)
    assert_append_only(agent.exchanges)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"quote": "Priya is in charge of Acme."}, "no message has that quote"),
        ({"quote": "Priya"}, "too short"),
        ({"since": "last spring"}, "is not a date"),
        ({"until": "2020-01-01"}, "end before it began"),
        ({"value": "Priya " * 60}, "1 to 300 characters"),
        ({"attribute": "owner: see below"}, "plain words"),
        ({"corrects": "f99"}, "no fact f99"),
        ({"corrects": "the last"}, "is not an id"),
        ({"share": "world"}, "project or tenant"),
        ({"share": "project"}, "no project"),
    ],
)
def test_a_bad_write_is_explained_and_leaves_nothing(proxy, change, complaint):
    assert complaint in tell(proxy, PRIYA | change, PRIYA["quote"])
    assert versions(proxy) == []
    assert proxy.metric("tierwise_memory_edits_total", by="tool", outcome="refused") == 1


def test_a_search_explains_a_bad_date_and_an_empty_result(proxy):
    assert "write it as 2026-03-01" in search(proxy, "Acme", as_of="February")
    assert search(proxy, 'zebra" OR (*') == "Nothing is remembered of that."


def test_search_follows_a_link_to_another_subject(proxy):
    for each in (PRIYA, fact("Priya", "office", "Lisbon"), fact("Omar", "office", "Cairo")):
        tell(proxy, each)
    found = search(proxy, "Acme")
    assert '"Priya" office: "Lisbon"' in found and ", linked" in found and "Cairo" not in found


def test_a_passage_says_when_its_fact_has_been_closed(proxy):
    tell(proxy, PRIYA)
    on(proxy, "2027-03-05")
    tell(proxy, DANIEL)
    old, new = (line for line in search(proxy, "Acme").split("\n") if "owns the Acme" in line)
    assert old.startswith('m1 user [f1 has since been closed; now f2 "Acme renewal" owner: "Daniel"')
    assert new == f"m1 user: {DANIEL['quote']}"


def test_a_wrong_fact_was_never_true(proxy):
    tell(proxy, PRIYA)
    on(proxy, "2027-03-05")
    tell(proxy, DANIEL | {"corrects": "f1"})
    found = search(proxy, "Acme", as_of="2027-02-01")
    assert states(proxy) == {"Priya": "retired", "Daniel": "active"}
    assert '"Daniel"' in found.split("\n")[0] and "f1 has since been found wrong" in found


def test_an_edit_can_be_undone_but_not_from_under_a_later_one(proxy):
    tell(proxy, PRIYA)
    tell(proxy, DANIEL)
    running = chat(proxy)
    running.say("Who has Acme?")
    with ledger(proxy) as editing:
        with pytest.raises(Refused, match="edited since"):
            editing.undo(1)
        editing.undo(editing.get(2).edit)

    assert "Priya" in brief(proxy) and "Daniel" not in brief(proxy)
    assert "f2 no longer holds] Now: f1" in text_of(running.say("Sure?").messages[-1])


def test_a_result_keeps_to_its_size(proxy):
    proxy.restart(budget=96_000)
    for number in range(12):
        chat(proxy).say(prose(number, 300))
    assert 1500 < token_counter()(search(proxy, "ledger invoice")) <= 2000


class Topics:
    """Stands in for a model: texts about pets are alike."""

    def __init__(self, model):
        pass

    def vectors(self, texts):
        return [float("puppy" in text or "dog" in text) for text in texts]

    def similarities(self, query, vectors):
        return [self.vectors([query])[0] * vector for vector in vectors]


def test_embeddings_add_what_keywords_miss(proxy, monkeypatch):
    for text in ("We adopted a puppy.", "The kennel shuts at six.", "Taxes are due."):
        chat(proxy).say(text, Answer("I see."))
    assert "puppy" not in search(proxy, "dog kennel")
    monkeypatch.setattr(service, "Embedder", Topics)
    proxy.restart(embeddings="topics")
    found = search(proxy, "dog kennel")
    assert "puppy" in found and "kennel" in found and "Taxes" not in found


def test_embeddings_without_the_extra_name_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(SettingsError, match=r"is missing; install Tierwise with its extra \[embeddings\]"):
        Embedder(str(tmp_path))


@pytest.mark.parametrize(("name", "complaint"), [("", r"should hold tokenizer\.json"), ("gone", "is not a folder")])
def test_embeddings_without_their_files_say_so(tmp_path, name, complaint):
    if not name:
        pytest.importorskip("onnxruntime")
    with pytest.raises(SettingsError, match=complaint):
        Embedder(str(tmp_path / name))
