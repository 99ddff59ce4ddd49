"""Install Tierwise outside the checkout, from a wheel and from a git URL, and do a newcomer's first steps with each."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urldefrag, urljoin

import httpx
from bs4 import BeautifulSoup
from openai import OpenAI

from tierwise.simulator import Answer, Call, Raw, Simulator, reading
from trials import rig

ANSWER = "All read."
DETAIL = "The lighthouse keeper is called Quillfeather."
EXTRAS = "aws,encryption,otel,postgresql"
ENCRYPTED = {"TIERWISE_ARCHIVE_KEY_ENV": "TRIAL_KEY", "TRIAL_KEY": "a key for this trial only"}
CLIENT_HEADER = "x-trial-request-id"  # the proxy's own calls go without it
PIP = ["-m", "pip", "--quiet", "--disable-pip-version-check"]


class NoDownloads(ThreadingHTTPServer):
    """Stands as the installed program's HTTPS proxy, and notes and refuses every connection."""

    def __init__(self) -> None:
        super().__init__((rig.HOST, 0), Refusal)
        self.origin = f"http://{rig.HOST}:{self.server_port}"
        self.hosts: list[str] = []


class Refusal(BaseHTTPRequestHandler):
    server: NoDownloads

    def do_CONNECT(self) -> None:
        self.server.hosts.append(self.path)
        self.send_error(403)

    def log_message(self, *_: object) -> None:
        pass


@dataclass(frozen=True)
class Installed:
    """An installed program, and the home and variables of its user."""

    program: Path
    home: Path
    env: dict[str, str]

    def with_env(self, env: dict[str, str]) -> "Installed":
        return replace(self, env=self.env | env)

    def expect(self, wanted: str, *words: object, status: int = 0) -> None:
        """Runs a command, and requires this status and this text in what it prints."""
        command = [str(word) for word in (self.program, *words)]
        ran = subprocess.run(
            command, cwd=self.home, env=self.env, capture_output=True, text=True, timeout=rig.START_SECONDS
        )
        printed = ran.stdout + ran.stderr
        is_right = ran.returncode == status and wanted in printed
        rig.require(is_right, f"{' '.join(command)} gave status {ran.returncode}, and:\n{printed}")
        print(f"  {words[0]}: {wanted}", flush=True)


def build_wheel(directory: Path) -> Path:
    subprocess.run([sys.executable, *PIP, "wheel", "--no-deps", "--wheel-dir", directory, rig.CHECKOUT], check=True)
    return next(directory.glob("tierwise-*.whl"))


@contextmanager
def installed(requirement: str, home: Path) -> Iterator[Installed]:
    """Installs with no constraints, as a user does. Afterwards, requires that the program downloaded nothing."""
    print(f"Installing {requirement}", flush=True)
    venv = home / "venv"
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/python", *PIP, "install", "--no-compile", requirement], check=True, cwd=venv)
    with NoDownloads() as guard:
        threading.Thread(target=guard.serve_forever, daemon=True).start()
        env = {
            "HOME": str(home),
            "PATH": os.defpath,
            "https_proxy": guard.origin,
            "no_proxy": rig.HOST,
            # A vocabulary that was downloaded earlier must not stand in for the installed one.
            "TIKTOKEN_CACHE_DIR": str(home / "no-vocabulary"),
        }
        try:
            yield Installed(venv / "bin/tierwise", home, env)
        finally:
            guard.shutdown()
    rig.require(not guard.hosts, f"the program tried to reach {guard.hosts}")


def long_history() -> list[dict]:
    messages: list[dict] = [{"role": "user", "content": "Read every chapter."}]
    for chapter in range(30):
        function = {"name": "read", "arguments": json.dumps({"chapter": chapter})}
        call = {"id": f"call_{chapter}", "type": "function", "function": function}
        lines = [f"This is line {line} of chapter {chapter}." for line in range(60)]
        if chapter == 2:
            lines[30] = DETAIL
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "\n".join(lines)})
    return messages


def check_conversation(origin: str, provider: Simulator) -> str:
    """Has a history rewritten and a detail of it recalled, through OpenAI's SDK. Returns the conversation's id."""
    history = long_history()
    tools = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
    provider.script(Answer(calls=[Call("context_search", {"query": "lighthouse keeper"})]), Answer(ANSWER))
    with OpenAI(
        base_url=f"{origin}/v1", api_key="trial", max_retries=0, default_headers={CLIENT_HEADER: "1"}
    ) as client:
        response = client.chat.completions.with_raw_response.create(model="gpt-4.1", messages=history, tools=tools)

    rig.require(response.parse().choices[0].message.content == ANSWER, "the upstream's answer did not arrive")
    rewritten, recalled = provider.requests
    received = len(json.dumps(history))
    sent = len(rewritten.raw)
    rig.require(sent < received / 2, f"a history of {received} bytes was forwarded as {sent}")
    rig.require(DETAIL not in reading.whole_text(rewritten), "the detail never left the prompt")
    rig.require(DETAIL in reading.newest_text(recalled), "the detail was not recalled")
    print(f"  serve: forwarded a history of {received} bytes as {sent}, and recalled a detail")
    return response.headers["x-tierwise-conversation"]


def check_pages(origin: str, conversation: str) -> None:
    """Opens the list, the conversation, and every page and style sheet that those link to."""
    starts = [f"{origin}/_tierwise/", f"{origin}/_tierwise/conversations/{conversation}"]
    with httpx.Client(trust_env=False, timeout=60) as browser:
        addresses = set(starts)
        for start in starts:
            links = BeautifulSoup(browser.get(start).text, "html.parser").select("[href]")
            addresses |= {urldefrag(urljoin(start, link["href"])).url for link in links}
        own = [address for address in addresses if address.startswith(f"{origin}/")]
        for address in own:
            status = browser.get(address).status_code
            rig.require(status == 200, f"{address} gave status {status}")
    print(f"  inspector: {len(own)} addresses")


def check_main_job(tierwise: Installed, data_dir: Path) -> None:
    port = rig.free_port()
    archive = ("--data-dir", data_dir)
    with Simulator(client_header=CLIENT_HEADER) as provider:
        settings = ("--port", port, "--upstream", provider.url, *archive)
        command = [tierwise.program, "serve", *settings, "--budget", 8000]
        log = tierwise.home / "tierwise.log"
        with rig.server(command, port=port, health_path="/healthz", log=log, env=tierwise.env) as origin:
            check_pages(origin, check_conversation(origin, provider))
            tierwise.expect("in 1 request", "status", "--port", port)
            tierwise.expect("with 1 rewrite", "stats", *archive)
            provider.improvise = lambda request: Raw(200, b'{"data": []}')  # the list of models
            tierwise.expect("No faults.", "doctor", *settings)
    report = data_dir.with_suffix(".html")
    tierwise.expect("in 1 conversation", "replay", data_dir, "--html", report)
    rig.require("<svg" in report.read_text("utf-8"), "the report has no plot")


def check_missing_extras(tierwise: Installed) -> None:
    nobody = f"{rig.HOST}:{rig.free_port()}"
    serve = ("serve", "--port", 0, "--upstream", f"http://{nobody}")
    features = {
        "encryption": ENCRYPTED,
        "postgresql": {"TIERWISE_STORE": f"postgresql://{nobody}/tierwise"},
        "embeddings": {"TIERWISE_MEMORY": "1", "TIERWISE_EMBEDDINGS": str(tierwise.home)},
    }
    for extra, env in features.items():
        tierwise.with_env(env).expect(f"[{extra}]", *serve, status=1)


def check_encrypted(tierwise: Installed) -> None:
    data_dir = tierwise.home / "encrypted"
    check_main_job(tierwise.with_env(ENCRYPTED), data_dir)
    tierwise.expect("is encrypted", "stats", "--data-dir", data_dir, status=1)


def main() -> None:
    # With this set, pip would take the checkout for an installed Tierwise.
    os.environ.pop("PYTHONPATH", None)
    with tempfile.TemporaryDirectory(prefix="tierwise-install-") as temporary:
        root = Path(temporary)
        # Older versions of pip take extras only before a URL that has a host.
        from_git = f"tierwise[{EXTRAS}] @ git+{rig.CHECKOUT.as_uri().replace('://', '://localhost', 1)}"
        ways = {"wheel": (str(build_wheel(root)), check_missing_extras), "git": (from_git, check_encrypted)}
        for name, (requirement, check_extras) in ways.items():
            with installed(requirement, root / name) as tierwise:
                tierwise.expect("Simulated:", "demo")
                check_main_job(tierwise, tierwise.home / "plain")
                check_extras(tierwise)


if __name__ == "__main__":
    main()
