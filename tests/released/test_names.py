"""Format 1 read names in headers as Latin-1. Those people keep all that is theirs, under their true names."""

import unicodedata

import pytest
from bs4 import BeautifulSoup

from tests.memory.scenes import brief_in, calling, fact, write
from tests.recall.scenes import results
from tests.released.scenes import NAMES, Released, clients_of
from tests.released.test_archives import FORGOTTEN, assert_same_prefix
from tests.steering.scenes import seen
from tests.support import eventually

pytestmark = pytest.mark.store

ZOES = 7  # conversations: three by header, two by body and two by path
LONG = "語" * 70


@pytest.fixture
def released(tmp_path, store_url):
    released = Released(NAMES, tmp_path, store_url)
    released.settings["trust_tenant_header"] = True
    return released


def client(proxy, name, **changes):
    """Returns a new conversation of one who gives their names as the client of that name did."""
    stored = clients_of(NAMES)[name]
    headers = {header: value.encode("latin-1") for header, value in stored["headers"].items()}
    return proxy.agent(stored["path"], headers=headers, system=stored["system"], **stored["fields"] | changes)


def resumed(proxy, name, history_of=None, **changes):
    agent = client(proxy, name, **changes)
    agent.history = clients_of(NAMES)[history_of or name]["history"]
    return agent


def users(released, *flags):
    return [record["user"] for record in released.records("archive", "list", "--json", *flags)]


def values(released, *flags):
    """Returns the values that no newer one has closed."""
    records = released.records("memory", "list", "--all", "--json", *flags)
    return {record["value"] for record in records if not record["until"]}


def test_every_conversation_carries_on_with_its_prefix(released, proxy):
    for name, stored in released.clients.items():
        exchange = resumed(proxy, name).say("Where were we?")

        assert (exchange.conversation, exchange.action) == (stored["conversation"], "appended"), name
        assert_same_prefix(released.sent[name], exchange)
    assert "is sound" in released.run("archive", "verify").output


def test_filters_take_the_true_name_in_either_spelling_and_the_garbled_one(released, proxy):
    released.run("archive", "erase", "--user", "ZoÃ«", "--yes")  # the one who is really called so

    for user in ("Zoë", unicodedata.normalize("NFD", "Zoë"), "ZoÃ«"):
        assert users(released, "--user", user) == ["Zoë"] * ZOES
        assert values(released, "--user", user) == {"Tamsin", "Tomas"}
        assert "Wendeline" in released.run("archive", "search", "Harbour", "--user", user).output
        assert released.records("stats", "--json", "--user", user)[0]["total"]["conversations"] == ZOES
        page = proxy.http.get(f"{proxy.url}/_tierwise/", params={"user": user}).text
        assert "header desk" in page
        assert "latin-1 desk" not in page
    for tenant, project in (("Bücher", "café"), ("BÃ¼cher", "cafÃ©")):
        assert users(released, "--tenant", tenant, "--project", project) == ["Zoë"] * ZOES
    assert users(released, "--user", "José") == ["José"] * 2
    assert len(users(released, "--user", LONG)) == 2


def test_an_old_link_to_a_wiki_still_leads_there(proxy):
    owner = {"tenant": "BÃ¼cher", "audience": "user", "user": "Zoë", "project": "cafÃ©"}
    page = BeautifulSoup(proxy.http.get(f"{proxy.url}/_tierwise/memory/wiki", params=owner).text, "html.parser")

    assert [value.get_text() for value in page.select("article b")] == ["Tomas", "Tamsin"]


def test_facts_and_past_talk_reach_their_owner_whichever_way_the_name_comes(proxy):
    for name in ("header", "body", "path"):
        exchange = client(proxy, name).say("Look it up.", *calling("memory_search", {"query": "header desk"}))

        assert "Tamsin" in brief_in(exchange)
        assert "Tomas" in brief_in(exchange)
        assert "This is the header desk." in results(exchange.sent)[-1]
    for name, value in (("latin-1", "Olaf"), ("long", "Haruki"), ("look-alike", "Ingrid")):
        assert value in brief_in(client(proxy, name).say("Good morning."))


def test_what_was_forgotten_stays_barred(proxy):
    for name in ("header", "path"):
        assert "forgotten on request" in write(client(proxy, name), FORGOTTEN)


def test_a_fact_is_forgotten_from_a_view_of_the_old_key(released, proxy):
    [told] = [each for each in released.records("memory", "list", "--all", "--json") if each["value"] == "Wendeline"]
    released.run("memory", "forget", told["id"], "--yes")

    assert "is sound" in released.run("archive", "verify").output
    assert "Wendeline" in released.sent["header"]
    assert "Wendeline" not in seen(resumed(proxy, "header").say("Where were we?"))


def test_one_who_takes_the_garbled_name_gets_nothing_of_its_owners(released, proxy):
    for name, changes in (("look-alike", {}), ("body", {"user": "ZoÃ«"})):
        agent = resumed(proxy, name, history_of="header", **changes)
        agent.system = released.clients["header"]["system"]
        exchange = agent.say("Look it up.", *calling("memory_search", {"query": "Harbour lease contact"}))

        assert exchange.conversation != released.clients["header"]["conversation"]
        assert "Wendeline" not in seen(exchange)
        assert "Tamsin" not in seen(exchange)
    assert set(users(released, "--user", "ZoÃ«")) == {"ZoÃ«"}


def test_one_who_was_stored_in_several_ways_is_erased_whole_with_the_mirrors_old_folders(released, proxy, tmp_path):
    mirror = tmp_path / "mirror"
    for folder in released.about["mirror"]:
        (mirror / folder).mkdir(parents=True)
    proxy.archive.sql("INSERT INTO meta VALUES (?, '')", f"mirror:{mirror}")
    write(client(proxy, "body", user=unicodedata.normalize("NFD", "Zoë")), fact("Oak barn", "owner", "Piet"))

    assert f"Erased {ZOES + 1} conversations" in released.run("archive", "erase", "--user", "Zoë", "--yes").output
    assert len(users(released)) == len(list(mirror.glob("*/*/*"))) == 6
    assert values(released) == {"Olaf", "Ingrid", "Haruki"}
    assert "is sound" in released.run("archive", "verify").output


def test_shared_words_are_known_by_their_speakers_true_name(released, proxy):
    [told] = [each for each in released.records("memory", "list", "--all", "--json") if each["value"] == "Tomas"]
    released.run("memory", "share", told["id"], "--with", "tenant")
    assert set(proxy.archive.sql("SELECT speaker, speaker_project FROM facts WHERE tenant = 'Bücher'")) == {
        ("Zoë", "café"),
        ("ZoÃ«", "café"),
    }
    released.run("archive", "erase", "--user", "Zoë", "--project", "café", "--yes")

    assert values(released, "--tenant", "Bücher") == {"Ingrid"}


def test_the_mirror_moves_to_the_true_names(released, start_proxy, clock, tmp_path):
    mirror = tmp_path / "mirror"
    for folder in released.about["mirror"]:
        (mirror / folder).mkdir(parents=True)
    released.serve(start_proxy, clock, mirror_dir=mirror)
    count = len(users(released))

    eventually(lambda: len(list(mirror.glob("*/*/*/about.txt"))) == count)
    assert len(list(mirror.glob("*/*/*"))) == count


def test_an_old_export_is_imported_under_the_true_names(released):
    export = released.unpack("memory.md")
    released.run("archive", "erase", "--tenant", "Bücher", "--yes")
    released.run("memory", "import", export)

    assert values(released, "--user", "Zoë", "--project", "café") == {"Wendeline"}
