"""The archives that released code wrote, and the clients that come back to them.

A new format adds files here, and none is ever made again. Commit e9a31f0 wrote the archives of format 1.

`NAME.tar.xz` holds a data directory, and `clients.json` with each client's history. `NAME.sent.json.xz` holds the
exact body that the provider last received for each client.

In `format-1`, Ann's account changed hands, and her three conversations have been through rewrites, a summary and a
hidden round. `format-1-full` has all else that the format can hold, in conversations named for what they show. Beside
them are the notes files, and what the release printed for `archive export`, `memory list` and `memory export`.

`format-1-names` has names beyond ASCII. Zoë gives hers in a header, in the body and in the path, José's client sends
Latin-1, one name is too long to store, and one is really spelled as Zoë's was garbled. Each client has told a fact.

`format-2` has what that format adds: a rewritten conversation in each new API, a chain, references, a client that
changes its tail (whose last body is kept without that tail), a gateway's lesson, a label and the search's index. Its
short talks, in `about.json`, are two look-alikes, a sliding window and one that is held out.
"""

import contextlib
import json
import lzma
import sqlite3
import tarfile
from pathlib import Path

import psycopg

from tests.support import Clock
from tests.support.command_line import run_command
from tierwise.archive.databases import postgresql
from tierwise.archive.databases.postgresql_pool import SCHEMA
from tierwise.archive.schema import MIGRATIONS
from tierwise.simulator import flavours

HERE = Path(__file__).parent
FIRST = "format-1"
FULL = "format-1-full"
NAMES = "format-1-names"
SECOND = "format-2"
ROOMY_BUDGET = 1_000_000
"""No stored conversation is due for a rewrite at this budget, however its tokens are counted."""


def read_packed(archive, name):
    with tarfile.open(HERE / f"{archive}.tar.xz") as packed:
        return packed.extractfile(name).read()


def clients_of(archive):
    return json.loads(read_packed(archive, "clients.json"))


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def plant_in_format_1(path, url):
    """Puts the rows in PostgreSQL as the first release kept them there, so that they are upgraded in place."""
    with contextlib.closing(sqlite3.connect(path)) as source, psycopg.connect(url) as target:
        target.execute(f"CREATE SCHEMA {SCHEMA}; SET search_path = {SCHEMA}")
        target.execute(postgresql._translate_types(MIGRATIONS[0]))
        for (table,) in source.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            with target.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in source.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
        target.execute("INSERT INTO meta VALUES ('format', '1')")


class Released:
    """One archive, unpacked into the store that the tests run on."""

    def __init__(self, name, folder, store_url):
        self.name = name
        self.data_dir = folder / "data"
        self.folder = folder
        self.clients = clients_of(name)
        self.sent = json.loads(lzma.decompress((HERE / f"{name}.sent.json.xz").read_bytes()))
        self.about = {"written": Clock().now}
        self.settings = {"budget": ROOMY_BUDGET, "memory": True, "dream_tokens_per_day": 0}
        self.data_dir.mkdir()
        self.unpack("data/archive.db")
        if name != FIRST:
            self.about = json.loads(read_packed(name, "about.json"))
        if name == FULL:
            self.settings["self_manage"] = True
            self.settings["notes_file"] = self.unpack("AGENTS.md")
            self.settings["project_notes"] = {"shop": self.unpack("shop.md")}
        if store_url:
            if name in (FULL, NAMES):
                plant_in_format_1(self.data_dir / "archive.db", store_url)
            else:
                self.run("archive", "move")
            (self.data_dir / "archive.db").unlink()  # so that only PostgreSQL can answer

    def unpack(self, name):
        path = self.folder / name
        path.write_bytes(read_packed(self.name, name))
        return path

    def run(self, *words, status=0):
        return run_command(*words, "--data-dir", self.data_dir, status=status)

    def records(self, *words):
        return json_lines(self.run(*words).stdout)

    def serve(self, start_proxy, clock, **changes):
        """Starts a proxy two minutes after the last request, while the provider's cache still holds."""
        clock.now = self.about["written"] + 120
        return start_proxy(**self.settings | changes)

    def resume(self, proxy, name):
        """Returns the client of that name, with its history, in front of its kind of provider."""
        client = self.clients[name]
        if self.name == FIRST:
            agent = proxy.agent(api=name, headers={"x-tierwise-user": "ann"})
        else:
            proxy.provider.flavour = getattr(flavours, client["flavour"])
            agent = proxy.agent(api=client["api"], model=client["model"], headers=client["headers"])
        agent.history = list(client["history"])
        return agent
