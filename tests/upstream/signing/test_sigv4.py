"""AWS signatures are checked and made again, and never for a caller who has not been checked."""

import hashlib
import json
import logging
import re
import sys
from dataclasses import replace

import anthropic
import pytest
from botocore.exceptions import ClientError

from tests.support import CLIENT_HEADER, prose, tool
from tests.upstream.signing.scenes import (
    ANN,
    BOB,
    HELLO,
    INVOKE,
    MODEL,
    boto,
    claude,
    send,
    signed,
    tenants,
    write_profiles,
)
from tierwise.common.errors import Rejected
from tierwise.common.scope import Scopes
from tierwise.common.settings_sources import load
from tierwise.settings import Settings, SettingsError
from tierwise.simulator import Answer, Raw, Simulator
from tierwise.simulator.sigv4 import AwsAccount, AwsUser
from tierwise.upstream import envelopes
from tierwise.upstream.router import Router

ARN = "arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/a1b2"
RENEWED = AwsUser("ASIAMADEUPNEW", "renewed-secret", "renewed-session")
READ = {"name": "read", "description": "Reads a file.", "input_schema": {"type": "object"}}


def refusals(provider):
    return [request.refusal for request in provider.requests + provider.side_calls if request.refusal]


def test_the_simulator_accepts_only_what_was_signed_for_it(start_signing, provider):
    provider.http = start_signing().http
    assert boto(provider.url).invoke_model(modelId=ARN, body=json.dumps(HELLO))["body"].read()
    spoiled = signed(provider)
    spoiled.headers["host"] = "elsewhere.example"
    assert provider.http.send(spoiled).status_code == 403
    assert send(provider, replace(ANN, secret="another")).status_code == 403
    assert send(provider, replace(ANN, token=None)).status_code == 403


@pytest.mark.parametrize(("model", "base"), [(MODEL, ""), (ARN, "/user/ann%20lee")])
def test_boto3_is_served_whole_and_streamed(start_signing, provider, model, base):
    client = boto(start_signing().url + base)
    provider.script(Answer("Whole."), Answer("Streamed."))
    whole = client.invoke_model(modelId=model, body=json.dumps(HELLO))
    streamed = client.invoke_model_with_response_stream(modelId=model, body=json.dumps(HELLO))

    assert json.load(whole["body"])["content"][0]["text"] == "Whole."
    assert b"message_stop" in list(streamed["body"])[-1]["chunk"]["bytes"]
    assert refusals(provider) == []


def test_converse_is_served_whole_and_streamed(start_signing, provider):
    client = boto(start_signing().url)
    request = {"modelId": MODEL, "messages": [{"role": "user", "content": [{"text": "Hello."}]}]}
    assert client.converse(**request)["output"]["message"]["content"] == [{"text": "OK."}]
    assert "metadata" in list(client.converse_stream(**request)["stream"])[-1]


def test_rewrites_retries_hidden_rounds_and_side_calls_are_signed(start_signing, provider):
    proxy = start_signing(budget=2000, side_model="us.anthropic.claude-haiku-4-5-v1:0")
    client = claude(proxy.url)
    history = []

    def say(text, *replies):
        provider.script(*replies)
        history.append({"role": "user", "content": text})
        with client.messages.stream(model=MODEL, max_tokens=100, tools=[READ], messages=history) as stream:
            answer = stream.get_final_text()
            history.append({"role": "assistant", "content": answer})
            return answer, stream.response.headers

    for step in range(8):
        say(f"Tell me of part {step}.", Answer(prose(step, 600)))
    refusal = Raw(400, b'{"message": "Input is too long for requested model."}')
    asking = Answer(calls=[tool("context_ask", question="What was part 0?")])
    answer, headers = say("What came first?", refusal, asking, Answer("Part 0."))
    proxy.settle()

    assert (answer, headers["x-tierwise-retry"]) == ("Part 0.", "overflow")
    assert proxy.metric("tierwise_side_calls_total", purpose="ask", outcome="answered") == 1
    assert all("haiku" in call.path for call in provider.side_calls)
    assert refusals(provider) == []
    assert len(proxy.archive.sql("SELECT id FROM conversations")) == 1


def test_routes_that_are_only_relayed_are_signed(start_signing, provider):
    proxy = start_signing()
    provider.script(Raw(200, b"{}"), Raw(200, b"{}"))
    boto(proxy.url, service="bedrock").list_inference_profiles(maxResults=5, nextToken="a/b+c=&d")
    boto(proxy.url).apply_guardrail(guardrailIdentifier="g", guardrailVersion="1", source="INPUT", content=[])
    send(proxy, path="/model/amazon.titan-embed-text-v2%3A0/invoke", body={"inputText": "a" * 2**21})
    assert [provider.aws.complaint(request) for request in provider.requests] == [None] * 3


def test_we_sign_the_headers_that_the_caller_signed_and_no_others(start_signing, provider):
    proxy = start_signing()
    payload_hash = hashlib.sha256(json.dumps(HELLO).encode()).hexdigest()
    theirs = {"x-note": "für  Zoë", "x-tierwise-user": "ann", "accept-encoding": "gzip"}
    request = signed(proxy, headers=theirs | {"x-amz-content-sha256": payload_hash})
    request.headers["x-amzn-bedrock-service-tier"] = "priority"

    assert proxy.http.send(request).status_code == 200
    names = re.search("SignedHeaders=([^,]+)", provider.requests[0].headers["authorization"])[1]
    assert names == f"host;x-amz-date;x-amz-security-token;x-note;{CLIENT_HEADER}"


def test_nothing_leaves_for_a_caller_who_fails_the_check(start_signing, provider, http):
    proxy = start_signing()

    def changed(path=INVOKE, content=None, **headers):
        request = signed(proxy)
        request.headers.update({name.replace("_", "-"): value for name, value in headers.items()})
        return http.post(proxy.url + path, content=content or request.content, headers=request.headers)

    authorization = signed(proxy).headers["authorization"]
    raw = json.dumps(HELLO).encode()
    other_body = raw.replace(b"Hello", b"Jello")
    with_hash = signed(proxy, headers={"x-amz-content-sha256": hashlib.sha256(raw).hexdigest()})
    responses = [
        ("doesn't hold", send(proxy, BOB)),
        ("doesn't match", send(proxy, replace(ANN, secret="a guess"))),
        ("doesn't match", send(proxy, replace(ANN, token="another session"))),
        ("doesn't match", send(proxy, replace(ANN, token=None))),
        ("doesn't match", send(proxy, replace(ANN, secret="a guess"), path="/custom-models")),
        ("doesn't match", changed(content=other_body)),
        ("doesn't match", http.post(with_hash.url, content=other_body, headers=with_hash.headers)),
        ("doesn't match", changed(path=INVOKE.replace("sonnet", "opus"))),
        ("doesn't match", changed(path=INVOKE.replace("%3A", ":"))),
        ("doesn't match", changed(path=f"/user/bob{INVOKE}")),
        ("doesn't match", changed(path=f"{INVOKE}?more=1")),
        ("doesn't match", changed(host="bedrock-runtime.us-east-1.amazonaws.com")),
        ("doesn't match", changed(x_test_request_id="another")),
        ("expired", send(proxy, minutes_ago=6)),
        ("expired", send(proxy, minutes_ago=-6)),
        ("expired", changed(x_amz_date="20261399T000000Z")),
        ("only for these services", send(proxy, service="s3")),
        ("cover the body", send(proxy, headers={"x-amz-content-sha256": "UNSIGNED-PAYLOAD"})),
        ("cover the headers", changed(authorization=authorization.replace("host;", ""))),
        ("is missing", changed(authorization=authorization.replace("host;", "host;x-gone;"))),
        ("well-formed", changed(authorization=authorization.replace("HMAC", "ECDSA-P256"))),
        ("well-formed", changed(authorization=authorization[:-1])),
        ("well-formed", http.post(f"{proxy.url}{INVOKE}?X-Amz-Signature=00", json=HELLO)),
    ]
    for place, (words, response) in enumerate(responses):
        assert (response.status_code, response.headers["x-amzn-errortype"]) == (403, "AccessDeniedException"), place
        assert words in response.json()["message"], place
    assert (provider.requests, tenants(proxy)) == ([], set())


def test_a_caller_without_a_signature_is_never_signed_for(start_signing, provider, http):
    proxy = start_signing()
    assert send(proxy).status_code == 200
    for headers in ({}, {"authorization": "Bearer ABSKmadeup"}):
        assert http.post(proxy.url + INVOKE, json=HELLO, headers=headers | {CLIENT_HEADER: "x"}).status_code == 403
        assert provider.requests[-1].headers.get("authorization") == headers.get("authorization")


def test_without_the_setting_both_sdks_are_told_the_remedies(start_signing, provider):
    proxy = start_signing(sigv4=False)
    remedies = "TIERWISE_SIGV4=1.*AWS_BEARER_TOKEN_BEDROCK"
    with pytest.raises(ClientError, match=f"AccessDeniedException.*{remedies}"):
        boto(proxy.url).converse(modelId=MODEL, messages=[])
    with pytest.raises(anthropic.PermissionDeniedError, match=remedies):
        claude(proxy.url).messages.create(model=MODEL, max_tokens=1, messages=HELLO["messages"])
    assert [request.usage for request in provider.requests] == [None, None]


def test_without_the_setting_a_gateway_that_checks_no_signature_gets_the_request_as_it_came(start_signing, provider):
    provider.aws = None
    proxy = start_signing(sigv4=False)
    request = signed(proxy)
    response = proxy.http.send(request)

    assert (response.status_code, response.headers["x-tierwise-unsaved"]) == (200, "aws_signature")
    assert provider.requests[-1].raw == request.content
    assert provider.requests[-1].headers["authorization"] == request.headers["authorization"]


def test_without_the_extra_the_error_names_it(start_signing, monkeypatch):
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "botocore", None)
        proxy = start_signing()
    assert "[aws]" in send(proxy).json()["message"]


def test_profiles_need_the_setting():
    with pytest.raises(SettingsError, match="needs sigv4"):
        load(sigv4_profiles=["ann"])


def test_a_signed_request_never_goes_to_a_host_that_we_guessed():
    settings = Settings(sigv4=True)
    router = Router(settings, Scopes(settings, b"secret"))
    vertex = "/v1/projects/p/locations/global/publishers/anthropic/models/m:rawPredict"
    for path in (INVOKE, "/v1/messages", vertex):
        with pytest.raises(Rejected, match="--upstream"):
            router.base_to_pass_to(envelopes.at(path), "m", {"authorization": "AWS4-HMAC-SHA256 Credential=…"})


def test_no_signature_or_session_goes_with_a_held_key_or_to_a_side_model_elsewhere(start_signing, monkeypatch):
    monkeypatch.setenv("HELD_KEY", "ABSKheld")
    with Simulator() as other:
        routes = [
            {"model": "claude-held", "upstream": other.url, "key_env": "HELD_KEY"},
            {"model": "claude-side", "upstream": other.url},
        ]
        proxy = start_signing(routes=routes, side_model="claude-side", tenants={"team": [f"aws:{ANN.key_id}"]})
        assert send(proxy, path="/model/claude-held/invoke").status_code == 200
        history = [*HELLO["messages"]]
        for step, text in enumerate(("And then?", "And then?", "/summarize")):
            history += [{"role": "assistant", "content": prose(step, 900)}, {"role": "user", "content": text}]
        assert send(proxy, body=HELLO | {"messages": history}).status_code == 200

    assert [request.headers.get("authorization") for request in other.requests] == ["Bearer ABSKheld", None]
    assert [name for request in other.requests for name in request.headers if "x-amz" in name.lower()] == []


def test_each_key_is_a_tenant_and_its_id_alone_opens_nothing(start_signing, provider, http):
    proxy = start_signing(sigv4_profiles=["ann", "bob"])
    first, again, other = send(proxy, minutes_ago=1), send(proxy), send(proxy, BOB)
    conversations = [response.headers["x-tierwise-conversation"] for response in (first, again, other)]
    assert conversations[0] == conversations[1] != conversations[2]
    assert BOB.key_id in provider.requests[-1].headers["authorization"]

    proxy.restart(tenants={"team": [f"aws:{BOB.key_id}"]})
    for key in (ANN.key_id, BOB.key_id, f"aws:{BOB.key_id}"):
        http.post(proxy.url + INVOKE, json=HELLO, headers={"authorization": f"Bearer {key}"})
    assert len(tenants(proxy)) == 5 and "team" not in tenants(proxy)
    send(proxy, BOB)
    assert "team" in tenants(proxy)


def test_renewed_credentials_are_found_and_stay_in_their_profiles_tenant(start_signing, provider, aws_file, clock):
    proxy = start_signing(sigv4_profiles=["ann"], tenants={"team": ["aws-profile:ann"]})
    provider.aws = AwsAccount((ANN, RENEWED))
    assert send(proxy).status_code == 200
    write_profiles(aws_file, ann=RENEWED)
    clock.advance(minutes=1)
    assert [send(proxy, user).status_code for user in (RENEWED, ANN)] == [200, 200]
    assert ANN.key_id in provider.requests[-1].headers["authorization"]  # an old key never earns the new one's rights
    clock.advance(minutes=15)
    assert [send(proxy, user).status_code for user in (ANN, RENEWED)] == [403, 200]
    assert tenants(proxy) == {"team"}


def test_a_profile_that_cannot_be_read_is_logged_once_and_the_others_serve(start_signing, clock, caplog):
    proxy = start_signing(sigv4_profiles=["gone", "bob"])
    assert send(proxy, BOB).status_code == 200
    clock.advance(minutes=1)
    assert send(proxy, ANN).status_code == 403
    assert caplog.text.count("profile 'gone' can't be read") == 1


def test_no_part_of_the_credentials_is_logged_stored_or_echoed(start_signing, caplog, tmp_path):
    proxy = start_signing()
    good, bad = signed(proxy), signed(proxy, replace(ANN, secret="a guess"))
    caplog.set_level(logging.DEBUG)
    responses = [proxy.http.send(good), proxy.http.send(bad), proxy.http.get(f"{proxy.url}/metrics")]
    proxy.stop()

    texts = [caplog.text, str(tenants(proxy)), *(f"{response.headers} {response.text}" for response in responses)]
    texts += [path.read_text("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    secrets = ANN.key_id, ANN.secret, ANN.token, good.headers["authorization"][-64:]
    assert [secret for secret in secrets if any(secret in text for text in texts)] == []
