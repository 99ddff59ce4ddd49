"""--log-format json: one line for each request, nothing but JSON, and nothing private."""

import json
import math
import socket
import subprocess
import sys

import pytest

from tests.support import TIMEOUT, eventually
from tierwise.server import app
from tierwise.simulator import Answer, HangUp, Raw

SECRET = "5ecre7-0f-0urs"
FAULTS = """
import asyncio, logging, sys, threading, warnings
from tierwise.common import logs

def fail(text):
    try:
        {}[text]
    except KeyError as error:
        raise ValueError(text) from error

async def in_a_task(text):
    fail(text)

async def unawaited(text):
    asyncio.get_running_loop().call_soon(fail, text)
    asyncio.create_task(in_a_task(text))
    await asyncio.sleep(0)

_, log_format, secret = sys.argv
logs.set_up(log_format)
try:
    fail(secret)
except ValueError as error:
    logging.getLogger("uvicorn.error").error("Failed: %s", error, exc_info=True)
asyncio.run(unawaited(secret))
if log_format == "json":
    warnings.warn("Two\\nlines.")
    thread = threading.Thread(target=fail, args=[secret])
    thread.start()
    thread.join()
    fail(secret)
"""


def lines(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("workers", [1, 2])
def test_every_request_has_one_line_whatever_becomes_of_it(spawn_proxy, provider, http, monkeypatch, tmp_path, workers):
    def told():
        """Returns the line of the request that has just been made."""
        nonlocal seen
        found = eventually(lambda: [line for line in lines(proxy.output) if line["message"] == "request"][seen:])
        seen += 1
        [line] = found
        return line

    seen = 0
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    proxy = spawn_proxy(log_format="json", workers=workers, upstream=f"{provider.url}/v1?key={SECRET}")
    agent = proxy.agent(f"/user/{SECRET}/project/{SECRET}", key=f"sk-{SECRET}", stream=True)

    exchange = agent.say(SECRET, Answer(SECRET))
    line = told()
    assert (line["route"], line["status"], line["outcome"]) == ("/v1/chat/completions", 200, "answered")
    assert (line["conversation"], line["action"]) == (exchange.conversation, exchange.action)
    assert line["tokens_sent"] == exchange.sent.usage.prompt
    assert line["cost"] > 0

    agent.say("Again.", Raw(401, json.dumps({"error": {"message": SECRET}}).encode()), status=401)
    assert told().items() >= {"outcome": "upstream_error", "upstream_error": "401", "level": "WARNING"}.items()
    agent.send(HangUp(), HangUp(), status=502)
    assert "could not be reached" in told()["error"]
    agent.post(json.dumps(agent.body()).encode(), Answer("Cut short.", cut_after=2))
    assert told().items() >= {"outcome": "upstream_error", "status": 200}.items()

    earlier = len(provider.requests)
    with agent.waiting(Answer("Late.", delay=math.inf)):
        eventually(lambda: len(provider.requests) > earlier)
    assert told()["outcome"] == "client_left"

    agent.post(b'{"messages": %b' % SECRET.encode(), status=400)
    assert told().items() >= {"outcome": "refused", "error": "The request body can't be read as JSON"}.items()
    agent.send(headers={"x-tierwise-budget": SECRET}, status=400)
    assert "x-tierwise-budget" in told()["error"]
    http.get(f"{proxy.url}/v1/responses", headers={"upgrade": "websocket", "connection": "upgrade"})
    assert told().items() >= {"outcome": "refused", "status": 426}.items()
    passed = http.get(f"{proxy.url}/v1/files/{SECRET}/content?key={SECRET}")
    assert told().items() >= {"method": "GET", "route": "/v1/files/*/content", "status": passed.status_code}.items()

    proxy.process.terminate()
    proxy.process.wait(TIMEOUT)
    others = [line for line in lines(proxy.output) if line["message"] != "request"]
    assert len(lines(proxy.output)) - len(others) == seen
    banner, notice = others
    assert banner["port"] == proxy.port
    assert "WebSockets" in notice["message"]
    assert SECRET not in proxy.output


def test_a_request_that_a_fault_ends_has_its_line(start_proxy, monkeypatch, caplog):
    def broken(*_):
        raise KeyError(SECRET)

    monkeypatch.setattr(app, "exchange", broken)
    start_proxy(log_format="json").agent().say("Hello.", status=500)
    [line] = [record for record in caplog.records if record.name == "tierwise"]
    assert (line.levelname, line.outcome, line.error) == ("ERROR", "failed", "KeyError")


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_traceback_has_its_frames_and_types_but_nothing_that_it_quotes(log_format):
    output = subprocess.run([sys.executable, "-c", FAULTS, log_format, SECRET], capture_output=True, text=True).stderr
    assert SECRET not in output
    faults = 3
    if log_format == "json":
        faults = 5
        assert len(lines(output)) == faults + 1
        output = "\n".join(line.get("traceback", "") for line in lines(output))
    assert output.count("\nKeyError\n") == faults
    assert output.count("in fail") == 2 * faults


def test_an_error_at_the_start_is_json_too(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [f"--port={taken.getsockname()[1]}", f"--data-dir={tmp_path}", "--upstream=http://127.0.0.1:1"]
        command = [sys.executable, "-m", "tierwise", "serve", "--log-format=json", *flags]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    [line] = lines(ended.stdout + ended.stderr)
    assert ended.returncode == 1
    assert line["message"].startswith("can't listen")
