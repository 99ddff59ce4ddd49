"""`tierwise run`: the command reaches its own upstream through a proxy, and behaves as it would alone."""

import os
import pty
import re
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support import TIMEOUT
from tests.support.archive import Archive
from tests.support.files import write
from tests.support.waiting import eventually
from tierwise.commands.launch import clouds
from tierwise.common import identity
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


@pytest.mark.parametrize("env", [{}, {"TIERWISE_STORE": "memory"}], ids=["on disk", "in memory"])
def test_a_client_that_detaches_keeps_its_proxy_which_then_ends_by_itself(start, env):
    # Its output goes to the test's pipe under another number, so that the run's own can close.
    go, go_end = os.pipe()
    said_end, said = os.pipe()
    detaches = f"import os\nif os.fork(): exit()\nos.setsid(); os.dup2({said}, 1); os.close(2); os.read({go}, 1)\n"
    _, err, status = ended(start(detaches + CHAT, env=env, pass_fds=(go, said)))
    keeper = psutil.Process(int(re.search(r"stays in the background, as process (\d+)", err)[1]))
    os.close(said)
    assert "using the proxy on port" in ended(start(CHAT, env=env))[1]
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
