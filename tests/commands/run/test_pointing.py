"""How `tierwise run` points each client at the proxy, and when it leaves one alone."""

import json
from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.support import TIMEOUT
from tests.support.files import write
from tierwise.commands.launch import clients, clouds, gemini
from tierwise.commands.launch.invocation import Invocation
from tierwise.common import chatgpt
from tierwise.common.identity import VERTEX_PREFIX


def pointed(*command, signs_for_aws=False, **env):
    launch = Invocation(list(command), env, lambda base: f"<{base}>", lambda base: f"[{base}]", None, signs_for_aws)
    clients.point(launch)
    return launch


def test_a_variable_that_is_set_is_not_outranked_by_another_name():
    env = pointed("aider", OPENAI_API_BASE="http://own/v1").env
    assert env["OPENAI_API_BASE"] == "<http://own/v1>/v1" and "OPENAI_BASE_URL" not in env
    assert env["ANTHROPIC_API_BASE"] == "<None>"


def test_a_base_url_in_a_dotenv_file_is_not_hidden():
    write(Path(".env"), "export OPENAI_BASE_URL=http://own/v1\n")
    launch = pointed("python", "app.py")
    assert "OPENAI_BASE_URL" not in launch.env and ".env" in launch.notes[0]


def test_an_http_proxy_is_not_asked_for_loopback():
    assert pointed("app", HTTP_PROXY="http://office", NO_PROXY="intranet").env["no_proxy"] == "intranet,127.0.0.1"


def test_opencode_needs_the_version_for_anthropic_too():
    assert pointed("opencode").env["ANTHROPIC_BASE_URL"] == "<None>/v1"


def test_claudes_own_settings_outrank_the_environment(tmp_path):
    write(tmp_path / ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://own"}}')
    _, flag, value, rest = pointed("claude", "-c", ANTHROPIC_BASE_URL="http://other").command
    assert (flag, json.loads(value), rest) == ("--settings", {"env": {"ANTHROPIC_BASE_URL": "<http://own>"}}, "-c")


def test_a_projects_address_is_not_trusted_on_claudes_behalf():
    write(Path(".claude/settings.json"), '{"env": {"ANTHROPIC_BASE_URL": "http://project"}}')
    launch = pointed("claude")
    assert (launch.command, launch.env) == (["claude"], {}) and launch.notes


@pytest.mark.parametrize(
    ("status", "env", "upstream"),
    [
        ("an API key", {}, None),
        ("an API key", {"OPENAI_BASE_URL": "http://own/v1"}, "http://own/v1"),
        ("ChatGPT", {"OPENAI_BASE_URL": "http://own/v1"}, chatgpt.BACKEND),
        ("ChatGPT", {"CODEX_API_KEY": "sk-test"}, None),
    ],
)
def test_codexs_upstream_follows_its_sign_in(tmp_path, status, env, upstream):
    codex = write(tmp_path / "codex", f"#!/bin/sh\necho Logged in using {status} >&2\n")
    codex.chmod(0o755)
    assert pointed(str(codex), "exec", **env).command[1:] == ["-c", f'openai_base_url="<{upstream}>/v1"', "exec"]


def test_codex_keeps_a_provider_of_its_own(tmp_path):
    write(tmp_path / ".codex/config.toml", '[model_providers.own]\nbase_url = "http://own/v1"')
    write(tmp_path / ".codex/work.config.toml", 'model_provider = "own"')
    ours = ["-c", 'model_providers.own.base_url="<http://own/v1>/v1"']
    assert pointed("codex", "exec", "-c", "model_provider=own", "Go.").command[4:] == [*ours, "Go."]
    assert pointed("codex", "--profile=work").command[1:3] == ours


def test_googles_and_vertexs_sdks_are_pointed_at_their_own_vendor():
    launch = pointed("python", "app.py")
    assert (launch.env[clouds.GEMINI], launch.env[clouds.CLAUDE_ON_VERTEX]) == (f"[None]{VERTEX_PREFIX}", "[None]/v1")
    assert not launch.notes


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"GOOGLE_GENAI_USE_VERTEXAI": "1"}, None),
        ({"GOOGLE_CLOUD_PROJECT": "p"}, f"[None]{VERTEX_PREFIX}"),
        ({clouds.GEMINI_ON_VERTEX: "https://own"}, "[https://own]"),
        ({clouds.GEMINI_ON_VERTEX: "https://x.googleapis.com"}, f"[https://x.googleapis.com]{VERTEX_PREFIX}"),
    ],
)
def test_google_genai_keeps_its_project_on_vertex(env, expected):
    assert pointed("python", **env).env.get(clouds.GEMINI_ON_VERTEX) == expected


@pytest.mark.parametrize("switch", ["GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_ENTERPRISE"])
def test_google_genai_reads_its_other_variable_when_the_environment_chooses_vertex(switch):
    launch = pointed("python", **{switch: "True"})
    assert clouds.GEMINI not in launch.env and "GOOGLE_CLOUD_PROJECT" in launch.notes[0]
    for enough in ("GOOGLE_CLOUD_PROJECT", "GOOGLE_API_KEY"):
        assert pointed("python", **{switch: "True", enough: "x"}).env[clouds.GEMINI].endswith(".googleapis.com")


def test_the_prefix_for_google_genai_does_not_reach_the_upstream(proxy, provider):
    body = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hello."}]}
    with urlopen(f"{proxy.url}{VERTEX_PREFIX}/v1/chat/completions", json.dumps(body).encode(), TIMEOUT) as response:
        assert response.headers["x-tierwise-action"] == "forwarded"
    assert provider.side_calls[-1].path == "/v1/chat/completions"


@pytest.mark.parametrize("name", clouds.BEDROCK_VARIABLES)
def test_bedrock_is_pointed_only_with_a_known_address_and_no_signature(name):
    key = {clouds.BEDROCK_KEY: "dummy", "AWS_REGION": "eu-west-1"}
    assert pointed("python", **key, **{name: "http://own"}).env[name] == "[http://own]"

    signed = pointed("python", **{name: "https://own"})
    assert signed.env[name] == "https://own" and "signature" in signed.notes[0]
    nowhere = pointed("python", **key)
    assert name not in nowhere.env and "region" in nowhere.notes[0]
    assert not any(name.startswith("AWS_") for name in pointed("python").env)


def test_boto3_is_pointed_when_the_proxy_signs_but_not_with_a_key_that_needs_https():
    launch = pointed("python", signs_for_aws=True, **{clouds.BOTO3: "https://own"})
    assert launch.env[clouds.BOTO3] == "[https://own]"
    launch = pointed("python", signs_for_aws=True, **{clouds.BOTO3: "https://own", clouds.BEDROCK_KEY: "dummy"})
    assert launch.env[clouds.BOTO3] == "https://own" and "HTTPS" in launch.notes[0]


ON_BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", clouds.BEDROCK_KEY: "dummy"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "[https://bedrock-runtime.eu-west-1.amazonaws.com]"),
        ({clouds.CLAUDE_ON_BEDROCK: "http://own"}, "[http://own]"),
        ({clouds.BEDROCK_KEY: ""}, None),
        (
            {clouds.BEDROCK_KEY: "", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1", clouds.CLAUDE_ON_BEDROCK: "http://own"},
            "[http://own]",
        ),
        ({"AWS_REGION": ""}, None),
        ({"AWS_REGION": "example.org/#"}, None),
        ({"ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION": "us-east-1"}, None),
    ],
)
def test_claude_on_bedrock_keeps_its_region_and_its_signature(changes, expected):
    launch = pointed("claude", **ON_BEDROCK | changes)
    assert launch.env.get(clouds.CLAUDE_ON_BEDROCK) == expected
    assert bool(launch.notes) == (expected is None)


def test_claudes_settings_may_choose_the_cloud(tmp_path):
    chosen = {"CLAUDE_CODE_USE_VERTEX": "1", clouds.CLAUDE_ON_VERTEX: "http://own/v1"}
    write(tmp_path / ".claude/settings.json", json.dumps({"env": chosen}))
    _, _, settings = pointed("claude").command
    assert json.loads(settings) == {"env": {clouds.CLAUDE_ON_VERTEX: "[http://own/v1]/v1"}}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('{"security": {"auth": {"selectedType": "gemini-api-key"}}}', [clouds.GEMINI]),
        ('{\n// "selectedType": "gemini-api-key"\n"selectedType": "vertex-ai"}', [clouds.GEMINI_ON_VERTEX]),
        ('{"selectedType": "oauth-personal"}', [gemini.CODE_ASSIST]),
        ('{"selectedType": "gemini-api-key", "tools": {"sandbox": "docker"}}', []),
        ("", []),
    ],
)
@pytest.mark.parametrize("command", [["gemini"], ["npx", "@google/gemini-cli@latest"]])
def test_gemini_cli_is_pointed_as_it_signs_in(tmp_path, command, settings, expected):
    write(tmp_path / ".gemini/settings.json", settings)
    launch = pointed(*command)
    assert list(launch.env) == expected and bool(launch.notes) != bool(expected)


def test_gemini_clis_own_dotenv_file_is_not_hidden(tmp_path):
    write(tmp_path / ".gemini/.env", f"{clouds.GEMINI_ON_VERTEX}=http://own")
    launch = pointed("gemini", GOOGLE_GENAI_USE_VERTEXAI="true")
    assert clouds.GEMINI_ON_VERTEX not in launch.env and ".gemini/.env" in launch.notes[0]
