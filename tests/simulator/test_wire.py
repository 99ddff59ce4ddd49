"""The official SDKs accept what the simulator says, and its faults happen as scripted."""

import json
import math

import anthropic
import httpx
import openai
import pytest

from tests.support import CLIENT_HEADER, eventually, prose, tool
from tests.support.variants import each_api
from tierwise.simulator import Answer, HangUp, Raw

ANSWER = Answer("Let me look.", thinking="It may be in a.py.", calls=[tool("read", path="a.py"), tool("run")])
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def options(provider):
    provider.script(ANSWER, ANSWER)
    return {"api_key": "k", "default_headers": {CLIENT_HEADER: "sdk"}, "_strict_response_validation": True}


def test_the_openai_sdk_reads_chat(provider, options):
    with openai.OpenAI(base_url=f"{provider.url}/v1", **options) as client:
        whole = client.chat.completions.create(model="m", messages=HELLO)
        with client.chat.completions.stream(model="m", messages=HELLO, stream_options={"include_usage": True}) as s:
            streamed = s.get_final_completion()
    for completion in (whole, streamed):
        message = completion.choices[0].message
        assert (message.content, message.reasoning_content) == (ANSWER.text, ANSWER.thinking)
        assert [json.loads(call.function.arguments) for call in message.tool_calls] == [{"path": "a.py"}, {}]
        assert completion.usage.prompt_tokens == provider.requests[0].usage.prompt


def test_the_openai_sdk_reads_responses(provider, options):
    with openai.OpenAI(base_url=f"{provider.url}/v1", **options) as client:
        whole = client.responses.create(model="m", input="Hello")
        with client.responses.stream(model="m", input="Hello") as stream:
            streamed = stream.get_final_response()
    for response in (whole, streamed):
        assert [item.type for item in response.output] == ["reasoning", "message", "function_call", "function_call"]
        assert response.output_text == ANSWER.text


def test_the_anthropic_sdk_reads_messages(provider, options):
    with anthropic.Anthropic(base_url=provider.url, **options) as client:
        counted = client.messages.count_tokens(model="m", messages=HELLO)
        whole = client.messages.create(model="m", max_tokens=9, messages=HELLO)
        with client.messages.stream(model="m", max_tokens=9, messages=HELLO) as stream:
            streamed = stream.get_final_message()
    for message in (whole, streamed):
        thinking, text, read, _ = message.content
        assert (thinking.thinking, text.text, read.input) == (ANSWER.thinking, ANSWER.text, {"path": "a.py"})
        assert message.usage.input_tokens == counted.input_tokens


@each_api
def test_an_agent_builds_the_same_history_whole_and_streamed(direct, api):
    whole, streamed = direct(api=api), direct(api=api, stream=True)
    for agent in (whole, streamed):
        agent.work(3, thinking=True)
        agent.finish()
    assert whole.history[-1]["content"] == streamed.history[-1]["content"]
    assert whole.exchanges[-1].sent.usage.prompt == pytest.approx(streamed.exchanges[-1].sent.usage.prompt, abs=3)


@pytest.mark.parametrize(
    ("api", "words"),
    [("chat", "configured limit of 100 tokens"), ("anthropic", "> 100 maximum"), ("responses", "context window")],
)
def test_a_prompt_past_the_window_overflows(direct, provider, api, words):
    provider.window = 100
    exchange = direct(api=api).say(prose(1, 200), status=400)
    assert words in exchange.response.json()["error"]["message"]


def test_a_raw_reply_is_sent_as_written(direct):
    response = direct().say("Hello", Raw(429, b"slow down", {"retry-after": "7"}), status=429).response
    assert (response.text, response.headers["retry-after"]) == ("slow down", "7")


@pytest.mark.parametrize("reply", [HangUp(), Answer("Hello there", cut_after=2)])
def test_a_broken_connection_is_an_error_for_the_client(direct, reply):
    with pytest.raises(httpx.RemoteProtocolError):
        direct(stream=True).say("Hello", reply)


def test_a_stale_connection_breaks_on_its_second_use(direct, provider):
    provider.reuses_connections = False
    agent = direct()
    agent.say("Hello")
    with pytest.raises(httpx.RemoteProtocolError):
        agent.say("Again")
    assert len(provider.requests) == 1


def test_a_stalled_stream_goes_on_when_resumed(direct, provider):
    agent = direct(stream=True)
    agent.history += HELLO
    lines = agent.open(Answer("Hello there", stall_after=1)).iter_lines()
    next(lines)
    assert b"[DONE]" not in provider.requests[0].response
    provider.resume()
    assert "data: [DONE]" in list(lines)


def test_a_caller_that_leaves_is_noticed(direct, provider):
    agent = direct()
    agent.history += HELLO
    with agent.waiting(Answer("Late", delay=math.inf)):
        eventually(lambda: provider.requests)
    assert eventually(lambda: provider.requests[0].abandoned)


def test_a_side_call_takes_nothing_from_the_script(provider, http):
    provider.script(Answer("For the client."))
    response = http.post(f"{provider.url}/v1/chat/completions", json={"model": "m", "messages": HELLO})
    assert response.json()["choices"][0]["message"]["content"] == "OK."
    assert (len(provider.side_calls), len(provider.requests)) == (1, 0)
