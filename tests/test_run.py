"""`tierwise run`: the command reaches its own upstream through a proxy, and behaves as it would alone."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest

from tests.support import TIMEOUT
from tests.support.archive import Archive
from tests.support.waiting import eventually
from tierwise.archive.totals import Estimate, Sums, Totals
from tierwise.commands.launch import clients, clouds, gemini, savings
from tierwise.commands.launch.invocation import Invocation
from tierwise.common import chatgpt, identity
from tierwise.common.identity import VERTEX_PREFIX
from tierwise.simulator import Raw, Simulator

ASK = """
import json, os, urllib.request
def ask(variable, path, model):
    body = {"model": model, "max_tokens": 9, "messages": [{"role": "user", "content": "Hello."}]}
    request = urllib.request.Request(os.environ[variable] + path, json.dumps(body).encode(), {"x-api-key": variable})
    print(urllib.request.urlopen(request).headers["x-tierwise-action"])
"""
CHAT = ASK + "ask('OPENAI_BASE_URL', '/chat/completions', 'gpt-5.4')\n"
BOTH = CHAT + "ask('ANTHROPIC_BASE_URL', '/v1/messages', 'claude-sonnet-5')\n"


@pytest.fixture(autouse=True)
def scratch_home(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "AWS_ENDPOINT", "AWS_BEARER")):
            monkeypatch.delenv(name)
    (tmp_path / "project").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def start(provider, tmp_path):
    def start(program, *flags, port=0, env=None, before=(), **options):
        bases = {"OPENAI_BASE_URL": f"{provider.url}/v1", "ANTHROPIC_BASE_URL": provider.url}
        command = [*before, sys.executable, "-m", "tierwise", "run", f"--port={port}", f"--data-dir={tmp_path}/data"]
        command += [*flags, "--", *([sys.executable, "-uc", program] if isinstance(program, str) else program)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        return subprocess.Popen(command, env=os.environ | bases | (env or {}), **pipes, **options)

    return start


def ended(process):
    return *process.communicate(timeout=TIMEOUT), process.returncode


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.sqlite
def test_each_key_goes_to_the_upstream_that_it_had(start, provider, tmp_path):
    with Simulator() as other:
        out, err, status = ended(start(BOTH + "exit(7)", env={"ANTHROPIC_BASE_URL": f"{other.url}/anthropic"}))
    assert [(r.path, r.headers["x-api-key"]) for r in provider.side_calls if r.raw] == [
        ("/v1/chat/completions", "OPENAI_BASE_URL")
    ]
    assert [(r.path, r.headers["x-api-key"]) for r in other.requests if r.raw] == [
        ("/anthropic/v1/messages", "ANTHROPIC_BASE_URL")
    ]
    assert (out, status) == ("forwarded\nforwarded\n", 7)
    assert err.startswith("tierwise: 2 requests, 0 rewrites.") and err.count("\n") == 1
    assert Archive(tmp_path / "data").sql("SELECT DISTINCT tenant FROM conversations") == [("local",)]
    assert "gpt-5.4 forwarded" in (tmp_path / "data/run.log").read_text()


def test_a_running_proxy_that_fits_is_used_and_its_past_is_not_counted(start, proxy, clock):
    proxy.agent().say("Earlier work.")
    proxy.settle()
    clock.advance(seconds=1)
    _, err, _ = ended(start(CHAT, port=proxy.port))
    assert proxy.metric("tierwise_requests_total") == 2
    assert "1 request," in err and "without --single-user" in err


@pytest.mark.sqlite
def test_the_archives_key_reaches_neither_the_command_nor_a_file(start, proxy, tmp_path):
    env = {"TIERWISE_ARCHIVE_KEY_ENV": "THE_KEY", "THE_KEY": "sesame"}
    own = tmp_path / "encrypted"

    out, err, status = ended(start(CHAT + "print(os.environ)", f"--data-dir={own}", port=proxy.port, env=env))

    assert status == 0 and "forwarded" in out and "sesame" not in out + err
    assert "differs in archive_key_env" in err
    assert not any(word in file.read_bytes() for file in own.iterdir() for word in (b"sesame", b"Hello"))


def test_a_run_with_its_store_in_memory_writes_no_file(start, tmp_path):
    _, err, status = ended(start(CHAT, env={"TIERWISE_STORE": "memory"}))

    assert status == 0 and "1 request," in err
    assert [path.name for path in tmp_path.rglob("*")] == ["project"]


def test_a_running_proxy_with_another_upstream_gets_nothing(start, proxy):
    with Simulator() as other:
        _, err, _ = ended(start(CHAT, f"--upstream={other.url}", port=proxy.port))
    assert "differs in upstream" in err
    assert other.requests[-1].usage and not proxy.metric("tierwise_requests_total")


def test_a_base_url_that_is_a_proxy_already_gets_no_second_one(start, proxy):
    ended(start(CHAT, env={"OPENAI_BASE_URL": f"{proxy.url}/user/u17/v1"}))
    assert proxy.archive.sql("SELECT end_user FROM conversations") == [("u17",)]


@pytest.fixture
def interruptible():
    """A shell's background job ignores SIGINT, and so would every program that it starts."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, -signal.SIGINT)])
def test_signals_reach_the_command(start, sent, status):
    process = start(f"import time; print('ready'); time.sleep({TIMEOUT})")
    process.stdout.readline()
    process.send_signal(sent)
    _, err, ending = ended(process)
    assert ending == status and "no request" in err


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_arrives_once_and_leaves_the_proxy_up(start):
    keyboard, terminal = pty.openpty()
    on_terminal = (
        "import fcntl, os, sys, termios; fcntl.ioctl(0, termios.TIOCSCTTY); os.execv(sys.argv[1], sys.argv[1:])"
    )
    waits = "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [2]); print('ready'); s.sigwait([2])\n"
    process = start(
        waits + CHAT + "print(len(s.sigpending()))", before=[sys.executable, "-c", on_terminal], stdin=terminal
    )
    process.stdout.readline()
    os.write(keyboard, b"\x03")
    out, _, status = ended(process)
    os.close(keyboard)
    os.close(terminal)
    assert (out, status) == ("forwarded\n0\n", 0)


def test_a_client_that_detaches_keeps_its_proxy_which_then_ends_by_itself(start):
    # Its output goes to the test's pipe under another number, so that the run's own can close.
    go, go_end = os.pipe()
    said_end, said = os.pipe()
    detaches = f"import os\nif os.fork(): exit()\nos.setsid(); os.dup2({said}, 1); os.close(2); os.read({go}, 1)\n"
    _, err, status = ended(start(detaches + CHAT, pass_fds=(go, said)))
    keeper = psutil.Process(int(re.search(r"stays in the background, as process (\d+)", err)[1]))
    os.close(said)
    assert "using the proxy on port" in ended(start(CHAT))[1]
    os.write(go_end, b"!")

    with open(said_end) as output:
        assert (status, output.read()) == (0, "forwarded\n")
    eventually(lambda: has_ended(keeper))
    os.close(go)
    os.close(go_end)


def test_a_client_keeps_its_proxy_when_the_run_is_killed(start):
    process = start("print('ready'); input()\n" + CHAT, stdin=subprocess.PIPE)
    process.stdout.readline()
    started = psutil.Process(process.pid).children()
    process.kill()
    assert process.communicate("\n", timeout=TIMEOUT)[0] == "forwarded\n"
    eventually(lambda: all(map(has_ended, started)))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_errors_name_their_cause(start):
    _, err, status = ended(start(["no-such-program"]))
    assert status == 127 and "no-such-program" in err
    _, err, status = ended(start("print('ran')", env={"OPENAI_BASE_URL": "nonsense"}))
    assert status == 1 and "base URL" in err and "http://" in err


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


def test_a_second_vendors_key_meets_neither_the_upstream_nor_the_routes_of_the_settings(start, provider, tmp_path):
    config = write(tmp_path / "tierwise.toml", f'[[routes]]\nmodel = "*"\nupstream = "{provider.url}"')
    listing = "import os, urllib.request as u\nfor name in os.environ['NAMES'].split():\n"
    listing += "    u.urlopen(u.Request(os.environ[name] + '/v1beta/files', headers={'x-goog-api-key': name}))"
    names = [clouds.GEMINI, clouds.GEMINI_ON_VERTEX, clouds.CLAUDE_ON_BEDROCK]
    with Simulator() as other:
        other.improvise = lambda request: Raw(200, b"{}")
        env = dict.fromkeys(names, other.url) | {"NAMES": " ".join(names), clouds.BEDROCK_KEY: "dummy"}
        *_, status = ended(start(listing, f"--config={config}", f"--upstream={provider.url}", env=env))
    assert status == 0 and [r.headers["x-goog-api-key"] for r in other.requests if r.path == "/v1beta/files"] == names
    assert all(r.path == identity.PATH for r in provider.requests + provider.side_calls)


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


def test_a_run_that_was_held_out_says_so():
    totals = Totals(requests=3, metered=Sums(3, cost=0.10, direct_cost=0.10, holdout=Estimate(3, 0.10, 0.07)))
    assert savings.summary([savings.Reading(totals, Counter())]).startswith("3 requests, 0 rewrites, 3 held out.")


def test_a_loss_is_called_a_loss():
    totals = Totals(requests=3, rewrites=1, metered=Sums(3, cost=0.15, direct_cost=0.10))
    assert savings.summary([savings.Reading(totals, Counter())]).endswith("lost $0.0500 (50%).")
