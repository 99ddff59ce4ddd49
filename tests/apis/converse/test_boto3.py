"""The real SDK, through the proxy with a Bedrock API key, and with the library."""

import asyncio
import contextlib
import json

import boto3
import pytest
from botocore import UNSIGNED
from botocore.config import Config

from tests.apis.converse.scenes import BUDGET, of_kind
from tests.recall.scenes import SEARCH, SECRET, bury
from tests.support import CLIENT_HEADER, text_of
from tierwise import Engine, Request, Send, Settings
from tierwise.simulator import Answer, Raw

LOOKING = (Answer("Let me look.", calls=[SEARCH]), Answer("At dawn."))


@pytest.fixture
def connect(monkeypatch, agent):
    """It takes over from the agent, with the same key and history."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    headers = {CLIENT_HEADER: "sdk", **agent.wire.credential(agent.key)}  # by itself, boto3 sends a key only over HTTPS
    session = boto3.Session("dummy", "dummy", region_name="us-east-1")
    config = Config(signature_version=UNSIGNED, retries={"total_max_attempts": 1})

    def client_of(url):
        client = session.client("bedrock-runtime", endpoint_url=url, config=config)
        client.meta.events.register("before-send", lambda request, **_: request.headers.update(headers))
        return clients.enter_context(contextlib.closing(client))

    with contextlib.ExitStack() as clients:
        yield client_of


def arguments(agent):
    return agent.body() | {"modelId": agent.wire.model}


def test_it_reads_hidden_rounds_our_own_replies_and_errors(connect, agent, proxy, provider):
    bury(agent).add_results("ok")
    client = connect(proxy.url)

    provider.script(*LOOKING)
    reply = client.converse(**arguments(agent))
    assert (of_kind(reply["output"], "text"), reply["stopReason"]) == (["Let me look.", "At dawn."], "end_turn")
    assert SECRET in text_of(provider.requests[-1].body)

    provider.script(*LOOKING)
    events = list(client.converse_stream(**arguments(agent))["stream"])
    assert "".join(of_kind(events, "text")) == "Let me look.At dawn."
    assert events[-1]["metadata"]["usage"]["cacheReadInputTokens"]

    provider.script(LOOKING[0], Raw(429, b'{"message": "Slow down."}'))
    with pytest.raises(client.exceptions.ClientError, match=r"throttlingException.*Slow down"):
        list(client.converse_stream(**arguments(agent))["stream"])

    agent.history += [reply["output"]["message"], {"role": "user", "content": "/context"}]
    assert "".join(of_kind(list(client.converse_stream(**arguments(agent))["stream"]), "text")).startswith("[Tierwise]")


def test_the_library_takes_its_arguments_and_its_responses(connect, agent, provider, tmp_path):
    bury(agent).add_results("ok")
    client = connect(provider.url)
    provider.script(*LOOKING)

    async def ask():
        async with Engine(Settings(data_dir=tmp_path / "own", budget=BUDGET // 2)) as engine:
            step = await engine.prepare(Request("converse", arguments(agent)))
            while isinstance(step, Send):
                step = await engine.answered(step, client.converse(**json.loads(step.body)))
            return step

    reply = asyncio.run(ask())
    assert (reply.action, of_kind(reply.body["output"], "text")) == ("rewritten", ["Let me look.", "At dawn."])
    assert reply.progress.policy.profile.input_price, "modelId names the model"
