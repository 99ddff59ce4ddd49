"""What each of our tools returns, and what a mistake is told."""

import json
import re

import pytest

from tests.recall.scenes import BUDGET, FILE, OURS, SECRET, bury, call, file_with, go_on, results, tool_names
from tests.support import marks, rewrites, shapes, text_of, tool
from tierwise.common.catalog import token_counter
from tierwise.simulator import Answer

MORE = re.compile(r"\n\[tierwise: more follows at offset (\d+)[^\]]*\]\Z")
SHAPES = {"anthropic": shapes.MESSAGES, "responses": shapes.RESPONSES}
count = token_counter()


def test_our_tools_come_with_the_first_rewrite_and_take_under_500_tokens(each):
    bury(each)
    first = each.exchanges.index(rewrites(each.exchanges)[0])
    assert {tuple(tool_names(exchange.sent)) for exchange in each.exchanges[:first]} == {each.tools}
    assert {tuple(tool_names(exchange.sent)) for exchange in each.exchanges[first:]} == {(*each.tools, *OURS)}
    assert count(json.dumps(each.exchanges[-1].sent.body["tools"][len(each.tools) :])) < 500


def test_every_mark_says_how_to_get_its_original(each):
    found = marks(bury(each).exchanges[-1].messages)
    assert found
    assert [mark for mark in found if not re.search(r"context_read m\d+", mark)] == []


def test_the_apps_tool_of_the_same_name_stays_the_apps(every):
    every.tools = ("read", "run", "context_search")
    exchange = go_on(bury(every), Answer(calls=[tool("context_search", query="lighthouse")]))
    assert tool_names(exchange.sent) == ["read", "run", *OURS]
    assert exchange.sent.body["tools"][2] == every.wire.tool("context_search")
    assert (len(exchange.attempts), len(every.open_calls)) == (1, 1)


def test_a_search_gives_id_position_and_snippet_and_a_read_the_original(every):
    best = call(bury(every), "context_search", query="Who keeps the lighthouses?").splitlines()[1]
    assert re.match(r"m3 \(tool, 3 of \d+, \d+ tokens\)", best)
    assert SECRET in best
    assert call(every, "context_read", id="m3") == f"[m3 tool]\n{FILE}"


@pytest.mark.parametrize(
    ("line", "queries"),
    [
        ("def parseHttpHeader(raw_byte_count):", ["parseHttpHeader", "http header", "raw_byte_count", "seHttpHea"]),
        ("see lib/net/retry-policy.v2.ts", ["lib/net/retry-policy.v2.ts", "retry-policy", "net/retry"]),
        ("数据库密码保存在保险箱里", ["保险箱", "密码在哪里", "箱"]),
        ("灯台守は夜明けに出発します", ["夜明け"]),
        ("Größe des Cafés", ["cafes", "GRÖßE"]),
        ('if a <=> b "NEAR" x*', ["<=>", '"NEAR" x*', "NEAR("]),
    ],
)
def test_a_search_finds(agent, line, queries):
    bury(agent, file_with(SECRET, line))
    for query in queries:
        best = call(agent, "context_search", query=query).splitlines()[1]
        assert best.startswith("m3 "), query
        assert line in best, query


@pytest.mark.parametrize("layers", [1, 2])
def test_a_search_finds_what_jsons_escapes_hide(agent, layers):
    result = 'Orte:\nZürich\nwharf\n数据库 <"=">'
    for _ in range(layers):
        result = json.dumps({"body": result})
    bury(agent, file_with(SECRET, result))
    for query in ("Zürich", "wharf", "数据库", '<"=">'):
        best = call(agent, "context_search", query=query).splitlines()[1]
        assert best.startswith("m3 ") and query in best, query


def test_a_search_has_the_newest_message_and_after_a_restart_the_oldest(proxy, agent):
    bury(agent).add_results("a zeppelin has landed")
    exchange = agent.send(Answer(calls=[tool("context_search", query="zeppelin")]), Answer("Noted."))
    assert "a zeppelin has landed" in results(exchange.sent)[-1]
    proxy.restart()
    assert SECRET in call(agent, "context_search", query="lighthouse")


def test_pages_are_capped_and_join_up_to_the_original(each):
    original = file_with(SECRET, "é😀 漢字\r\n\t", tokens=2500)
    bury(each, original)
    pages = [call(each, "context_read", id="m3")]
    while more := MORE.search(pages[-1]):
        pages.append(call(each, "context_read", id="m3", offset=int(more[1])))
    assert len(pages) > 2
    assert max(count(MORE.sub("", page)) for page in pages) <= BUDGET // 4
    assert "".join(MORE.sub("", page) for page in pages) == f"[m3 tool]\n{original}"


def test_a_range_has_the_request_the_arguments_and_the_result(each):
    text = call(bury(each), "context_read", id="m1-m3")
    assert text.startswith("[m1 user]\nFind out why the totals are wrong.\n\n[m2 assistant]")
    assert json.loads(text.partition("[arguments of read]\n")[2].splitlines()[0]) == {"path": "src/module_1.py"}
    assert text.endswith(FILE)


def test_a_pattern_gives_numbered_lines(agent):
    bury(agent, original := file_with(SECRET, "broken(call"))
    number = original.splitlines().index(SECRET) + 1
    assert call(agent, "context_read", id="m1-m9", pattern="LIGHT.*dawn") == f"[m3 tool]\n{number}: {SECRET}"
    assert call(agent, "context_read", id="m3", pattern="broken(") == f"[m3 tool]\n{number + 1}: broken(call"
    assert call(agent, "context_read", id="m3", pattern="zeppelin") == "Nothing in m3 matches."


def test_a_json_path_gives_exact_values(agent):
    rows = ", ".join(f'{{"id": {n}, "price": {n}.10, "code": {10**22 + n}}}' for n in range(60))
    bury(agent, f'{{"rows": [{rows}]}}')
    assert call(agent, "context_read", id="m3", json_path="$.rows[41].price").splitlines()[1:] == ["41.10"]
    codes = call(agent, "context_read", id="m3", json_path="$.rows[*].code").splitlines()[1:]
    assert codes == [str(10**22 + n) for n in range(60)]


@pytest.mark.parametrize("api", ["anthropic", "responses"], indirect=True)
def test_an_image_comes_back_as_an_image(each, api):
    each.say("Take a screenshot.")
    each.history += [{"role": "user", "content": "Now."}, *SHAPES[api]["image"](1)]
    each.send()
    while shapes.PIXEL in text_of(each.exchanges[-1].messages):
        each.work_until_rewritten()
    call(each, "context_read", id="m5")
    [image] = shapes.of_type(each.exchanges[-1].messages[-1], "image", "input_image")
    assert shapes.PIXEL in text_of(image)


def test_chat_is_told_that_it_cannot_have_an_image_back(agent):
    agent.say([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{shapes.PIXEL}"}}])
    agent.work_until_rewritten()
    assert "cannot return" in call(agent, "context_read", id="m1")


def test_show_context_lists_ids_sizes_tiers_and_previews(each):
    overview = call(bury(each), "show_context")
    assert re.match(r"\d+ messages of [\d,]+ tokens, shown in [\d,]+\.", overview)
    assert count(overview) <= BUDGET // 4
    rows = call(each, "show_context", id="m1-m3")
    assert re.search(r"^m1 \| \d+ \| 0 \| user: Find out why", rows, re.MULTILINE)
    assert re.search(r"^m3 \| \d+ \| [2-8] \| tool: # start of file top", rows, re.MULTILINE)


MISTAKES = [
    ("context_read", {"id": "m999"}, "This conversation has m1-m"),
    ("context_read", {"id": "m0"}, "no message 'm0'"),
    ("context_read", {"id": "m5-m2"}, "m12-m20"),
    ("context_read", {"id": "call_1_0"}, "an id looks like m12"),
    ("context_read", {"id": ["m1"]}, "single value"),
    ("context_read", {}, "'id' is missing"),
    ("context_read", {"id": "m3", "page": 2}, "no argument 'page'"),
    ("context_read", {"id": "m3", "offset": -1}, "whole number"),
    ("context_read", {"id": "m3", "offset": 10**6}, "past the end"),
    ("context_read", {"id": "m3", "json_path": "$.a"}, "holds no JSON"),
    ("context_read", {"id": "m3", "json_path": "$[["}, "not valid"),
    ("context_read", {"id": "m3", "json_path": "$" + ".a" * 300}, "500 characters at most"),
    ("context_read", {"id": "m3", "pattern": "a|" * 600}, "1000 characters at most"),
    ("context_read", {"id": "m3", "pattern": "((a{100}){100}){100}"}, "repeats too much"),
    ("context_read", {"id": "m3", "pattern": "a|(?R)"}, "can't have recursion"),
    ("context_search", {"query": " "}, "'query' is missing"),
    ("context_search", {"query": "zeppelin"}, "Nothing matches"),
    ("context_ask", {}, "'question' is missing"),
    ("show_context", {"id": "all"}, "no message 'all'"),
]


def test_a_mistake_is_told_how_to_mend_it(proxy, each):
    bury(each)
    for name, arguments, words in MISTAKES:
        assert words in call(each, name, **arguments)
    assert proxy.metric("tierwise_fail_open_total") == 0


@pytest.mark.parametrize("other", [{"key": "sk-other"}, {"headers": {"x-tierwise-user": "other"}}, {}])
def test_another_conversation_is_out_of_reach(proxy, agent, other):
    assert SECRET in call(bury(agent), "context_search", query="lighthouse")
    stranger = bury(proxy.agent(**other), file_with("nothing of note"))
    assert call(stranger, "context_search", query="lighthouse").startswith("Nothing matches")
    assert "nothing of note" in call(stranger, "context_read", id="m3")


def test_forks_share_their_past_and_nothing_after_it(each):
    twin = bury(each).fork()
    each.report("a zeppelin has landed")
    twin.report("a submarine has surfaced")
    for branch, own, other in [(each, "zeppelin", "submarine"), (twin, "submarine", "zeppelin")]:
        found = call(branch, "context_search", query="zeppelin submarine lighthouse")
        assert (own in found, other in found, SECRET in found) == (True, False, True)


def test_metrics_count_recalls_by_tool_and_outcome_with_their_cost(proxy, agent):
    bury(agent)
    assert proxy.metric("tierwise_recall_cost_dollars_total") == 0
    hits = call(agent, "context_search", query="lighthouse")
    nothing = call(agent, "context_search", query="zeppelin")
    call(agent, "context_read", id="m999")
    for name, outcome in [("context_search", "ok"), ("context_search", "empty"), ("context_read", "error")]:
        assert proxy.metric("tierwise_recalls_total", tool=name, outcome=outcome) == 1
    assert proxy.metric("tierwise_recall_tokens_total", tool="context_search") == count(hits) + count(nothing)
    spent = proxy.metric("tierwise_cost_dollars_total", kind="actual")
    assert 0 < proxy.metric("tierwise_recall_cost_dollars_total") < spent
    sent = sum(request.usage.prompt for request in proxy.provider.requests)
    assert proxy.metric("tierwise_prompt_tokens_total", kind="sent") == sent
