"""`tierwise doctor`. Every run names a loopback upstream, since the default is the vendors'."""

import shutil
import socket
import sqlite3
from types import SimpleNamespace

import pytest

from tests.support.command_line import output_of
from tierwise.archive.databases.sqlite import Sqlite
from tierwise.commands.checkup import clouds, upstreams
from tierwise.settings import Settings
from tierwise.simulator import HangUp, Raw

KEY = "sk-held-0123456789abcdef"
TENANTS = f'[tenants]\nteam = ["{"a" * 64}"]\n'


@pytest.fixture
def doctor(provider, tmp_path):
    provider.improvise = lambda request: Raw(401, b'{"error": {"message": "No key."}}')

    def run(*flags, config="", status):
        (tmp_path / "t.toml").write_text(config)
        own = [f"--upstream={provider.url}", f"--data-dir={tmp_path}/data", f"--config={tmp_path}/t.toml", "--port=0"]
        return output_of("doctor", *own, *flags, status=status)

    return run


@pytest.fixture
def archive(tmp_path):
    database = Sqlite(tmp_path / "data")
    database.close()
    return database.path


def test_a_fresh_install_is_sound_and_nothing_is_made_or_paid_for(doctor, provider, tmp_path):
    assert "No faults." in doctor(status=0)
    assert not (tmp_path / "data").exists()
    assert [(call.method, call.path) for call in provider.side_calls] == [("GET", "/v1/models")]


@pytest.mark.sqlite
def test_a_running_proxy_and_its_archive_are_recognised(doctor, proxy, agent):
    proxy.provider.improvise = lambda request: Raw(200, b'{"data": []}')
    output = doctor(f"--port={proxy.port}", status=0)
    assert "Tierwise is serving" in output and "is sound" in output


def test_a_port_that_another_program_has(doctor, provider):
    assert "another program" in doctor(f"--port={provider.url.rpartition(':')[2]}", status=1)


def test_a_misspelt_variable_is_named_without_its_value(doctor, monkeypatch):
    monkeypatch.setenv("TIERWISE_BUGDET", "54321")
    output = doctor(status=1)
    assert "Rename it to TIERWISE_BUDGET" in output and "54321" not in output


def test_every_bad_setting_is_listed_as_plain_text(doctor):
    output = doctor(config='budget = 1\n"\\u001b[2J" = 1', status=1)
    assert "budget:" in output and r"\x1b[2J: no such setting" in output


def test_a_key_listed_instead_of_its_hash(doctor):
    output = doctor(config=f'[tenants]\nteam = ["{KEY}"]', status=1)
    assert "sha256sum" in output and KEY not in output


@pytest.mark.sqlite
def test_a_damaged_archive(doctor, archive):
    raw = archive.read_bytes()
    archive.write_bytes(raw[:4096] + b"\xff" * (len(raw) - 4096))
    assert "Restore it" in doctor(status=1)


@pytest.mark.sqlite
def test_an_archive_from_a_newer_version(doctor, archive):
    sqlite3.connect(archive).execute("PRAGMA user_version = 999").connection.close()
    assert "Upgrade Tierwise" in doctor(status=1)


@pytest.mark.sqlite
def test_an_archive_that_others_can_read(doctor, archive):
    archive.chmod(0o644)
    assert "chmod 600" in doctor(status=0)


@pytest.mark.sqlite
def test_a_file_where_the_data_directory_belongs(doctor, tmp_path):
    (tmp_path / "data").touch()
    assert "not a directory" in doctor(status=1)


@pytest.mark.sqlite
def test_a_full_disk(doctor, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=3 << 20))
    assert "only 3 MB free" in doctor(status=1)


@pytest.mark.parametrize(
    ("reply", "status", "advice"),
    [
        (Raw(200, b"<!doctype html>"), 1, "a web page"),
        (Raw(301, headers={"location": "/elsewhere"}), 1, "a redirect"),
        (Raw(503, b"{}"), 1, "provider's status"),
        (Raw(404, b"{}"), 0, "lists no models"),
        (HangUp(), 1, "broke off"),
    ],
)
def test_an_upstream_that_is_no_working_api(doctor, provider, reply, status, advice):
    provider.improvise = lambda request: reply
    assert advice in doctor(status=status)


def test_an_upstream_that_is_down(doctor):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        output = doctor(f"--upstream=http://127.0.0.1:{unlistening.getsockname()[1]}/v1?key={KEY}", status=1)
    assert "that the server runs" in output and KEY not in output


def test_https_to_a_plain_server(doctor, provider):
    assert "use http://" in doctor(f"--upstream={provider.url.replace('http', 'https')}", status=1)


def test_a_routes_key_is_missing_and_then_refused(doctor, provider, monkeypatch):
    config = TENANTS + f'[[routes]]\nmodel = "m*"\nupstream = "{provider.url}/held/v1"\nkey_env = "HELD"'
    assert "is not set" in doctor(config=config, status=1)
    monkeypatch.setenv("HELD", KEY)
    output = doctor(config=config, status=1)
    assert "401 to the key" in output and KEY not in output
    assert [call.path for call in provider.side_calls if KEY in str(call.headers)] == ["/held/v1/models"]


def test_litellm_routes(doctor, provider):
    route = '[[routes]]\nmodel = "m*"\nlitellm = {{provider = "{}", api_base = "{}"}}'
    assert "no provider 'bedrok'" in doctor(config=TENANTS + route.format("bedrok", provider.url), status=1)
    assert "were not tried" in doctor(config=TENANTS + route.format("bedrock", provider.url), status=0)


def test_a_route_that_an_earlier_one_hides(doctor, provider):
    wide, narrow = (f'[[routes]]\nmodel = "{model}"\nupstream = "{provider.url}"\n' for model in ("m*", "m-1*"))
    assert "'m*' comes first" in doctor(config=wide + narrow, status=0)
    assert "comes first" not in doctor(config=narrow + wide, status=0)


def test_a_routes_budget_that_a_models_table_hides(doctor, provider):
    config = f'[[routes]]\nmodel = "m-1*"\nupstream = "{provider.url}"\nbudget = 9000\n[models."%s"]\nbudget = 8000'
    assert "gives way" in doctor(config=config % "m*", status=0)
    assert "gives way" not in doctor(config=config % "m-1-mini", status=0)


def test_a_holdout_that_leaves_nothing_to_compare(doctor, provider):
    upstream = f"--upstream={provider.url}"
    assert "no conversation is drawn" in doctor(upstream, config="holdout = 0.1\nshadow = true", status=0)
    assert "every new conversation" in doctor(upstream, config="holdout = 1", status=0)
    assert "holdout: should be less than or equal to 1" in doctor(upstream, config="holdout = 10", status=1)


@pytest.mark.parametrize("base", ["/anthropic", "/v1/account/gateway/anthropic"])
def test_a_base_that_serves_only_messages_is_sound(doctor, provider, base):
    provider.improvise = lambda request: Raw(405 if request.path == f"{base}/v1/messages" else 404, b"{}")
    output = doctor(f"--upstream={provider.url}{base}", status=0)
    assert "serves /messages" in output and "lists no models" not in output


def cloud_findings(**settings):
    """These checks send nothing, so they may name a real host."""
    return "\n".join(" ".join(finding) for finding in clouds.check(Settings(**settings)))


@pytest.mark.parametrize("host", ["aiplatform", "europe-west4-aiplatform", "aiplatform.eu.rep"])
def test_hourly_tokens_need_one_tenant(host):
    upstream = f"https://{host}.googleapis.com/v1"
    assert "warning Vertex AI its tokens change hourly" in cloud_findings(upstream=upstream)
    assert not cloud_findings(upstream=upstream, single_user=True)
    assert not cloud_findings(upstream=upstream, trust_tenant_header=True)
    assert not cloud_findings(upstream="https://generativelanguage.googleapis.com")


def test_bedrock_needs_signing_and_one_tenant():
    routes = [{"model": "us.*", "upstream": "https://bedrock-runtime.us-east-1.amazonaws.com"}]
    plain = cloud_findings(routes=routes)
    assert "TIERWISE_SIGV4=1" in plain and "--single-user" in plain
    assert "warning" not in cloud_findings(routes=routes, sigv4=True, single_user=True)


def test_a_client_of_bedrock_that_is_pointed_at_the_proxy(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "http://127.0.0.1:8787")
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    found = cloud_findings()
    assert "fault Bedrock its requests name no region" in found and "only over HTTPS" in found and KEY not in found


def test_a_cloud_that_lists_no_models_is_sound(doctor, provider, monkeypatch):
    monkeypatch.setattr(upstreams, "cloud_at", lambda base: "Bedrock")
    provider.improvise = lambda request: Raw(404, b"<UnknownOperationException/>")
    assert "is Bedrock, and answers" in doctor(status=0)


def test_aws_credentials_may_name_a_tenant(doctor):
    config = 'sigv4 = true\nsigv4_profiles = ["team"]\n[tenants]\nteam = ["aws-profile:team", "aws:AKIDEXAMPLE"]'
    output = doctor(config=config, status=0)
    assert "signatures are checked" in output and "new conversation" not in output
