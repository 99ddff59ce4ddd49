"""A throw-away PostgreSQL server on loopback."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.support.ports import reserve_port

PASSWORD = "pw-of-the-store"
MISSING = "PostgreSQL's initdb and pg_ctl are neither on PATH nor in /usr/lib/postgresql/*/bin"
_SETTINGS = """
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
fsync = off
autovacuum = off
shared_buffers = 16MB
"""


def programs():
    """The folder that holds the server's programs, if there is one."""
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    return next((path.parent for path in on_path + installed if path.with_name("pg_ctl").exists()), None)


class Server:
    def __enter__(self):
        self._numbers = itertools.count()
        self._folder = Path(tempfile.mkdtemp(prefix="tierwise-postgresql-"))
        self._data = self._folder / "data"
        self._user = {}
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self._user = {"user": "nobody", "group": 65534, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, "nobody")
        self.port = reserve_port(self)
        options = ["--username=tests", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        self._run("initdb", "--no-sync", *options)
        with (self._data / "postgresql.conf").open("a") as file:
            file.write(f"{_SETTINGS}port = {self.port}\n")
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        self._run("pg_ctl", "start", "--log=log")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", f"--mode={mode}")

    def url(self, database="postgres"):
        return f"postgresql://tests:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def emptied(self):
        """The URL of the usual store, with nothing in it. This is quicker than making a database."""
        self._sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'tierwise';"
            "DROP SCHEMA IF EXISTS tierwise CASCADE"
        )
        return self.url()

    def another(self):
        """The URL of a further empty store."""
        name = f"other_{next(self._numbers)}"
        self._sql(f"CREATE DATABASE {name}")
        return self.url(name)

    @contextlib.contextmanager
    def stopped(self, mode="fast"):
        self.stop(mode)
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        """Connections stay open, and nothing answers."""
        parent = int((self._data / "postmaster.pid").read_text().split()[0])
        children = self._sql("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        processes = [parent, *(pid for (pid,) in children)]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    def _sql(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def _run(self, program, *arguments):
        command = [programs() / program, f"--pgdata={self._data}", *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, **self._user)
        assert done.returncode == 0, done.stdout + done.stderr


def _signal(processes, number):
    for pid in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
