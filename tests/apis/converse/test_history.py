"""What a rewrite makes of Converse's blocks, for Claude and for models that take less."""

import base64
import json

import pytest

from tests.apis.converse.scenes import (
    BOUND,
    LLAMA,
    PICTURE,
    block_events,
    change_each_request,
    document,
    guarded,
    of_kind,
    streamed,
    whole,
)
from tests.support import assert_append_only, marks, prose, rewrites, tool
from tests.support.generated import Improviser
from tests.support.shapes import archived, assistant, user
from tierwise.simulator import Answer, flavours


@pytest.mark.parametrize(
    ("model", "flavour", "stream"),
    [
        (BOUND, flavours.ANTHROPIC_BOUND_THINKING, True),
        ("global.anthropic.claude-sonnet-4-6", flavours.ANTHROPIC, False),
        (LLAMA, flavours.LLAMA_ON_BEDROCK, False),
    ],
    ids=["bound", "claude", "llama"],
)
def test_a_random_conversation_is_archived_always_valid_and_only_extended(proxy, provider, model, flavour, stream):
    provider.flavour = flavour
    agent = proxy.agent(api="converse", model=model, stream=stream)
    improviser = Improviser(agent, len(model), thinking=model == BOUND, alternates=True)
    exchanges = [improviser.step() for _ in range(30)]

    assert [attempt.refusal for exchange in exchanges for attempt in exchange.attempts] == [None] * 30
    assert exchanges[0].sent.raw == exchanges[0].raw
    assert len(rewrites(exchanges)) > 1
    assert archived(proxy, exchanges[-1].conversation) == agent.body()["messages"]
    assert_append_only(exchanges)


def test_a_result_in_json_stays_so_until_it_is_shortened(agent):
    last = agent.work()[0]
    while last.action != "rewritten":
        rows = {"rows": [{"id": number, "note": prose(len(agent.history) + number, 20)} for number in range(12)]}
        last = agent.report([{"json": rows}], then=Answer(calls=[tool("query", page=len(agent.history))]))
    *older, newest = [result["content"] for result in of_kind(last.messages, "toolResult")]

    assert newest == [{"json": rows}]
    assert marks(of_kind(older, "text"))
    assert not marks(of_kind(older, "json"))


def test_a_guard_that_moves_to_the_newest_message_leaves_one_conversation(agent):
    def guard_last(body):
        last = body["messages"][-1]
        last["content"] = [guarded(block["text"]) for block in last["content"]]

    change_each_request(agent, guard_last)
    exchanges = [agent.say(f"Tell me of harbour {number}.", Answer(prose(number, 500))) for number in range(14)]

    assert rewrites(exchanges)
    assert len({exchange.conversation for exchange in exchanges}) == 1
    assert exchanges[-1].messages[-1]["content"][0] == guarded("Tell me of harbour 13.")


def test_guarded_words_are_the_users_and_stay_in_their_guard(agent):
    agent.work(2)
    agent.finish()
    agent.say([guarded("Never touch the ledger.")], Answer("Agreed."))
    last = agent.work(20)[-1]
    assert of_kind(last.messages, "guardContent") == [{"text": {"text": "Never touch the ledger."}}]


def test_a_file_counts_by_its_size_and_not_as_a_picture(agent):
    table = base64.b64encode(b"north,12.5\n" * 2000).decode()
    attached = {"document": {"name": "Tides", "format": "csv", "source": {"bytes": table}}}
    assert 5000 < agent.say([attached, {"text": "Sum it."}]).tokens("received") < 8000


def test_old_pictures_leave(agent):
    agent.work()
    for _ in range(10):
        last = agent.report([{"text": "A screenshot."}, PICTURE], then=Answer(calls=[tool("run")]))
    assert 0 < len(of_kind(last.messages, "image")) < 6


def test_bedrocks_own_tools_stay_whole_and_changes_of_tools_stay_for_good(agent):
    agent.say("Find the tides.")
    addition = {"toolAddition": {"tool": {"name": "run"}}}
    agent.history += [user({"text": "Go on."}), {"role": "system", "content": [addition]}, assistant({"text": "Yes."})]
    for number in range(14):
        call = {"toolUseId": f"s{number}", "name": "nova_grounding", "input": {}, "type": "server_tool_use"}
        result = {"toolUseId": f"s{number}", "type": "nova_grounding_result", "content": [{"text": prose(number, 500)}]}
        answer = whole({"toolUse": call}, {"toolResult": result}, {"text": "Found."})
        last = agent.say(f"And harbour {number}?", answer)
        assert all(kept in of_kind(agent.history, "toolResult") for kept in of_kind(last.messages, "toolResult"))

    assert len(of_kind(last.messages, "toolUse")) == len(of_kind(last.messages, "toolResult")) < 10
    assert of_kind(last.messages, "toolAddition")


def test_a_citation_names_the_same_document_for_the_model_and_for_the_client(either, provider):
    def names(messages):
        return [each["name"] for each in of_kind(messages, "document")]

    def cites_the_newest(request):
        sent = names(request.body["messages"])
        citation = {"title": sent[-1], "location": {"documentChar": {"documentIndex": len(sent) - 1}}}
        if either.stream:
            return streamed(*block_events(0, {"citation": citation}, {"text": "It holds."}))
        return whole({"citationsContent": {"content": [{"text": "It holds."}], "citations": [citation]}})

    provider.improvise = cites_the_newest
    for number in range(14):
        last = either.say([document(number), {"text": "Does it hold?"}])
        if either.stream:
            [citation] = of_kind([data for _, data in either.wire.events(last.response.content)], "citation")
            passage = {"content": [{"text": "It holds."}], "citations": [citation]}
            either.history[-1] = assistant({"citationsContent": passage})

    assert len(names(last.messages)) < 14
    for messages in (either.history, last.messages):
        for passage in of_kind(messages, "citationsContent"):
            [citation] = passage["citations"]
            assert names(messages)[citation["location"]["documentChar"]["documentIndex"]] == citation["title"]


def test_an_overflow_that_names_no_size_is_compacted_and_retried(start_proxy, provider):
    provider.window = 5000
    exchanges = start_proxy(budget=50_000).agent(api="converse", stream=True).work(12)
    assert "overflow" in [exchange.header("retry") for exchange in exchanges]


def test_thinking_is_dropped_on_a_refusal_if_the_models_name_does_not_show_that_it_is_bound(proxy, provider):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    profile = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2"
    exchange = proxy.agent(api="converse", model=profile).work_until_rewritten(thinking=True)
    assert exchange.header("retry") == "thinking"
    assert "%2F" in exchange.sent.path


def test_a_managed_prompt_passes_and_says_why(agent):
    raw = json.dumps({"promptVariables": {"harbour": {"text": "north"}}}).encode()
    exchange = agent.post(raw, status=400)  # the simulator holds no prompts
    assert (exchange.sent.raw, exchange.header("unsaved")) == (raw, "managed_prompt")


def test_counting_tokens_counts_the_view(agent, http):
    sent = agent.work_until_rewritten()
    url = f"{agent.url}/model/{agent.wire.model}/count-tokens"
    counted = http.post(url, json={"input": {"converse": sent.body}}, headers=agent.wire.credential(agent.key))
    assert counted.json() == {"inputTokens": sent.sent.usage.prompt}
