"""Callers of Bedrock with made-up AWS credentials."""

import json
from datetime import UTC, datetime, timedelta
from unittest import mock

import anthropic
import boto3
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials

from tests.support import CLIENT_HEADER, TIMEOUT
from tierwise.simulator.sigv4 import AwsUser

ANN = AwsUser("ASIAMADEUPANN", "secret-of-ann", "session-of-ann")
BOB = AwsUser("AKIAMADEUPBOB", "secret-of-bob")
MODEL = "us.anthropic.claude-sonnet-4-6-v1:0"
INVOKE = "/model/us.anthropic.claude-sonnet-4-6-v1%3A0/invoke"
HELLO = {
    "anthropic_version": "bedrock-2023-05-31",
    "max_tokens": 100,
    "messages": [{"role": "user", "content": "Hello."}],
}


def write_profiles(path, **users):
    lines = []
    for name, user in users.items():
        lines += [f"[{name}]", f"aws_access_key_id={user.key_id}", f"aws_secret_access_key={user.secret}"]
        if user.token:
            lines.append(f"aws_session_token={user.token}")
    path.write_text("\n".join(lines))


def boto(url, user=ANN, service="bedrock-runtime"):
    config = Config(retries={"total_max_attempts": 1}, read_timeout=TIMEOUT)
    keys = {"aws_access_key_id": user.key_id, "aws_secret_access_key": user.secret, "aws_session_token": user.token}
    client = boto3.client(service, "us-east-1", endpoint_url=url, config=config, **keys)
    client.meta.events.register("before-sign", lambda request, **_: request.headers.add_header(CLIENT_HEADER, "boto"))
    return client


def claude(url, user=ANN):
    return anthropic.AnthropicBedrock(
        base_url=url,
        aws_region="us-east-1",
        aws_access_key=user.key_id,
        aws_secret_key=user.secret,
        aws_session_token=user.token,
        default_headers={CLIENT_HEADER: "claude"},
        max_retries=0,
    )


def signed(proxy, user=ANN, *, path=INVOKE, body=HELLO, service="bedrock", minutes_ago=0, headers=()):
    """A request that is yet to be sent, so that a test can spoil it first."""
    raw = json.dumps(body).encode()
    request = AWSRequest("POST", proxy.url + path, {CLIENT_HEADER: "by hand", **dict(headers)}, raw)
    then = datetime.now(UTC) - timedelta(minutes=minutes_ago)
    with mock.patch("botocore.auth.get_current_datetime", return_value=then):
        SigV4Auth(Credentials(user.key_id, user.secret, user.token), service, "us-east-1").add_auth(request)
    pairs = [(name, value.encode()) for name, value in request.headers.items()]
    return proxy.http.build_request("POST", request.url, content=raw, headers=pairs)


def send(proxy, user=ANN, **options):
    return proxy.http.send(signed(proxy, user, **options))


def tenants(proxy):
    return {tenant for (tenant,) in proxy.archive.sql("SELECT tenant FROM conversations")}
