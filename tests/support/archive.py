"""The archive, read with plain SQL so that the proxy does not vouch for itself."""

import contextlib
import json
import sqlite3

import psycopg
import zstandard


class Archive:
    def __init__(self, data_dir, store=None):
        self.path, self.store = data_dir / "archive.db", store

    def sql(self, statement, *parameters):
        if self.store:
            with psycopg.connect(self.store, autocommit=True, options="-c search_path=tierwise") as db:
                cursor = db.execute(statement.replace("%", "%%").replace("?", "%s"), parameters)
                return cursor.fetchall() if cursor.description else []
        with contextlib.closing(sqlite3.connect(self.path, isolation_level=None)) as db:
            return db.execute(statement, parameters).fetchall()

    def history(self, conversation):
        """From the first message after the system text to the latest answer."""
        rows = self.sql(
            """
            WITH RECURSIVE chain AS (
                SELECT nodes.* FROM nodes JOIN conversations ON nodes.id = head WHERE conversations.id = ?
                UNION ALL SELECT nodes.* FROM nodes JOIN chain ON nodes.id = chain.parent
            )
            SELECT data FROM chain JOIN blobs ON hash = message ORDER BY position
            """,
            conversation,
        )
        return [json.loads(zstandard.decompress(data)) for (data,) in rows]

    def copies_of(self, text):
        """How many stored messages hold this text."""
        rows = self.sql("SELECT data FROM blobs WHERE hash IN (SELECT message FROM nodes)")
        return sum(json.dumps(text)[1:-1].encode() in zstandard.decompress(data) for (data,) in rows)

    @contextlib.contextmanager
    def broken(self):
        """Requests can be neither looked up nor stored."""
        self.sql("ALTER TABLE requests RENAME TO mislaid")
        yield
        self.sql("ALTER TABLE mislaid RENAME TO requests")

    @contextlib.contextmanager
    def full(self):
        """Reading works, and storing a request does not."""
        if self.store:
            self.sql("ALTER TABLE requests ADD CONSTRAINT no_room CHECK (false) NOT VALID")
            yield
            self.sql("ALTER TABLE requests DROP CONSTRAINT no_room")
            return
        self.sql("CREATE TRIGGER no_room BEFORE INSERT ON requests BEGIN SELECT RAISE(ABORT, 'disk is full'); END")
        yield
        self.sql("DROP TRIGGER no_room")
