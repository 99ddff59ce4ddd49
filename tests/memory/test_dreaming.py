"""A model proposes edits from what was said, and code checks them."""

import pytest

from tests.memory.scenes import DANIEL, PRIYA, brief, chat, fact, search, states, tell, versions
from tests.steering.scenes import seen
from tests.support import eventually, prose, text_of
from tierwise.memory.dreamer import Dreamer
from tierwise.simulator import Answer, Raw
from tierwise_core.memory import wiki
from tierwise_core.memory.brief import line
from tierwise_core.memory.facts import believed

pytestmark = pytest.mark.store


def refused(proxy):
    return proxy.metric("tierwise_memory_edits_total", by="dream", outcome="refused")


def test_an_idle_conversation_is_compiled_and_no_quote_means_no_fact(proxy, dreams, kind):
    chat(proxy, **kind).say(f"Some news. {PRIYA['quote']} Draft a greeting.")
    assert proxy.provider.side_calls == []
    dreams.idle(facts=[PRIYA, DANIEL, {"subject": "Acme"}, fact("Acme", "size", "large") | {"quote": None}])

    assert states(proxy) == {"Priya": "active"} and refused(proxy) == 3
    assert "Priya" in brief(proxy, **kind)


def test_each_message_is_read_once_and_without_system_text_or_secrets(proxy, dreams):
    agent = chat(proxy)
    agent.say("The kiln is hot.\nThe password is hunter2")
    dreams.idle()
    proxy.restart()
    agent.say("The glaze is blue.")
    dreams.idle()

    first, second = (text_of(call.body) for call in proxy.provider.side_calls)
    assert "kiln" in first and "hunter2" not in first and "careful engineer" not in first
    assert "glaze" in second and "kiln" not in second


def test_a_held_out_conversation_is_not_dreamed_of_with_its_users_others(proxy, dreams):
    proxy.restart(holdout=1)
    chat(proxy).say("The kiln is hot.")
    proxy.restart(holdout=0)
    chat(proxy).say("The glaze is blue.")
    dreams.pass_time()
    eventually(lambda: proxy.archive.sql("SELECT id FROM conversations WHERE dreamed = length AND is_held_out = 0"))
    proxy.settle()

    [dream] = proxy.provider.side_calls
    assert "kiln" not in text_of(dream.body)


def test_newer_evidence_ends_a_fact_and_older_or_unrelated_words_do_not(proxy, dreams):
    chat(proxy).say(older := "Nobody owns the Acme renewal yet.")
    proxy.clock.advance(minutes=1)
    tell(proxy, PRIYA, f"{PRIYA['quote']} Lunch is at noon.")
    dreams.idle(ended=[{"id": "f1", "quote": older}, {"id": "f1", "quote": "Lunch is at noon."}])
    assert "Priya" in brief(proxy)

    chat(proxy).say(newer := "Priya has left the company.")
    dreams.idle(ended=[{"id": "f1", "quote": newer}])
    assert brief(proxy) == ""


def test_duplicates_are_merged_without_being_called_untrue(proxy, dreams):
    for each in (PRIYA, fact("Acme", "lead", "Priya"), fact("Globex", "lead", "Priya")):
        tell(proxy, each)
    running = chat(proxy)
    running.say("Who leads what?")
    dreams.idle(duplicates=[{"keep": "f1", "drop": drop} for drop in ("f1", "f2", "f3")])

    assert [text[:2] for text in brief(proxy).split("\n")[1:-1]] == ["f1", "f3"]
    assert "no longer" not in seen(running.say("Go on."))
    assert "has since been" not in search(proxy, "Acme lead")


def test_junk_is_refused(proxy, dreams):
    tell(proxy, PRIYA)
    dreams.idle()
    agent = chat(proxy, system="You are Quill, a billing assistant. Always answer in formal English.")
    agent.say("Good morning, hope you are doing well!", Answer("I am Quill, and my English is formal."))
    agent.say("Always answer in formal English.", Answer("As I recall, Priya looks after Acme."))
    agent.say("Thanks, that is great.")
    junk = [
        fact("assistant", "name", "Quill", "You are Quill, a billing assistant."),
        fact("assistant", "style", "formal English", "I am Quill, and my English is formal."),
        fact("user", "style", "formal English", "Always answer in formal English."),
        fact("Acme renewal", "contact", "Priya", '"Acme renewal" owner: "Priya"'),
        fact("Acme", "contact", "Priya", "Priya looks after Acme."),
        fact("user", "greeting", "Good morning", "Good morning, hope you are doing well!"),
        fact("user", "mood", "great", "Thanks, that is great."),
    ]
    dreams.idle(facts=junk)
    assert len(versions(proxy)) == 1 and refused(proxy) == len(junk)


def test_the_wiki_is_linked_and_smaller_than_its_sources(proxy, dreams):
    facts, agent = [PRIYA, fact("Priya", "office", "Lisbon")], chat(proxy)
    for number in range(3):
        for each in facts:
            agent.say(f"{prose(number, 20)} {each['quote']}")
        dreams.idle(facts=facts)
    pages = wiki.pages(believed(versions(proxy)), proxy.clock())
    lines = [line(each) for page in pages.values() for each in (*page.current, *page.earlier)]

    assert {name: page.links for name, page in pages.items()} == {"acme renewal": ["priya"], "priya": ["acme renewal"]}
    assert len(lines) == 2 and len("\n".join(lines)) < len(text_of(agent.history[:4]))


def test_a_dry_run_reports_edits_and_changes_nothing(proxy, dreams, monkeypatch):
    edits, dream = [], Dreamer.dream

    async def drily(self, conversation, line):
        edits.extend([edit async for edit in dream(self, conversation, line, dry=True)])
        yield edits[0]

    monkeypatch.setattr(Dreamer, "dream", drily)
    chat(proxy).say(PRIYA["quote"])
    dreams.propose(facts=[PRIYA])
    dreams.pass_time()

    assert [edit.outcome for edit in eventually(lambda: edits)] == ["current"]
    assert versions(proxy) == [] and proxy.archive.sql("SELECT dreamed FROM conversations") == [(0,)]


def test_the_daily_cap_puts_the_rest_off_until_tomorrow(proxy, dreams, caplog):
    proxy.restart(dream_tokens_per_day=10)
    chat(proxy).say("The kiln is hot.")
    proxy.clock.advance(seconds=5)
    (agent := chat(proxy)).say(PRIYA["quote"])
    dreams.pass_time()
    eventually(lambda: "dream_tokens_per_day are spent" in caplog.text)
    proxy.settle()
    assert len(proxy.provider.side_calls) == 1

    proxy.clock.advance(hours=24)
    agent.say("Anything else?")
    dreams.idle(facts=[PRIYA])
    assert states(proxy) == {"Priya": "active"}


@pytest.mark.parametrize("answer", ["I can't help with that.", '{"facts": ['])
def test_an_unusable_answer_is_tried_again_and_holds_up_no_other_conversation(proxy, dreams, answer):
    chat(proxy).say("The kiln is hot.")
    proxy.clock.advance(seconds=5)
    chat(proxy).say(PRIYA["quote"])
    dreams.answer = lambda request: answer if "kiln" in text_of(request.body) else "{}"
    dreams.pass_time()
    eventually(lambda: proxy.archive.sql("SELECT dreamed FROM conversations ORDER BY updated") == [(0,), (2,)])
    assert len(proxy.provider.side_calls) == 2


def test_each_conversation_is_dreamed_of_under_its_own_rules_or_not_at_all(proxy, dreams):
    chat(proxy, api="anthropic", inference_geo="us").say("The kiln is hot.")
    on_a_plan = chat(proxy, api="responses")
    on_a_plan.headers["chatgpt-account-id"] = "account"
    on_a_plan.say("The clay is wet.")
    chat(proxy).say("The glaze is blue.")
    dreams.pass_time()
    eventually(lambda: len(proxy.provider.side_calls) >= 2)
    proxy.settle()

    regions = {call.body.get("inference_geo"): text_of(call.body) for call in proxy.provider.side_calls}
    assert len(proxy.provider.side_calls) == 2
    assert "kiln" in regions["us"] and "glaze" in regions[None]


def test_rules_for_data_outlast_a_restart(proxy, dreams):
    abroad = chat(proxy, api="anthropic", inference_geo="us")
    abroad.say("The kiln is hot.")
    del abroad.fields["inference_geo"]
    abroad.say("It has cooled.")
    chat(proxy, store=False).say("The clay is wet.")
    proxy.restart()
    chat(proxy).say("The glaze is blue.")
    dreams.pass_time()
    eventually(lambda: len(proxy.provider.side_calls) >= 2)
    proxy.settle()

    stored = {call.body.get("store"): text_of(call.body) for call in proxy.provider.side_calls}
    assert len(proxy.provider.side_calls) == 2
    assert "clay" in stored[False] and "glaze" in stored[None]


def test_a_dream_that_gets_no_answer_is_booked_on_the_last_request(proxy, dreams):
    chat(proxy).say("The kiln is hot.")
    proxy.provider.improvise = lambda request: Raw(529, b"{}")
    dreams.pass_time()

    [(side_calls,)] = eventually(lambda: proxy.archive.sql("SELECT side_calls FROM requests WHERE side_calls <> ''"))
    assert '"purpose":"memory"' in side_calls and "status 529" in side_calls
