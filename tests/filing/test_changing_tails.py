"""A client that replaces its last messages has one conversation, keeps its view, and saves as any other does."""

import json

import pytest

from tests.filing.checks import conversations
from tests.support import marks, prose, rewrites, source_file, text_of, tool
from tests.support.command_line import archive
from tests.support.habits import (
    BLANK,
    blanking,
    chat,
    in_template,
    marking_the_end,
    sending,
    share_of_direct,
    with_status,
)
from tierwise.simulator import Answer, Raw, flavours

CLIENTS = {
    "chat": ("chat", "gpt-5.4", flavours.OPENAI),
    "anthropic": ("anthropic", "claude-sonnet-4-6", flavours.ANTHROPIC),
    "responses": ("responses", "gpt-5.6-sol", flavours.OPENAI_BREAKPOINTS),
}


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(budget=6000, summaries=False)


@pytest.fixture(params=CLIENTS)
def connect(request, proxy, provider):
    api, model, provider.flavour = CLIENTS[request.param]
    return lambda **options: proxy.agent(api=api, model=model, system=prose("rules", 1100), **options)


def write_files(agent, steps):
    """A task whose calls are long too, so that blanking its results doesn't keep it short."""
    for _ in range(steps):
        number = len(agent.exchanges)
        answer = Answer(calls=[tool("run", command=f"check {number} {prose(number, 400)}")])
        if agent.open_calls:
            agent.report(source_file(number, 150), then=answer)
        else:
            agent.say("Check each module.", answer)
    return agent.exchanges


def test_a_question_in_a_retrieval_template(connect):
    agent = sending(connect(tools=()), in_template)
    exchanges = chat(agent, 30)
    assert len(conversations(exchanges)) == 1
    assert 0 < len(rewrites(exchanges)) < 10
    assert text_of(exchanges[-1].messages).count("Use these passages") == 1
    assert share_of_direct(agent, exchanges) < 1


def test_a_status_note_at_the_end(connect):
    agent = connect()
    markers = [marking_the_end] if agent.fields["model"].startswith("claude") else []
    exchanges = sending(agent, *markers, with_status).work(30)
    assert len(conversations(exchanges)) == 1
    assert 0 < len(rewrites(exchanges)) < 8
    assert text_of(exchanges[-1].messages).count("Status:") == 1
    assert share_of_direct(agent, exchanges) < 0.95


@pytest.mark.parametrize("kept", [1, 4])
def test_results_that_the_client_blanks(connect, kept):
    agent = sending(connect(), blanking(kept))
    exchanges = write_files(agent, 30)
    assert len(conversations(exchanges)) == 1
    assert 0 < len(rewrites(exchanges)) < 10
    for exchange in exchanges:
        assert text_of(exchange.messages).count("start of file") <= kept
    assert BLANK in text_of(exchanges[-1].messages)
    assert share_of_direct(agent, exchanges) < 0.95


def test_a_long_tail_is_no_reason_to_rewrite_the_little_before_it(start_proxy):
    agent = sending(start_proxy(budget=12_000).agent(), blanking(10))
    exchanges = agent.work(26)
    assert [exchange.reason for exchange in rewrites(exchanges[14:])] == []


def test_one_pruning_deep_in_the_past_is_a_free_rewrite(start_proxy):
    agent = start_proxy(budget=8000).agent()
    agent.work(8)
    agent.history[2]["content"] = BLANK
    [exchange] = agent.work()
    assert exchange.reason == "cold"
    assert exchange.tokens("sent") < 0.75 * exchange.tokens("received")


def test_a_marker_of_the_clients_on_its_note_gets_one_of_ours_before_it(proxy, provider):
    provider.flavour = flavours.ANTHROPIC
    agent = sending(proxy.agent(api="anthropic", model="claude-sonnet-4-6"), with_status, marking_the_end)
    last = agent.work(7)[-1]
    assert last.messages[-1] == last.body["messages"][-1]
    assert last.sent.usage.cached > 0.7 * last.sent.usage.prompt


def test_hidden_rounds_come_back_behind_a_changed_tail(connect):
    agent = sending(connect(), blanking(3), with_status)
    while not rewrites(agent.exchanges):
        write_files(agent, 1)
    look = Answer("Let me look that up.", calls=[tool("context_read", id="m1")])
    agent.add_results("ok")
    asked = agent.send(look, Answer(calls=[tool("run", command="make")]))
    assert len(asked.attempts) == 2
    for _ in range(4):
        later = agent.report("ok", then=Answer(calls=[tool("run", command="make")]))
        assert "context_read" in text_of([message for message in later.messages if not marks(message)])


def test_an_earlier_request_is_restored_with_the_tail_that_it_had(proxy):
    agent = sending(proxy.agent(), with_status)
    second = agent.work(4)[1]
    page = agent.http.get(f"{proxy.url}/_tierwise/conversations/{second.conversation}/requests/2")
    assert "Status: 3 messages" in page.text


def test_a_summary_is_made_and_read(start_proxy, provider):
    provider.improvise = lambda request: Answer("They went through the ledger, line by line.")
    proxy = start_proxy(budget=3000)
    agent = sending(proxy.agent(tools=()), in_template)
    for _ in range(30):
        [exchange] = chat(agent, 1)
        proxy.settle()
    assert "line by line" in text_of(exchange.messages)


def test_a_request_that_is_tried_again_with_a_fresh_note_stays_in_its_conversation(proxy):
    agent = sending(proxy.agent(), with_status)
    first = agent.work(4)[0]
    agent.add_results("ok")
    agent.send(Raw(529), status=529)
    sending(agent, lambda history: [*history, {"role": "user", "content": "Status: second try."}])
    assert agent.send().conversation == first.conversation


def test_two_that_go_on_from_one_answer_are_two_conversations(proxy):
    parent = sending(proxy.agent(), with_status)
    before = parent.work_until_rewritten()
    child = sending(parent.fork(), with_status)
    own = [child.report("The child's result.", then=Answer(calls=[tool("run", command="ls")]))]
    parent.work(tokens=50)
    own += child.work(2, tokens=50)
    parents = parent.work(2, tokens=50)
    assert len(conversations(own)) == len(conversations(parents)) == 1
    assert conversations(own) != conversations(parents)
    assert {exchange.action for exchange in own + parents} == {"appended"}
    assert marks(parents[-1].messages) == marks(before.messages)
    assert "child's" not in text_of(parents[-1].messages)


def test_an_edited_question_is_a_fork_that_keeps_the_view(proxy):
    agent = sending(proxy.agent(tools=()), in_template)
    while not rewrites(agent.exchanges):
        chat(agent, 1)
    old = agent.say("And in tabs?")
    del agent.history[-2:]
    edited = agent.say("And in spaces?", Answer(prose("spaces")))
    assert edited.conversation != old.conversation
    assert edited.messages[:-1] == old.messages[:-1]
    assert conversations(chat(agent, 2)) == {edited.conversation}


def test_an_earlier_message_that_is_edited_in_place_is_a_fork(proxy):
    agent = proxy.agent(tools=())
    old = chat(agent, 4)[-1]
    agent.history[2]["content"] = "Something else."
    assert chat(agent, 1)[0].conversation != old.conversation


def test_two_talks_that_start_from_the_same_examples_do_not_mix(proxy):
    examples = [{"role": "user", "content": "An example."}, {"role": "assistant", "content": "Its answer."}]
    agents = [sending(proxy.agent(tools=()), lambda history: examples + history, in_template) for _ in range(2)]
    for _ in range(3):
        for agent in agents:
            chat(agent, 1)
    one, other = (conversations(agent.exchanges) for agent in agents)
    assert len(one) == len(other) == 1
    assert one != other


def test_replaced_messages_are_exported_shown_and_erased_with_their_conversation(proxy, http):
    agent = sending(proxy.agent(tools=()), in_template)
    [conversation] = conversations(chat(agent, 4))
    records = [json.loads(line) for line in archive(proxy, "export", conversation).splitlines()]
    on_path = [item for record in records if record.get("on_path") for item in record["items"]]
    assert on_path[:-2] == agent.history[:-2]
    assert text_of(records).count("Use these passages") == 4
    assert "Use these passages" not in records[0]["title"]
    archive(proxy, "verify")

    archive(proxy, "erase", conversation, "--yes")
    assert proxy.archive.sql("SELECT COUNT(*) FROM nodes UNION SELECT COUNT(*) FROM blobs") == [(0,)]
