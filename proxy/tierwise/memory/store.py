"""The ledger's rows. Every read names its owners, so one scope's facts never reach another."""

import contextlib
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from tierwise.archive import conversion
from tierwise.archive.database import Connection, Database
from tierwise.common.scope import SINGLE_USER, Scope
from tierwise_core.memory.facts import Fact, Owner, Refused, Source
from tierwise_core.memory.ledger import Ledger
from tierwise_core.memory.screening import Forgotten

_PLAIN = (
    *("subject", "attribute", "value", "quote", "origin", "true_from", "expires", "true_until"),
    *("state", "number", "version", "edit", "why", "recorded", "retired"),
)
_COLUMNS = ("tenant", "audience", "end_user", "project", "conversation", "position", "node", "document", *_PLAIN)
_OWNER = "(tenant = ? AND audience = ? AND end_user = ? AND project = ?)"
_PATIENCE = 10  # seconds


def personal(scope: Scope, single_user: bool) -> Owner | None:
    """With no end user named, one key may serve many people."""
    is_known = scope.user or (single_user and scope.tenant == SINGLE_USER)
    return Owner(scope.tenant, "user", scope.user, scope.project) if is_known else None


def owners(scope: Scope, single_user: bool) -> tuple[Owner, ...]:
    """Whose facts a request may see."""
    project = Owner(scope.tenant, "project", project=scope.project) if scope.project else None
    return tuple(filter(None, (personal(scope, single_user), project, Owner(scope.tenant, "tenant"))))


class FactStore:
    def __init__(self, database: Database) -> None:
        self.database = database

    def revision(self, tenant: str) -> str:
        """Changes with every edit of the tenant's memory, by any process."""
        with self.database.read() as db:
            row = db.execute("SELECT value FROM meta WHERE name = ?", [f"memory:{tenant}"]).fetchone()
        return row[0] if row else ""

    def versions(self, whose: Sequence[Owner]) -> list[Fact]:
        with self.database.read() as db:
            return _select(db, *_among(whose))

    def forgotten(self, whose: Sequence[Owner]) -> Forgotten:
        with self.database.read() as db:
            return self._forgotten(db, whose)

    def all_owners(self) -> list[Owner]:
        """For the operator."""
        with self.database.read() as db:
            rows = db.execute("SELECT DISTINCT tenant, audience, end_user, project FROM facts ORDER BY 1, 2, 3, 4")
            return [Owner(*row) for row in rows.fetchall()]

    def history(self, number: int, column: str = "number") -> list[Fact]:
        """For the operator: every version of one fact, or with the column `edit`, those of one edit."""
        with self.database.read() as db:
            if not (found := _select(db, f"{column} = ?", [number])):
                raise Refused(f"there is no {'edit e' if column == 'edit' else 'fact f'}{number}")
        return found

    def around(self, versions: Sequence[Fact]) -> list[Owner]:
        """The owners that an edit of these may touch."""
        had = {fact.owner for each in versions for fact in self.history(each.number)}
        wider = {owner.widened("project") for owner in had if owner.project} | {o.widened("tenant") for o in had}
        return sorted(had | wider)

    @contextlib.contextmanager
    def editing(self, whose: Sequence[Owner], now: float, dry: bool = False) -> Iterator[Ledger]:
        """One transaction. The owners are all of one tenant."""
        with self.database.write(_PATIENCE) as db:
            serial = db.execute("SELECT value FROM meta WHERE name = 'facts'").fetchone()
            ledger = Ledger(
                _select(db, *_among(whose)), int(serial[0]) if serial else 0, now, self._forgotten(db, whose)
            )
            yield ledger
            if ledger.changed and not dry:
                db.executemany(
                    f"INSERT INTO facts ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
                    " ON CONFLICT (version) DO UPDATE SET retired = excluded.retired",
                    [_row(fact) for fact in ledger.changed.values()],
                )
                _set(db, "facts", str(ledger.serial))
                _set(db, f"memory:{whose[0].tenant}", secrets.token_hex(8))

    def delete(self, db: Connection, versions: Sequence[Fact], for_good: bool) -> None:
        """With `for_good`, the same facts are refused if they come again."""
        stones = {(fact.owner, Forgotten(self.database.secret).tombstone(fact)) for fact in versions if for_good}
        db.executemany(
            "INSERT INTO forgotten VALUES (?, ?, ?, ?, ?)", [(*o, conversion.pack_tombstone(s)) for o, s in stones]
        )
        db.executemany("DELETE FROM facts WHERE version = ?", [(fact.version,) for fact in versions])
        for tenant in {fact.owner.tenant for fact in versions}:
            _set(db, f"memory:{tenant}", secrets.token_hex(8))

    def _forgotten(self, db: Connection, whose: Sequence[Owner]) -> Forgotten:
        condition, values = _among(whose)
        rows = db.execute(f"SELECT prints FROM forgotten WHERE {condition}", values).fetchall()
        return Forgotten(self.database.secret, (conversion.unpack_tombstone(row[0]) for row in rows))


def _among(whose: Sequence[Owner]) -> tuple[str, list[str]]:
    """Nested in halves, since SQLite limits the depth of an expression."""
    if len(whose) <= 1:
        return (_OWNER, list(whose[0])) if whose else ("1 = 0", [])
    (left, first), (right, rest) = _among(whose[: len(whose) // 2]), _among(whose[len(whose) // 2 :])
    return f"({left} OR {right})", first + rest


def _select(db: Connection, condition: str, values: Sequence[Any]) -> list[Fact]:
    rows = db.execute(f"SELECT {', '.join(_COLUMNS)} FROM facts WHERE {condition} ORDER BY version", values).fetchall()
    return [Fact(Owner(*row[:4]), source=Source(*row[4:8]), **dict(zip(_PLAIN, row[8:], strict=True))) for row in rows]


def _row(fact: Fact) -> list[Any]:
    return [*fact.owner, *msgspec.structs.astuple(fact.source), *(getattr(fact, name) for name in _PLAIN)]


def _set(db: Connection, name: str, value: str) -> None:
    db.execute("INSERT INTO meta VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value", [name, value])
