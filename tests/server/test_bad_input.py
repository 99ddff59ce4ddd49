"""Bad requests get a clear error; odd but valid ones are kept exactly."""

import gzip
import json

import pytest
import zstandard

from tests.support import BUDGET, raw_messages, rewrites, source_file, tool
from tierwise.simulator import Answer

LIMIT = 2 * 2**20


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr("tierwise.server.client.MAX_BODY", LIMIT)


def refusal(agent, raw, status=400, **headers):
    exchange = agent.post(raw, status=status, headers={name.replace("_", "-"): v for name, v in headers.items()})
    assert not exchange.attempts
    error = exchange.response.json()["error"]
    assert error["type"] == "invalid_request_error"
    return error["message"]


def chat(*messages, more=""):
    return f'{{"model":"gpt-5.4"{more},"messages":[{",".join(messages)}]}}'.encode()


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "JSON"),
        (b'{"model": "gpt-5.4", "messages": [', "JSON"),
        (chat('{"role":"user","content":"Hi"}') + b"}", "JSON"),
        (chat('{"role":"user","content":"caf\xe9"}').decode().encode("latin-1"), "UTF-8"),
        (b"[]", "object"),
        (b'{"model": "gpt-5.4"}', "messages"),
        (b'{"model": "gpt-5.4", "messages": "Hello"}', "messages"),
        (chat('"Hello"'), "messages"),
        (chat('{"content":"Hello"}'), "role"),
        (chat('{"role":7,"content":"Hello"}'), "role"),
    ],
)
def test_a_malformed_body_is_refused_with_its_cause(agent, raw, cause):
    assert cause.lower() in refusal(agent, raw).lower()


@pytest.mark.parametrize(
    "raw",
    [
        chat(),
        chat('{"role":"user","content":7}'),
        chat('{"role":"user","content":[7, null, {"type":"text","text":7}]}'),
        chat('{"role":"assistant","tool_calls":"all"}'),
        chat('{"role":"assistant","tool_calls":[{"id":[],"function":null}]}', '{"role":"tool","tool_call_id":{}}'),
        chat('{"role":"tool","tool_call_id":"nobody","content":"ok"}'),
        chat('{"role":"user","content":"Hi"}', more=',"tools":7,"user":{},"stream":true,"stream_options":[1]'),
        b'{"model":["gpt-5.4"],"messages":[{"role":"user","content":"Hi"}]}',
    ],
)
def test_a_field_of_the_wrong_type_is_refused_here_or_left_to_the_provider(proxy, agent, http, raw):
    response = http.send(agent.prepare(raw))
    assert response.status_code in (200, 400)
    assert response.status_code == 200 or response.json()["error"]["message"]
    assert response.headers.get("x-tierwise-action") != "fail-open"


def test_a_body_past_the_size_limit_is_refused(agent, small_limit):
    assert "2 MB" in refusal(agent, b" " * (LIMIT + 1), 413)


def test_a_body_of_unstated_length_is_refused_at_the_limit(agent, small_limit):
    assert "2 MB" in refusal(agent, (b" " * 2**20 for _ in range(3)), 413)


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_the_size_limit_applies_after_decompression(agent, small_limit, encoding, compress):
    assert "2 MB" in refusal(agent, compress(b" " * (LIMIT + 1), 1), 413, content_encoding=encoding)


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
def test_a_body_that_does_not_decompress_is_refused(agent, encoding):
    assert encoding in refusal(agent, b"not compressed at all", content_encoding=encoding)


def test_a_gzip_body_that_is_cut_short_is_refused(agent):
    assert "gzip" in refusal(agent, gzip.compress(chat())[:-9], content_encoding="gzip")


@pytest.mark.parametrize("depth", [500, 200_000])
@pytest.mark.parametrize("place", ["message", "stream_options", "unknown_field"])
def test_deep_nesting_is_refused(agent, place, depth):
    nest = "[" * depth + "]" * depth
    inside, beside = (nest, "0") if place == "message" else ("0", nest)
    raw = chat(f'{{"role":"user","content":"Hi","x":{inside}}}', more=f',"stream":true,"{place}":{beside}')
    assert "nest" in refusal(agent, raw)


def test_deep_nesting_inside_text_is_only_text(agent):
    agent.work()
    agent.report("[" * 3000 + "]" * 3000, then=Answer(calls=[tool("run")]))
    agent.add_results("ok")
    agent.history[-2]["tool_calls"][0]["function"]["arguments"] = '{"a":' * 1200 + "1" + "}" * 1200
    assert agent.work(25)[-1].history_tokens <= BUDGET


ODDITIES = {
    "half an emoji": "cut here \ud83d",
    "a 30-digit integer": '{"id": 123456789012345678901234567890}',
    "a special token": "before <|endoftext|> after",
    "control characters": "\x00\x1b[31m\u2028",
    "our own mark": "[tierwise: m1 was here]",
}


@pytest.mark.parametrize("odd", ODDITIES.values(), ids=ODDITIES)
def test_odd_text_is_kept_exactly_and_does_not_stop_compaction(proxy, odd):
    agent = proxy.agent(system=odd, user=odd)
    agent.say(odd, Answer(odd, calls=[tool("run", text=odd)]))
    for n in range(30):
        result = f"{odd}\n{source_file(n)}\n{odd}"
        last = agent.report(result, then=Answer(odd, thinking=odd, calls=[tool("run", text=odd + str(n))]))
        assert raw_messages(last.sent.raw)[-1] == raw_messages(last.raw)[-1]
    assert last.history_tokens <= BUDGET < last.tokens("received")
    assert last.messages[0]["content"] == last.sent.body["user"] == odd


def test_long_integers_survive_in_messages_that_we_shorten(proxy):
    number = 123456789012345678901234567890
    agent = proxy.agent(seed=number)
    agent.say("Go.", Answer(calls=[tool("run")]))
    for n in range(30):
        result = json.dumps({"id": number, "text": source_file(n, 300)})
        agent.report(result, then=Answer(calls=[tool("write", id=number, text=source_file(-n, 300))]))
    assert rewrites(agent.exchanges)
    for exchange in agent.exchanges:
        assert exchange.sent.body["seed"] == number
        assert b"1.2345" not in exchange.sent.raw


def test_a_megabyte_of_spaces_is_kept_exactly_and_then_compacted(agent):
    agent.work()
    assert agent.report(" " * 2**20, then=Answer(calls=[tool("run")])).messages[-1]["content"] == " " * 2**20
    assert len(agent.work(20)[-1].sent.raw) < 2**17


@pytest.mark.parametrize(
    "part",
    [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * 100_000}},
        {"type": "hologram", "frames": [1.5, None, {"deep": True}]},
    ],
    ids=["image", "unknown"],
)
def test_images_and_unknown_parts_are_kept_exactly_and_do_not_stop_compaction(agent, part):
    first = agent.say([{"type": "text", "text": "Look."}, part])
    assert first.sent.raw == first.raw
    assert first.tokens("received") < BUDGET / 3
    agent.work(25)
    agent.finish()
    last = agent.say([part])
    assert last.messages[-1]["content"] == [part]
    assert part in last.messages[1]["content"]
    assert last.history_tokens <= BUDGET < last.tokens("received")
