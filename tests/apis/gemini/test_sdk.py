"""Google's own SDK, with a chat that runs its tools itself."""

import asyncio
import json

import pytest
from google import genai
from google.oauth2.credentials import Credentials

from tests.apis.gemini.scenes import all_of
from tests.recall.scenes import BUDGET, FILE, READ, SEARCH, SECRET, bury
from tests.support import CLIENT_HEADER, source_file, text_of, tool
from tierwise import Engine, Request, Send, Settings
from tierwise.simulator import Answer


def read(path: str) -> str:
    """Reads a file."""
    return FILE if path == "0.py" else source_file(path)


def sign_in(on_vertex):
    if on_vertex:
        return {"vertexai": True, "project": "p", "location": "europe-west4", "credentials": Credentials("dummy")}
    return {"vertexai": False, "api_key": "dummy"}


@pytest.mark.parametrize(("on_vertex", "stream"), [(False, True), (True, False)], ids=["google-streamed", "vertex"])
def test_a_long_chat_with_hidden_rounds(proxy, provider, on_vertex, stream):
    options = {"base_url": proxy.url, "headers": {CLIENT_HEADER: "sdk"}, "api_version": "v1"}
    config = {"tools": [read], "automatic_function_calling": {"maximum_remote_calls": 30}}
    reads = [Answer("Reading.", "Hm.", [tool("read", path=f"{number}.py")]) for number in range(14)]
    beside = Answer(calls=[SEARCH, tool("read", path="last.py")])
    provider.script(*reads, Answer(calls=[READ]), beside, Answer("He rows."), Answer("Gladly."))

    with genai.Client(**sign_in(on_vertex), http_options=options) as client:
        chat = client.chats.create(model="gemini-3.8-flash", config=config)
        for message in ("Who rows?", "Thank you."):
            list(chat.send_message_stream(message)) if stream else chat.send_message(message)
        history = [content.model_dump(mode="json", exclude_none=True) for content in chat.get_history(curated=True)]

    last = provider.requests[-1]
    assert [request.refusal for request in provider.requests] == [None] * 18
    assert "context_" not in text_of(history)
    assert "".join(all_of(history, "text")).endswith("He rows.Thank you.Gladly.")
    assert SECRET in text_of(provider.requests[15].body["contents"][-1]) and last.usage.prompt < BUDGET + 2000
    assert "context_search" in text_of(provider.requests[16].body["contents"][-1])


def test_the_library_takes_its_contents_and_its_responses(agent, provider, tmp_path):
    bury(agent).add_results("ok")
    provider.script(Answer("Let me see. ", calls=[READ]), Answer("He rows."))
    body = agent.body() | {"model": "gemini-3.8-flash"}
    body["contents"] = [genai.types.Content.model_validate_json(json.dumps(content)) for content in body["contents"]]

    async def ask(client):
        async with Engine(Settings(data_dir=tmp_path / "own", budget=BUDGET // 2)) as engine:
            step = await engine.prepare(Request("gemini", body))
            while isinstance(step, Send):
                fields = json.loads(step.body)
                response = client.models.generate_content(
                    model=fields.pop("model"), contents=fields.pop("contents"), config=fields
                )
                step = await engine.answered(step, response)
            return step

    options = {"base_url": provider.url, "headers": {CLIENT_HEADER: "sdk"}}
    with genai.Client(**sign_in(on_vertex=False), http_options=options) as client:
        reply = asyncio.run(ask(client))
    assert (reply.action, all_of(reply.body, "text")) == ("rewritten", ["Let me see. ", "He rows."])
    assert SECRET in text_of(provider.requests[-1].body) and provider.requests[-1].refusal is None
