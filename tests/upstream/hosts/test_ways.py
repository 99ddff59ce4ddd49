"""Where a request for a cloud goes, and with whose key. A default host is only asked about here, and never used."""

import hashlib
import json

import pytest

from tierwise.common.errors import Rejected
from tierwise.common.identity import VERTEX_PREFIX
from tierwise.simulator import HangUp, Raw
from tierwise.upstream import envelopes, urls

TOKEN = {"authorization": "Bearer ya29.test"}
TENANTS = {"team": [hashlib.sha256(b"sk-test-key").hexdigest()]}
CLAUDE = "/publishers/anthropic/models/claude-sonnet-5:rawPredict"


def default_for(path, headers=TOKEN):
    return envelopes.likely(path, headers).default_upstream(headers)


@pytest.mark.parametrize(
    ("location", "host"),
    [
        ("global", "aiplatform.googleapis.com"),
        ("eu", "aiplatform.eu.rep.googleapis.com"),
        ("asia-southeast1", "asia-southeast1-aiplatform.googleapis.com"),
    ],
)
@pytest.mark.parametrize("version", ["/v1", "/v1beta1", ""])
@pytest.mark.parametrize("end", [CLAUDE, "/batchPredictionJobs"])
def test_vertex_is_reached_at_the_location_in_the_path(location, host, version, end):
    path = f"/projects/p/locations/{location}{end}"
    url = urls.address(default_for(version + path), version + path, "")
    assert str(url) == f"https://{host}{version or '/v1'}{path}"


def test_claude_code_with_a_gateways_key_is_not_sent_to_anthropic():
    claude = {"user-agent": "claude-cli/2.1.358 (external, cli)"}
    assert "anthropic.com" in default_for("/v1/messages", claude | {"authorization": "Bearer sk-ant-oat01-test"})
    with pytest.raises(Rejected, match="tierwise run"):
        default_for("/v1/messages", claude | {"authorization": "Bearer of-a-gateway"})


@pytest.mark.parametrize("route", ["/responses", "/responses/compact", "/models"])
def test_codex_goes_to_the_backend_that_its_sign_in_is_for(route):
    def address(token):
        headers = {"chatgpt-account-id": "account", "authorization": f"Bearer {token}"}
        return str(urls.address(default_for(f"/v1{route}", headers), f"/v1{route}", ""))

    assert address("eyJtest") == f"https://chatgpt.com/backend-api/codex{route}"
    assert address("sk-proj-test") == f"https://api.openai.com/v1{route}"


@pytest.mark.parametrize("location", ["a.test%23", "a.test", "us-east5.a.test", "a@us-east5", "us-east5%0A", "US"])
def test_a_location_that_looks_like_none_never_becomes_a_host(location):
    with pytest.raises(Rejected, match="location"):
        default_for(f"/v1/projects/p/locations/{location}{CLAUDE}")


@pytest.mark.parametrize(
    ("path", "headers", "words"),
    [
        (f"/v1/projects/p/locations/us{CLAUDE}", {"x-api-key": "sk-ant-test"}, "anthropic.com"),
        (f"/gateway/v1/projects/p/locations/us{CLAUDE}", TOKEN, "gateway's"),
        ("/model/us.anthropic.claude-sonnet-4-6/invoke", {}, "--upstream https://bedrock-runtime"),
        ("/inference-profiles", {"authorization": "Bearer unknown"}, "--upstream https://bedrock-runtime"),
        ("/anthropic/v1/messages", {"x-api-key": "ABSKtest"}, "--upstream"),
    ],
)
def test_in_doubt_a_request_goes_nowhere(path, headers, words):
    with pytest.raises(Rejected, match=words):
        default_for(path, headers)


def test_our_errors_have_the_hosts_shape(proxy):
    vertex = proxy.agent(api="vertex").post(b"[", status=400).response
    assert vertex.json()["error"].items() >= {"code": 400, "status": "INVALID_ARGUMENT"}.items()

    refused = proxy.agent(api="invoke", headers={"x-tierwise-rewrite": "maybe"}).say("Hello.", status=400).response
    assert (list(refused.json()), refused.headers["x-amzn-errortype"]) == (["message"], "ValidationException")
    broken = proxy.agent(api="invoke").say("Hello.", HangUp(), status=502).response
    assert (list(broken.json()), broken.headers["x-amzn-errortype"]) == (["message"], "InternalServerException")


@pytest.fixture
def holding(start_proxy, provider, monkeypatch):
    monkeypatch.setenv("CLOUD_KEY", "the-key-that-we-hold")
    return start_proxy(routes=[{"model": "*", "upstream": provider.url, "key_env": "CLOUD_KEY"}], tenants=TENANTS)


def test_a_held_key_goes_to_the_models_route_alone(holding, host):
    agent = holding.agent("/admin", api=host, stream=True, headers={"x-goog-user-project": "another"})
    sent = agent.say("Hello.").sent

    assert sent.path == agent.wire.address(agent.wire.model, stream=True)
    assert sent.headers["authorization"] == "Bearer the-key-that-we-hold"
    assert "x-goog-user-project" not in sent.headers
    assert holding.agent(api=host, key="a-stranger").say("Hello.", status=401).attempts == []


def test_it_serves_another_vendors_model_too(holding, provider):
    agent = holding.agent(api="invoke", model="vendor.model")
    sent = agent.post(b'{"prompt": "Hi"}', Raw(200)).sent
    assert sent.headers["authorization"] == "Bearer the-key-that-we-hold"


@pytest.mark.parametrize("dots", ["..", "%2e%2E", "..;x"])
def test_dots_name_no_model_and_no_project(dots):
    assert envelopes.at(f"/model/{dots}/invoke") is None
    on_vertex = envelopes.at(f"/v1/projects/{dots}/locations/us{CLAUDE}")
    assert on_vertex.own_path == f"/v1{CLAUDE}"


def test_an_azure_deployment_is_priced_as_the_model_that_answers_but_an_alias_is_not(proxy):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10}
    answer = {"model": "gpt-5.4", "usage": usage, "choices": [{"message": {"role": "assistant", "content": "Hi."}}]}
    reply = Raw(200, json.dumps(answer).encode())

    proxy.agent(model="cheapest").say("Hello.", reply)  # a gateway may choose another model next time
    assert proxy.metric("tierwise_cost_dollars_total", kind="actual") == 0
    proxy.agent("/openai/deployments/support", model="support").say("Hello.", reply)
    assert proxy.metric("tierwise_cost_dollars_total", kind="actual", model="gpt-5.4") > 0


def test_nothing_that_google_genai_sends_goes_to_another_vendor():
    assert "generativelanguage" in default_for("/upload/v1/files", {})
    assert "//aiplatform" in default_for("/v1beta1/cachedContents", {"x-goog-api-key": "AIzaTest"})
    with pytest.raises(Rejected, match="GOOGLE_CLOUD_PROJECT"):
        default_for(VERTEX_PREFIX, {})
