"""The official SDKs put a response with hidden rounds together as they would any other."""

import anthropic
import openai
import pytest

from tests.recall.scenes import READ, SEARCH, SECRET, bury, results
from tests.support import CLIENT_HEADER, tool
from tests.support.wires import events
from tierwise.simulator import Answer

ROUNDS = [
    Answer("Let me look.", "Search.", [SEARCH]),
    Answer(calls=[READ]),
    Answer("At dawn.", "Found.", [SEARCH, tool("run", command="make")]),
]


def ready(agent, sdk, path=""):
    """A client, and a request whose answer takes three rounds."""
    bury(agent).add_results("ok")
    agent.provider.script(*ROUNDS, client=agent.name)
    headers = {CLIENT_HEADER: agent.name}
    return sdk(base_url=agent.url + path, api_key=agent.key, default_headers=headers, max_retries=0), agent.body()


def assert_usage(provider, prompt, output):
    rounds = provider.requests[-len(ROUNDS) :]
    assert SECRET in results(rounds[-1])[-1]
    assert (prompt, output) == (rounds[-1].usage.prompt, sum(request.usage.output for request in rounds))


def test_chat(proxy, provider, stream):
    client, body = ready(proxy.agent(), openai.OpenAI, "/v1")
    with client:
        if stream:
            with client.chat.completions.stream(**body, stream_options={"include_usage": True}) as chunks:
                reply = chunks.get_final_completion()
        else:
            reply = client.chat.completions.create(**body)
    [choice] = reply.choices
    assert (choice.message.content, choice.finish_reason) == ("Let me look.\n\nAt dawn.", "tool_calls")
    assert [call.function.arguments for call in choice.message.tool_calls] == ['{"command": "make"}']
    assert_usage(provider, reply.usage.prompt_tokens, reply.usage.completion_tokens)


def test_messages(proxy, provider, stream):
    client, body = ready(proxy.agent(api="anthropic"), anthropic.Anthropic)
    with client:
        if stream:
            with client.messages.stream(**body) as chunks:
                reply = chunks.get_final_message()
        else:
            reply = client.messages.create(**body)
    assert [block.type for block in reply.content] == ["thinking", "text", "thinking", "text", "tool_use"]
    assert (reply.content[-1].input, reply.stop_reason) == ({"command": "make"}, "tool_use")
    usage = reply.usage
    prompt = usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens
    assert_usage(provider, prompt, usage.output_tokens)


def test_responses(proxy, provider, stream):
    client, body = ready(proxy.agent(api="responses"), openai.OpenAI, "/v1")
    with client:
        if stream:
            with client.responses.stream(**body) as chunks:
                reply = chunks.get_final_response()
        else:
            reply = client.responses.create(**body)
    assert reply.output_text == "Let me look.At dawn."
    assert [item.name for item in reply.output if item.type == "function_call"] == ["run"]
    assert_usage(provider, reply.usage.input_tokens, reply.usage.output_tokens)


@pytest.fixture
def streamed(each):
    bury(each).add_results("ok")
    each.stream = True
    return events(each.send(*ROUNDS).response.content)


def test_a_stream_opens_once_closes_once_and_skips_no_index(streamed, api):
    kinds = [event.get("type") for event in streamed]
    if api == "chat":
        choices = [choice for chunk in streamed for choice in chunk["choices"]]
        assert len({chunk["id"] for chunk in streamed}) == sum("role" in choice["delta"] for choice in choices) == 1
        assert [choice["finish_reason"] for choice in choices] == [None] * (len(choices) - 1) + ["tool_calls"]
        fragments = [call for choice in choices for call in choice["delta"].get("tool_calls", [])]
        indexes = [call["index"] for call in fragments if "id" in call]
    elif api == "anthropic":
        once = [kind for kind in kinds if kind.startswith("message_")]
        assert once == ["message_start", "message_delta", "message_stop"]
        indexes = [event["index"] for event in streamed if event["type"] == "content_block_start"]
    else:
        assert (kinds.count("response.created"), kinds.index("response.completed")) == (1, len(kinds) - 1)
        assert [event["sequence_number"] for event in streamed] == list(range(len(streamed)))
        assert len({event["response"]["id"] for event in streamed if "response" in event}) == 1
        indexes = [event["output_index"] for event in streamed if event["type"] == "response.output_item.added"]
    assert indexes == list(range(max(1, len(indexes))))
