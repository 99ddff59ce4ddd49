"""What is sent for a history in Gemini's own API."""

import base64
import json
import re
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.apis.gemini.scenes import OLDER, all_of, change_each_request, function_names, results
from tests.recall.scenes import BUDGET, OURS, SECRET, bury, go_on
from tests.support import assert_append_only, marks, prose, source_file, text_of, tool
from tests.support.command_line import run_command
from tierwise.simulator import Answer, flavours
from tierwise.simulator.rules import gemini as rules
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.common.counting import MEDIA_TOKENS, rough_tokens
from tierwise_core.conversation.reader import Reader

PLACEHOLDER = "skip_thought_signature_validator"
PHOTO = b"\xff\xd8\xff\xe0" + bytes(range(256)) * 40
PICTURE = {"inlineData": {"mimeType": "image/jpeg", "data": base64.urlsafe_b64encode(PHOTO).decode()}}


def read(*contents):
    return Reader(rough_tokens).read(Body(APIS["gemini"], json.dumps({"contents": contents}).encode()))


def in_snake_case(value):
    if isinstance(value, list):
        return list(map(in_snake_case, value))
    if not isinstance(value, dict):
        return value
    return {re.sub("[A-Z]", r"_\g<0>", name).lower(): in_snake_case(inner) for name, inner in value.items()}


def test_a_long_run_stays_in_budget_and_in_the_cache(every, proxy, provider):
    exchanges = every.work(14, thinking=True)
    last = exchanges[-1]

    assert exchanges[0].sent.raw == exchanges[0].raw
    assert_append_only(exchanges)
    assert [request.refusal for request in provider.requests] == [None] * 14
    assert marks(last.messages) and last.sent.usage.prompt < BUDGET + 1000
    assert function_names(last.sent)[:5] == [*every.tools, *OURS[:2]]
    assert PLACEHOLDER not in last.sent.raw.decode()
    for kind, count in (("sent", "prompt"), ("cached", "cached")):
        reported = sum(getattr(request.usage, count) for request in provider.requests)
        assert proxy.metric("tierwise_prompt_tokens_total", kind=kind) == reported > 0
    assert proxy.metric("tierwise_output_tokens_total") == sum(request.usage.output for request in provider.requests)


def test_an_answer_is_the_same_message_however_it_is_cut_and_spelled():
    called = {"name": "read", "args": {"line_no": 1}}
    given = [{"text": "Let me look."}, {"functionCall": called, "thoughtSignature": "+//+"}]
    echoed = [
        {"text": "Hm.", "thought": True},
        {"text": "Let me lo"},
        {"text": "ok.", "thought_signature": "-__-", "function_call": None},
        {"function_call": {"id": "made-up", "name": "read", "args": {"line_no": 1.0}}},
        {"text": ""},
    ]
    one = read({"role": "model", "parts": given})
    many = read(*({"role": "model", "parts": [part]} for part in echoed))
    other = read({"role": "model", "parts": [given[0], {"functionCall": called | {"args": {"lineNo": 1}}}]})

    assert len(many) == 1 and many.info[0].identity == one.info[0].identity != other.info[0].identity
    assert "Let me look." in [part.text for part in many.parts(0)]


def test_a_picture_is_the_same_in_both_alphabets_and_is_not_counted_as_text():
    standard = {"inline_data": {"mime_type": "image/jpeg", "data": base64.b64encode(PHOTO).decode()}}
    first, second = read({"parts": PICTURE}, {"role": "user", "parts": [standard]}).info
    assert first.identity == second.identity and first.tokens == pytest.approx(MEDIA_TOKENS, abs=10)


def test_a_client_that_writes_in_snake_case(agent):
    agent.fields["toolConfig"] = {"functionCallingConfig": {"mode": "AUTO"}}
    change_each_request(agent, in_snake_case)
    sent = agent.work_until_rewritten().sent

    [declared] = sent.body["tools"]
    assert [function["name"] for function in declared["function_declarations"]] == [*agent.tools, *OURS]
    assert marks(sent.body["contents"]) and sent.refusal is None


@pytest.mark.parametrize("model", [OLDER, "gemini-3.8-flash"])
def test_results_without_ids_pair_by_name_and_order(proxy, model):
    agent = proxy.agent(api="gemini", model=model, tools=("read", "run"))
    commands = [tool("run", command="./survey north"), tool("read", path="a.py"), tool("run", command="./survey south")]
    agent.say("Survey the coast.", Answer(calls=commands))
    agent.open_calls = [{"name": name} for name in ("read", "run", "run")]
    north, south = (f"{prose(code, 400)}\nExit Code: {code}" for code in (0, 7))
    agent.report(source_file("a"), north, south, then=Answer("So."))
    agent.say("Go on with the next task, which is the estuary.", Answer(calls=[tool("run")]))
    while not (line := re.search(r"m2 run .*south.*", text_of(agent.work_until_rewritten().messages))):
        assert agent.steps < 150

    assert "exit 7" in line[0]
    assert not re.search("north.*exit 7", text_of(agent.exchanges[-1].messages))


def test_a_shortened_response_is_an_object_and_a_failure_stays_one(agent):
    rows = [{"buoy": number, "note": prose(number, 20)} for number in range(40)]
    agent.say("Check the buoys.", Answer(calls=[tool("run"), tool("run", again=True), tool("read", path="a.py")]))
    failure = {"response": {"error": prose("failure", 600)}}
    agent.add_results({"response": {"rows": rows}}, failure, {"response": {"name": "read", "content": source_file(1)}})
    agent.send(Answer(calls=[tool("run")]))
    table, failed, named = results(agent.work_until_rewritten().sent)[:3]

    assert marks(table) and list(failed) == ["error"] and marks(failed)
    assert named["name"] == "read" and marks(named["content"])


def test_a_picture_inside_a_result_leaves_a_mark_and_can_be_fetched(agent):
    named = {"inlineData": PICTURE["inlineData"] | {"displayName": "chart"}}
    bury(agent, {"response": {"shown": {"$ref": "chart"}}, "parts": [named]})
    while all_of(agent.exchanges[-1].messages, "inlineData"):
        agent.work_until_rewritten()
    assert not all_of(agent.exchanges[-1].messages, "$ref")

    exchange = go_on(agent, Answer(calls=[tool("context_read", id="m3")]), Answer("A chart."))
    assert exchange.messages[-1]["parts"][1:] == [named] and exchange.header("retry") is None


def test_what_the_provider_ran_itself_is_never_edited(agent):
    ran = [{"executableCode": {"language": "PYTHON", "code": prose(1, 150)}}, {"codeExecutionResult": {"output": "7"}}]
    while (exchange := agent.work()[0]).action != "rewritten":
        agent.history[-1]["parts"][:0] = ran
    shortened = [answer for answer, result in pairwise(exchange.messages) if marks(all_of(result, "response"))]
    assert shortened and all(answer["parts"][:2] == ran for answer in shortened)


@pytest.mark.parametrize("fields", [{"cachedContent": "cachedContents/c1"}, {"tools": [{"googleSearch": {}}]}])
def test_where_no_function_may_be_added_recall_comes_at_the_tail(proxy, fields):
    agent = proxy.agent(api="gemini", model=OLDER, system="", tools=())
    agent.fields |= fields
    agent.say("Tell me about the coast.", Answer(prose(0, 100)))
    agent.say("Who is out there?", Answer(f"{prose(1, 100)} {SECRET}. {prose(2, 100)}"))
    while SECRET in text_of(agent.say("More, please.", Answer(prose(len(agent.history), 500))).messages):
        assert len(agent.history) < 100
    last = agent.say("When does the lighthouse keeper row out?")

    assert SECRET in text_of(last.messages[-1]) and last.header("retry") is None
    assert last.sent.body.get("tools") == fields.get("tools")


def test_an_explicit_cache_does_not_inflate_the_savings(proxy):
    def saved(**fields):
        agent = proxy.agent(api="gemini", system="", tools=(), key=str(fields), **fields)
        before = [proxy.metric("tierwise_prompt_tokens_total", kind=kind) for kind in ("original", "sent")]
        for number in range(12):
            agent.say(prose(number, 30), Answer(prose(-number, 600)))
        after = [proxy.metric("tierwise_prompt_tokens_total", kind=kind) for kind in ("original", "sent")]
        return (after[0] - before[0]) - (after[1] - before[1])

    assert 0 < saved(cachedContent="cachedContents/c1") < 1.3 * saved()


def test_several_candidates_pass_untouched_and_that_is_said(agent):
    agent.work_until_rewritten()
    agent.fields["generation_config"] = {"candidate_count": 2}
    [exchange] = agent.work()
    assert exchange.sent.raw == exchange.raw and exchange.header("unsaved") == "candidates"


def test_an_overflow_is_mended_even_if_its_error_comes_in_an_array(start_proxy, provider):
    provider.window = 3000
    agent = start_proxy(budget=50_000).agent(api="gemini-array", stream=True)
    agent.work(12)
    assert [request.overflowed for request in provider.requests].count(True) == 1


def test_signatures_give_way_to_the_placeholder_only_after_a_refusal(agent, provider):
    provider.flavour = replace(flavours.OPENAI, gemini_rules=(*rules.COMMON, rules.signatures_are_bound))
    while (exchange := agent.work()[0]).header("retry") is None:
        assert PLACEHOLDER not in exchange.sent.raw.decode() and agent.steps < 100

    assert exchange.header("retry") == "thinking" and marks(exchange.messages)
    assert set(all_of(exchange.messages, "thoughtSignature")) == {PLACEHOLDER}
    assert_append_only([exchange, *agent.work()])
    assert len(agent.exchanges[-1].attempts) == 1


def test_the_archive_has_each_answer_once_and_can_be_replayed(proxy, tmp_path):
    agent = proxy.agent(api="gemini", stream=True)
    conversation = agent.work(9, thinking=True)[-1].conversation
    archive = f"--data-dir={proxy.data_dir}"
    exported = run_command("archive", "export", conversation, archive).stdout
    messages = [line for line in map(json.loads, exported.splitlines()) if line["type"] == "message"]

    assert [message["role"] for message in messages] == ["user", *["assistant", "tool"] * 8, "assistant"]
    assert prose(3, 20) in run_command("archive", "show", conversation, archive).stdout
    run_command("archive", "verify", archive)
    (tmp_path / "exported.jsonl").write_text(exported)
    (tmp_path / "body.json").write_text(json.dumps(agent.body()))
    for log in ("exported.jsonl", "body.json"):
        run_command("replay", str(tmp_path / log), f"--budget={BUDGET}")
