"""Install Tierwise outside the checkout, from a wheel and from a git URL, and shorten a conversation with each."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from openai import OpenAI

from trials import rig

ANSWER = "All read."
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]


class Upstream(ThreadingHTTPServer):
    """Answers Chat Completions. As the installed program's HTTPS proxy, it also notes and refuses downloads."""

    def __init__(self) -> None:
        super().__init__((rig.HOST, 0), UpstreamHandler)
        self.origin = f"http://{rig.HOST}:{self.server_port}"
        self.bodies: list[bytes] = []
        self.outside_hosts: list[str] = []


class UpstreamHandler(BaseHTTPRequestHandler):
    server: Upstream

    def do_POST(self) -> None:
        self.server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ANSWER}}
        body = json.dumps({"id": "chatcmpl-1", "object": "chat.completion", "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_CONNECT(self) -> None:
        self.server.outside_hosts.append(self.path)
        self.send_error(403)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def running_upstream() -> Iterator[Upstream]:
    with Upstream() as upstream:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        try:
            yield upstream
        finally:
            upstream.shutdown()


def build_wheel(directory: Path) -> Path:
    subprocess.run([sys.executable, *PIP, "wheel", "--no-deps", "--wheel-dir", directory, rig.CHECKOUT], check=True)
    return next(directory.glob("tierwise-*.whl"))


def install(requirement: str, venv: Path) -> Path:
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    pins = rig.CHECKOUT / "constraints.txt"
    command = [venv / "bin/python", *PIP, "install", "--no-compile", "--constraint", pins, requirement]
    subprocess.run(command, check=True, cwd=venv)
    return venv / "bin/tierwise"


def long_history() -> list[dict]:
    messages: list[dict] = [{"role": "user", "content": "Read every chapter."}]
    for chapter in range(30):
        function = {"name": "read", "arguments": json.dumps({"chapter": chapter})}
        call = {"id": f"call_{chapter}", "type": "function", "function": function}
        text = "\n".join(f"This is line {line} of chapter {chapter}." for line in range(60))
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    return messages


def check_serves(program: Path, directory: Path) -> None:
    history = long_history()
    with running_upstream() as upstream:
        offline = {
            "https_proxy": upstream.origin,
            "HTTPS_PROXY": upstream.origin,
            "no_proxy": rig.HOST,
            "NO_PROXY": rig.HOST,
            # A vocabulary that was downloaded earlier must not stand in for the installed one.
            "TIKTOKEN_CACHE_DIR": str(directory / "no-vocabulary"),
        }
        with (
            rig.tierwise(upstream.origin, directory, "--budget", 8000, program=program, env=offline) as base_url,
            OpenAI(base_url=base_url, api_key="trial", max_retries=0) as client,
        ):
            completion = client.chat.completions.create(model="gpt-4.1", messages=history)
    rig.require(completion.choices[0].message.content == ANSWER, "the upstream's answer did not arrive")
    rig.require(not upstream.outside_hosts, f"the program tried to reach {upstream.outside_hosts}")
    received, sent = len(json.dumps(history)), len(upstream.bodies[0])
    log = (directory / "tierwise.log").read_text(errors="replace")
    rig.require(sent < received / 2, f"a history of {received} bytes was forwarded as {sent}. The log:\n{log}")
    print(f"  served, and forwarded a history of {received} bytes as {sent}")


def main() -> None:
    # With this set, an installed program could import the checkout instead of its own files.
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(prefix="tierwise-install-") as temporary:
        root = Path(temporary)
        sources = {"wheel": str(build_wheel(root)), "git": f"git+{rig.CHECKOUT.as_uri()}"}
        for name, requirement in sources.items():
            print(f"Installing {requirement}", flush=True)
            check_serves(install(requirement, root / name / "venv"), root / name)


if __name__ == "__main__":
    main()
