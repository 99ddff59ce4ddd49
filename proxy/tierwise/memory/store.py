"""The ledger's rows. Every read names its owners, so one scope's facts never reach another."""

import contextlib
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from tierwise.archive.browse import Filter
from tierwise.archive.databases.database import Connection, Database, column
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.tables import conversion
from tierwise.common.scope import SINGLE_USER, Scope
from tierwise_core.memory.facts import Fact, Owner, Refused, Source
from tierwise_core.memory.ledger import Ledger
from tierwise_core.memory.screening import Forgotten

_OWNER_COLUMNS = ("tenant", "audience", "end_user", "project")
_SOURCE_COLUMNS = ("conversation", "position", "node", "document")
_SPEAKER_COLUMNS = ("speaker", "speaker_project")
_PLAIN_COLUMNS = (
    "subject",
    "attribute",
    "value",
    "quote",
    "origin",
    "true_from",
    "expires",
    "true_until",
    "state",
    "number",
    "version",
    "edit",
    "why",
    "recorded",
    "retired",
    "corrects",
    "ends",
)
_COLUMNS = _OWNER_COLUMNS + _SOURCE_COLUMNS + _SPEAKER_COLUMNS + _PLAIN_COLUMNS
_NAMES = ", ".join(_COLUMNS)
_PLACES = ", ".join("?" * len(_COLUMNS))
# A version changes only by being retired.
_INSERT = (
    f"INSERT INTO facts ({_NAMES}) VALUES ({_PLACES}) ON CONFLICT (version) DO UPDATE SET retired = excluded.retired"
)
_SELECT_FACTS = f"SELECT {_NAMES} FROM facts WHERE {{}} ORDER BY version"
_SELECT_FORGOTTEN = "SELECT prints FROM forgotten WHERE {}"
_GET_META = "SELECT value FROM meta WHERE name = ?"
_IS_OWNER = "(tenant = ? AND audience = ? AND end_user = ? AND project = ?)"
_SERIAL = "facts"  # the name under which the last version's number is kept
_WRITE_TIMEOUT = 10  # seconds


def personal(scope: Scope, single_user: bool) -> Owner | None:
    """Returns the owner of a scope's own facts. With no end user named there is none: one key may serve many people."""
    is_single_user = single_user and scope.tenant == SINGLE_USER
    if scope.user or is_single_user:
        return Owner(scope.tenant, "user", scope.user, scope.project)
    return None


def owners(scope: Scope, single_user: bool) -> tuple[Owner, ...]:
    """Returns the owners whose facts a request may see."""
    found = []
    if own := personal(scope, single_user):
        found.append(own)
    if scope.project:
        found.append(Owner(scope.tenant, "project", project=scope.project))
    found.append(Owner(scope.tenant, "tenant"))
    return tuple(found)


class FactStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    def revision(self, tenant: str) -> str:
        """Returns a token that changes with every edit of the tenant's memory, by any process."""
        with self.database.read() as db:
            return _get_meta(db, _revision_name(tenant))

    def versions(self, whose: Sequence[Owner]) -> list[Fact]:
        with self.database.read() as db:
            return _versions(db, whose)

    def forgotten(self, whose: Sequence[Owner]) -> Forgotten:
        with self.database.read() as db:
            return self._forgotten(db, whose)

    def foresee(self, questions: Questions, whose: Sequence[Owner], known: str | None) -> None:
        """Foresees `revision`, and unless that is the known one, `versions` and `forgotten`."""
        revision = questions.ask(_GET_META, [_revision_name(whose[0].tenant)])
        stored = f"COALESCE((SELECT value FROM {revision}), '')"
        is_new = questions.table(f"SELECT 1 WHERE {stored} IS DISTINCT FROM ?", [known])
        condition, values = _among(whose)
        for sql in (_SELECT_FACTS, _SELECT_FORGOTTEN):
            questions.ask(sql.format(condition), values, when=is_new)

    def all_owners(self) -> list[Owner]:
        """Returns everyone who has facts. It is for the operator alone."""
        sql = "SELECT DISTINCT tenant, audience, end_user, project FROM facts ORDER BY 1, 2, 3, 4"
        with self.database.read() as db:
            rows = db.execute(sql).fetchall()
        return [Owner(*row) for row in rows]

    def of_tenant(self, tenant: str) -> list[Fact]:
        """Returns the versions of all a tenant's owners. It is for the operator alone."""
        with self.database.read() as db:
            return _select(db, "tenant = ?", [tenant])

    def history(self, number: int, column: str = "number") -> list[Fact]:
        """Returns every version of one fact, or with the column `edit`, of one edit. It is for the operator alone."""
        with self.database.read() as db:
            found = _select(db, f"{column} = ?", [number])
        if found:
            return found
        if column == "edit":
            raise Refused(f"there is no edit e{number}")
        raise Refused(f"there is no fact f{number}")

    def around(self, versions: Sequence[Fact]) -> list[Owner]:
        """Returns the owners that an edit of these facts may touch, with those of the facts that they amend."""
        found: set[Owner] = set()
        seen: set[int] = set()
        numbers = {fact.number for fact in versions}
        with self.database.read() as db:
            while numbers:
                number = numbers.pop()
                seen.add(number)
                for version in _select(db, "number = ?", [number]):
                    found |= version.owner.with_wider()
                    if version.amends and version.amends not in seen:
                        numbers.add(version.amends)
        return sorted(found)

    @contextlib.contextmanager
    def editing(self, whose: Sequence[Owner], now: float, dry: bool = False) -> Iterator[Ledger]:
        """Yields the ledger of some owners of one tenant, and stores its changes in one transaction."""
        with self.database.write(_WRITE_TIMEOUT) as db:
            serial = int(_get_meta(db, _SERIAL) or 0)
            versions = _versions(db, whose)
            forgotten = self._forgotten(db, whose)
            ledger = Ledger(versions, serial, now, forgotten)
            yield ledger
            if dry or not ledger.changed:
                return
            rows = [_row(fact) for fact in ledger.changed.values()]
            db.executemany(_INSERT, rows)
            _set_meta(db, _SERIAL, str(ledger.serial))
            _new_revision(db, whose[0].tenant)

    def delete(self, db: Connection, versions: Sequence[Fact], for_good: bool) -> None:
        """Deletes versions. With `for_good`, the same facts are refused if they come again."""
        if for_good:
            self._add_tombstones(db, versions)
        numbers = [(fact.version,) for fact in versions]
        db.executemany("DELETE FROM facts WHERE version = ?", numbers)
        for tenant in {fact.owner.tenant for fact in versions}:
            _new_revision(db, tenant)

    def count_forgotten(self, whose: Filter) -> int:
        condition, values = whose.where()
        with self.database.read() as db:
            (count,) = db.execute(f"SELECT COUNT(*) FROM forgotten WHERE {condition}", values).fetchone()
        return int(count)

    def erase_forgotten(self, whose: Filter) -> None:
        """Deletes the hashes of what those within a filter have forgotten. Those of a wider owner stay."""
        condition, values = whose.where()
        with self.database.write(_WRITE_TIMEOUT) as db:
            for tenant in column(db, f"SELECT DISTINCT tenant FROM forgotten WHERE {condition}", values):
                _new_revision(db, tenant)
            db.execute(f"DELETE FROM forgotten WHERE {condition}", values)

    def erase_revision(self, tenant: str) -> None:
        """Deletes a tenant's revision if its memory is empty, which is what the lack of one stands for."""
        with self.database.write(_WRITE_TIMEOUT) as db:
            db.execute(
                "DELETE FROM meta WHERE name = ? AND NOT EXISTS (SELECT 1 FROM facts WHERE tenant = ?)",
                [_revision_name(tenant), tenant],
            )

    def _add_tombstones(self, db: Connection, versions: Sequence[Fact]) -> None:
        forgotten = Forgotten(self.database.secret)
        rows = set()
        for fact in versions:
            tombstone = conversion.pack_tombstone(forgotten.tombstone(fact))
            rows.add((*fact.owner, tombstone))
        db.executemany("INSERT INTO forgotten VALUES (?, ?, ?, ?, ?)", list(rows))

    def _forgotten(self, db: Connection, whose: Sequence[Owner]) -> Forgotten:
        condition, values = _among(whose)
        rows = db.execute(_SELECT_FORGOTTEN.format(condition), values).fetchall()
        tombstones = [conversion.unpack_tombstone(row[0]) for row in rows]
        return Forgotten(self.database.secret, tombstones)


def _among(whose: Sequence[Owner]) -> tuple[str, list[str]]:
    """Returns the condition for these owners' rows, nested in halves since SQLite limits an expression's depth."""
    if not whose:
        return "1 = 0", []
    if len(whose) == 1:
        return _IS_OWNER, list(whose[0])
    half = len(whose) // 2
    left, left_values = _among(whose[:half])
    right, right_values = _among(whose[half:])
    return f"({left} OR {right})", left_values + right_values


def _versions(db: Connection, whose: Sequence[Owner]) -> list[Fact]:
    condition, values = _among(whose)
    return _select(db, condition, values)


def _select(db: Connection, condition: str, values: Sequence[Any]) -> list[Fact]:
    rows = db.execute(_SELECT_FACTS.format(condition), values).fetchall()
    return [_fact(row) for row in rows]


def _fact(row: Sequence[Any]) -> Fact:
    owner = Owner(*row[:4])
    source = Source(*row[4:8])
    speaker = None if row[8] is None else Owner(owner.tenant, "user", *row[8:10])
    plain = dict(zip(_PLAIN_COLUMNS, row[10:], strict=True))
    return Fact(owner, source=source, speaker=speaker, **plain)


def _row(fact: Fact) -> list[Any]:
    source = [getattr(fact.source, name) for name in _SOURCE_COLUMNS]
    plain = [getattr(fact, name) for name in _PLAIN_COLUMNS]
    speaker = (fact.speaker.user, fact.speaker.project) if fact.speaker else (None, None)
    return [*fact.owner, *source, *speaker, *plain]


def _revision_name(tenant: str) -> str:
    return f"memory:{tenant}"


def _new_revision(db: Connection, tenant: str) -> None:
    _set_meta(db, _revision_name(tenant), secrets.token_hex(8))


def _get_meta(db: Connection, name: str) -> str:
    row = db.execute(_GET_META, [name]).fetchone()
    return row[0] if row else ""


def _set_meta(db: Connection, name: str, value: str) -> None:
    sql = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    db.execute(sql, [name, value])
