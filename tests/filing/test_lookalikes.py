"""People with the same messages under different system text are filed apart. A client that varies its own is not."""

import json

import pytest

from tests.filing.checks import conversations, stored_text
from tests.filing.scenes import ANN, APIS, BEN, GREETING, assert_apart, take_turns
from tests.support import assert_append_only, prose, text_of, tool
from tests.support.command_line import archive
from tests.support.habits import in_template, sending, with_status
from tierwise.simulator import Answer, Raw

pytestmark = pytest.mark.store

BUSY = Raw(429, b'{"error":{"message":"Slow down."}}')


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("erased", [0, 1], ids=["the first", "the second"])
def test_two_with_the_same_turns_are_two_and_one_is_erased_alone(proxy, api, erased):
    people = [proxy.agent(api=api, system=system, stream=bool(erased)) for system in (ANN, BEN)]
    take_turns(people, 3)
    for person, name in zip(people, ("Ann", "Ben"), strict=True):
        person.say("Thanks.", Answer(f"Bye, {name}."))
    assert_apart(*people)

    archive(proxy, "erase", people.pop(erased).exchanges[0].conversation, "--yes")
    kept, gone = ("Ben", "Ann") if erased == 0 else ("Ann", "Ben")
    assert gone not in stored_text(proxy)
    assert f"This is {kept}" in archive(proxy, "export")
    assert f"Bye, {kept}." in archive(proxy, "export")
    people[0].say("One more thing.")
    assert_apart(*people)
    archive(proxy, "verify")


@pytest.mark.parametrize("note", ["It is 9:0{} am.", "This is turn {}."], ids=["a clock", "a counter"])
def test_two_whose_system_text_changes_at_every_request_stay_two(proxy, note):
    ann, ben = proxy.agent(), proxy.agent()

    def renew(person, turn):
        person.system = f"{ANN if person is ann else BEN} {note.format(turn)}"

    take_turns([ann, ben], 4, renew)
    assert_apart(ann, ben)


def test_two_who_make_the_same_change_of_mode_stay_two(proxy):
    ann, ben = proxy.agent(system=ANN), proxy.agent(system=BEN)

    def plan(person, turn):
        if turn == 1:
            person.system += " From now on make plans only, change nothing, and ask before every step of any kind."

    take_turns([ann, ben], 3, plan)
    assert_apart(ann, ben)


def test_one_in_a_crowd_is_found_by_the_system_text_the_answer_or_the_session(proxy):
    steady, greeted = proxy.agent(system=ANN), proxy.agent(system=BEN)
    named = proxy.agent(system="Be brief.", headers={"x-session-id": "first"})
    steady.say("Hi", Answer("Hello."))
    greeted.say("Hi", Answer("Hello, Ben."))
    named.say("Hi", Answer("Hello."))
    crowd = [proxy.agent(system=f"This is reader {number}.") for number in range(10)]
    for person in crowd:
        person.say("Hi", Answer("Hello."))
    greeted.system = named.system = "Plan, and change nothing."
    for person in (steady, greeted, named):
        person.say("Go on.")
    assert_apart(steady, greeted, named, *crowd)


def test_one_who_might_be_either_of_two_takes_over_neither(proxy):
    ann, ben = proxy.agent(system=ANN), proxy.agent(system=BEN)
    take_turns([ann, ben], 1)
    ann.system = "Plan."
    assert ann.say("Go on.").conversation not in conversations([ann.exchanges[0], *ben.exchanges])


def test_one_with_a_timestamp_goes_on_from_the_last_of_its_greetings(proxy, clock):
    for second in (1000, 2000, 3000):
        clock.advance(seconds=1000)
        agent = proxy.agent(system=f"{ANN} The time is {second}.")
        agent.say("Hi", Answer("Hello."))
    agent.system = f"{ANN} The time is 3007."
    agent.say("Go on.")
    assert_apart(agent)


def test_two_sessions_under_one_system_text_are_two(proxy):
    people = [proxy.agent(headers={"x-session-id": name}) for name in ("first", "second")]
    take_turns(people, 3)
    assert_apart(*people)


def test_two_who_open_with_the_same_examples_are_two(proxy):
    people = [proxy.agent(system=system) for system in (ANN, BEN)]
    for person in people:
        person.history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": GREETING}]
    take_turns(people, 2)
    assert_apart(*people)


def test_two_whose_questions_are_wrapped_are_two(proxy):
    people = [sending(proxy.agent(system=system), in_template) for system in (ANN, BEN)]
    take_turns(people, 4)
    assert_apart(*people)
    archive(proxy, "verify")


@pytest.mark.parametrize("habit", [in_template, with_status])
@pytest.mark.parametrize("by_session", [False, True], ids=["by system text", "by session"])
def test_one_who_changes_the_tail_does_not_go_on_from_one_who_does_not(proxy, habit, by_session):
    if by_session:
        ann, ben = (proxy.agent(headers={"x-session-id": name}) for name in ("first", "second"))
    else:
        ann, ben = proxy.agent(system=ANN), proxy.agent(system=BEN)
    take_turns([ann, sending(ben, habit)], 4)
    assert_apart(ann, ben)
    archive(proxy, "verify")


def test_two_with_a_status_note_who_make_the_same_change_of_mode_stay_two(proxy):
    ann, ben = (sending(proxy.agent(system=system), with_status) for system in (ANN, BEN))

    def plan(person, turn):
        if turn == 2:
            person.system += " Plan."

    take_turns([ann, ben], 4, plan)
    assert_apart(ann, ben)


def test_an_opening_is_taken_up_in_another_session_only_with_its_answer(proxy):
    ann, ben = (proxy.agent(headers={"x-session-id": name}) for name in ("first", "second"))
    archive(proxy, "erase", ben.say("Hi", Answer("Hello, Ben.")).conversation, "--yes")
    first = ann.say("Hi", Answer("Hello, Ann."))
    assert ben.say("Go on.").conversation != first.conversation
    ann.headers = {"x-session-id": "resumed"}
    assert ann.say("Go on.").conversation == first.conversation


def test_a_longer_opening_does_not_go_on_from_one_that_has_no_answer_yet(proxy):
    ann, ben = proxy.agent(system=ANN), sending(proxy.agent(system=BEN), with_status)
    ann.say("Hi", BUSY, status=429)
    ben.say("Hi")
    assert_apart(ann, ben)


def test_two_chains_are_told_apart_by_their_ids_alone(proxy):
    def ask(**fields):
        body = json.dumps({"model": "gpt-5.4", **fields}).encode()
        return proxy.agent(api="responses").post(body, Answer("Hello."))

    openings = [ask(instructions=system, input="Hi") for system in (ANN, BEN)]
    later = [ask(previous_response_id=each.response.json()["id"], input="Go on.") for each in openings]
    assert [each.conversation for each in later] == [each.conversation for each in openings]
    assert len(conversations(later)) == 2


def test_a_stored_prompt_counts_as_system_text(proxy):
    prompts = [{"id": "pmpt_1", "variables": {"reader": name}} for name in ("Ann", "Ben")]
    people = [proxy.agent(api="responses", prompt=prompt) for prompt in prompts]
    take_turns(people, 2)
    assert_apart(*people)


def test_the_thinking_behind_an_equal_answer_is_each_ones_own(proxy):
    ann, ben = (proxy.agent(api="anthropic", system=system) for system in (ANN, BEN))
    ann.say("Hi", Answer("Hello.", "Ann may owe a fine."))
    conversation = ben.say("Hi", Answer("Hello.", "Ben is new.")).conversation
    assert "Ann" not in archive(proxy, "export", conversation)
    assert "Ben is new." in archive(proxy, "export", conversation)


@pytest.mark.parametrize("fails", [False, True], ids=["stored", "while the archive fails"])
def test_hidden_rounds_come_back_to_their_owner_alone(proxy, fails):
    ann, ben = (proxy.agent(system=f"{system} {prose('rules', 30_000)}") for system in (ANN, BEN))
    ben.say("Hi", Answer("Hello."))
    first = ann.say("Hi", Answer(calls=[tool("context_search", query="the lost atlas")]), Answer("Hello."))
    assert len(first.attempts) == 2
    ann.may_fail_open = ben.may_fail_open = fails
    assert "the lost atlas" in text_of(ann.say("Go on.").messages)
    if fails:
        with proxy.archive.broken():
            later = ben.say("Go on.")
    else:
        later = ben.say("Go on.")
    assert "the lost atlas" not in text_of(later.messages)


def test_a_look_alike_that_changes_its_mode_and_retries_keeps_its_view(proxy):
    proxy.agent(system=ANN).work()
    ben = proxy.agent(system=BEN)
    ben.work_until_rewritten()
    ben.system, ben.tools = "Plan, and change nothing.", ("read",)
    ben.report("ok", then=BUSY, status=429)
    ben.system = BEN
    ben.send()
    proxy.restart()
    ben.say("Go on.")
    assert_apart(ben)
    assert all("start of file 1\n" not in text_of(exchange.messages) for exchange in ben.exchanges[-3:])
    assert_append_only(ben.exchanges[-2:])


def test_an_opening_that_is_tried_again_a_minute_later_is_one(agent):
    agent.system = "It is 2031-05-04T10:00:07Z."
    agent.say("Hi", BUSY, status=429)
    agent.system = "It is 2031-05-04T10:01:09Z."
    agent.send()
    assert_apart(agent)


def test_one_whose_opening_was_wrapped_stays_out_of_the_first_greeters_conversation(proxy):
    first = proxy.agent(system=ANN)
    wrapping = sending(proxy.agent(system=BEN), in_template)
    take_turns([first], 4)
    take_turns([wrapping], 4)

    assert_apart(first, wrapping)
