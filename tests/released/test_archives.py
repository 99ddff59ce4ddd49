"""An archive of each released format still opens, whole. A new format adds a file here, and none is ever made again.

Each holds a data directory in which Ann's account changed hands, and her three conversations have been through
rewrites, a summary and a hidden round. `clients.json` has each one's history, and what the provider last received.
"""

import json
import tarfile
from pathlib import Path

import pytest

from tests.memory.scenes import chat, search
from tests.steering.scenes import BUDGET
from tests.support import text_of
from tests.support.command_line import run_command
from tierwise.archive.schema import MIGRATIONS

pytestmark = pytest.mark.sqlite


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1), ids="format {}".format)
def clients(request, tmp_path):
    (tmp_path / "data").mkdir()
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as packed:
        (tmp_path / "data/archive.db").write_bytes(packed.extractfile("data/archive.db").read())
        return json.load(packed.extractfile("clients.json"))


@pytest.fixture
def proxy(clients, start_proxy, clock):
    clock.advance(minutes=2)
    return start_proxy(budget=BUDGET, memory=True)


def test_every_message_is_there(clients, tmp_path):
    def archive(*words):
        return run_command("archive", *words, "--data-dir", tmp_path / "data").output

    archive("verify")
    for client in clients.values():
        records = map(json.loads, archive("export", client["conversation"]).splitlines())
        assert [item for record in records if record.get("on_path") for item in record["items"]] == client["history"]


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_a_conversation_carries_on_with_its_prefix(proxy, clients, api):
    agent, client = chat(proxy, api=api), clients[api]
    agent.history = client["history"]

    exchange = agent.say("Where were we?")

    assert (exchange.conversation, exchange.action) == (client["conversation"], "appended")
    assert exchange.sent.body["tools"] == client["sent"]["tools"]
    before = client["sent"].get("messages") or client["sent"]["input"]
    assert "Summary" in text_of(before) and "context_search" in text_of(before)
    assert exchange.messages[: len(before) - 1] == before[:-1]  # the last may have had a cache marker


def test_memory_keeps_both_owners(proxy):
    assert '"Daniel"' in search(proxy, "Acme")
    assert proxy.archive.sql("SELECT DISTINCT value FROM facts ORDER BY value") == [("Daniel",), ("Priya",)]
