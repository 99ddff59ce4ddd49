"""What passes with nothing saved is said aloud: once in the log, and always in a metric, a header and a run's line."""

from typing import get_args

import pytest

from tests.support import prose
from tierwise.commands.launch import savings
from tierwise.common.unsaved import EXPLANATIONS
from tierwise.upstream.relayed_routes import why_unsaved
from tierwise_core.common.unsaved import Unsaved

VERTEX = "/v1/projects/p/locations/global/publishers"
UPGRADE = {"connection": "upgrade", "upgrade": "websocket"}


def closing_line(proxy):
    return savings.summary([savings.Meter(proxy.port).read()])


def assert_said_of_two(reason, responses, proxy, caplog):
    assert [response.headers["x-tierwise-unsaved"] for response in responses] == [reason, reason]
    assert proxy.metric("tierwise_unsaved_total", reason=reason) == proxy.metric("tierwise_unsaved_total") == 2
    assert caplog.text.count(EXPLANATIONS[reason]) == 1
    assert f"Nothing was saved on 2 requests ({reason})" in closing_line(proxy)


def test_every_reason_has_an_explanation():
    assert set(get_args(Unsaved)) == EXPLANATIONS.keys()


@pytest.mark.parametrize(
    ("field", "reason", "streams"),
    [("conversation", "conversation", True), ("previous_response_id", "unknown_chain", False)],
)
def test_a_history_at_the_provider(proxy, http, caplog, field, reason, streams):
    body = {"model": "gpt-5.4", "input": "Go on.", field: "id_1", "stream": streams}
    http.post(f"{proxy.url}/v1/responses/input_tokens", json=body)
    responses = [http.post(f"{proxy.url}/v1/responses", json=body) for _ in range(2)]
    assert_said_of_two(reason, responses, proxy, caplog)


def test_several_candidates(proxy, http, caplog):
    url = f"{proxy.url}/v1beta/models/gemini-3-pro:generateContent"
    body = {"contents": [{"parts": [{"text": "Hello."}]}], "generationConfig": {"candidateCount": 2}}
    assert_said_of_two("candidates", [http.post(url, json=body) for _ in range(2)], proxy, caplog)


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("/v1/responses", "websocket"),
        ("/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent", "gemini_live"),
    ],
)
def test_a_refused_websocket(proxy, http, caplog, path, reason):
    responses = [http.get(proxy.url + path, headers=UPGRADE) for _ in range(2)]
    assert_said_of_two(reason, responses, proxy, caplog)


@pytest.mark.parametrize(
    ("path", "reason"), [("/api/chat", "ollama"), ("/model/meta.llama4-v1:0/invoke", "other_vendor")]
)
def test_a_route_that_is_only_relayed(proxy, http, caplog, path, reason):
    responses = [http.post(proxy.url + path, json={"prompt": "Hello."}) for _ in range(2)]
    assert_said_of_two(reason, responses, proxy, caplog)
    assert "no request" not in closing_line(proxy)


@pytest.mark.parametrize(
    "options",
    [
        {"api": "converse", "guardrailConfig": {"guardrailIdentifier": "g1", "guardrailVersion": "2"}},
        {"api": "invoke", "stream": True, "headers": {"X-Amzn-Bedrock-GuardrailIdentifier": "g1"}},
        {"api": "chat", "headers": {"X-Amzn-Bedrock-GuardrailIdentifier": "g1"}},
    ],
    ids=lambda options: options["api"],
)
def test_what_a_guardrail_may_mask_is_neither_moved_nor_kept(start_proxy, caplog, options):
    proxy = start_proxy(budget=1000)
    agent = proxy.agent(**options)
    exchanges = [agent.say(prose(number, 1500)) for number in range(2)]

    assert [exchange.sent.raw for exchange in exchanges] == [exchange.raw for exchange in exchanges]
    assert proxy.archive.sql("SELECT * FROM blobs") == []
    assert_said_of_two("guardrail", [exchange.response for exchange in exchanges], proxy, caplog)


def test_a_faulty_body_for_claude_is_not_called_another_vendors(proxy, http, caplog):
    url = f"{proxy.url}/model/us.anthropic.claude-opus-5-5-v1%3A0/invoke"
    responses = [http.post(url, content=body) for body in (b'{"messages": [', b'{"messages": []}')]
    assert_said_of_two("unreadable", responses, proxy, caplog)


def test_nothing_is_said_of_what_we_save_on_or_has_no_history(proxy, http):
    proxy.agent().work(2)
    listed = http.get(f"{proxy.url}/v1/models")
    embedded = http.post(f"{proxy.url}/v1/embeddings", json={"model": "e", "input": "Hello."})
    assert "x-tierwise-unsaved" not in {*listed.headers, *embedded.headers}
    assert proxy.metric("tierwise_unsaved_total") == 0
    assert "Nothing was saved" not in closing_line(proxy)


def test_the_reasons_of_relayed_routes():
    reasons = {
        "/v1/completions": "completions",
        "/openai/deployments/d/completions/": "completions",
        "/v1/complete": "completions",
        "/v1/batches": "batch",
        "/v1/messages/batches": "batch",
        "/v1beta/models/gemini-3-pro:batchGenerateContent": "batch",
        "/v1beta/interactions": "interactions",
        "/api/generate": "ollama",
        "/model/amazon.nova-pro-v1%3A0/invoke-with-response-stream": "other_vendor",
        f"{VERTEX}/mistralai/models/codestral:streamRawPredict": "other_vendor",
        "/v1/threads/t/runs": "thread",
        "/v2/chat": "other_api",
        "/gateway/team/v1/chat/completions": "other_api",
        "/v1internal:streamGenerateContent": "other_api",
        "/v1/threads/t/messages": None,
        "/v1/batches/b/cancel": None,
        "/v1/files": None,
        "/api/embed": None,
        "/model/amazon.titan-embed-text-v2:0/invoke": None,
        f"{VERTEX}/anthropic/models/count-tokens:rawPredict": None,
    }
    assert {path: why_unsaved("POST", path) for path in reasons} == reasons
    assert why_unsaved("GET", "/v1/batches") is None
