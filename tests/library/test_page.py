"""The code in docs/library.md runs as it is written, and importing the package costs nothing."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.recall.scenes import FILE, READ, SECRET
from tests.support import TIMEOUT, source_file, text_of
from tierwise.simulator import Answer, Simulator

PAGE = Path(__file__).parents[2] / "docs/library.md"
EXAMPLE = re.findall(r"(?ms)^```python\n(.*?)^```", PAGE.read_text(encoding="utf-8"))[0]
LOGS = 30


def run_python(code, cwd, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def quoting_model(request):
    """Reads the second log when it is asked to quote it, and can quote only what the tool returned."""
    newest = request.body["messages"][-1]
    if newest["role"] == "tool":
        return Answer(next(line for line in newest["content"].splitlines() if SECRET in line))
    if newest["content"].startswith("Quote"):
        return Answer(calls=[READ])
    return Answer("Reviewed.")


def test_the_example_is_short():
    assert len(EXAMPLE.splitlines()) < 30


def test_the_example_shortens_its_history_and_gets_an_original_back(tmp_path):
    (tmp_path / "logs").mkdir()
    for number in range(LOGS):
        text = FILE if number == 1 else source_file(number, 600)
        (tmp_path / f"logs/{number:02}.log").write_text(text)

    with Simulator() as provider:
        provider.improvise = quoting_model
        printed = run_python(EXAMPLE, tmp_path, OPENAI_BASE_URL=f"{provider.url}/v1", OPENAI_API_KEY="sk-test")

    lines = printed.splitlines()
    asked, after_reading = provider.requests[LOGS:]
    assert len(lines) == LOGS + 1
    assert "rewritten Reviewed." in lines
    assert SECRET not in text_of(asked.body)
    assert SECRET in text_of(after_reading.body)
    assert SECRET in lines[-1]
    assert asked.usage.prompt < 8000 * 1.1


def test_importing_the_package_loads_only_the_standard_library_and_starts_nothing(tmp_path):
    code = """
import json, sys, threading
before = set(sys.modules)
import tierwise
loaded = [name for name in set(sys.modules) - before if name.partition(".")[0] not in sys.stdlib_module_names]
print(json.dumps([loaded, threading.active_count()]))
"""
    assert json.loads(run_python(code, tmp_path)) == [["tierwise"], 1]


def test_importing_its_names_starts_nothing_and_loads_no_server_or_client(tmp_path):
    code = """
import json, os, sys, threading
environment = dict(os.environ)
from tierwise import Engine, Policy, Reply, Request, Scope, Send, Settings
print(json.dumps([list(sys.modules), threading.active_count(), environment == os.environ]))
"""
    printed = run_python(code, tmp_path, HOME=str(tmp_path), XDG_DATA_HOME=str(tmp_path))
    modules, threads, has_same_environment = json.loads(printed)
    heavy = {"aiohttp", "litellm", "numpy", "onnxruntime", "psycopg", "starlette", "uvicorn"}
    assert heavy & set(modules) == set()
    assert (threads, has_same_environment) == (1, True)
    assert list(tmp_path.iterdir()) == []
