"""What processes that share an archive must agree on: who does a background job, and what has been spent."""

from tierwise.archive.databases.database import Database

_SECONDS_A_DAY = 86_400
_LOCK = b"jobs"


class Jobs:
    def __init__(self, database: Database) -> None:
        self.database = database

    def claim(self, name: str, now: float, seconds: float) -> bool:
        """Tries to make a job ours. The claim lapses after `seconds`, since its holder may have been killed."""
        until = now + seconds
        with self.database.write(lock=_LOCK) as db:
            db.execute("DELETE FROM claims WHERE until <= ?", [now])
            inserted = db.execute("INSERT INTO claims VALUES (?, ?) ON CONFLICT DO NOTHING", [name, until])
            return bool(inserted.rowcount)

    def release(self, name: str) -> None:
        with self.database.write(lock=_LOCK) as db:
            db.execute("DELETE FROM claims WHERE name = ?", [name])

    def spent(self, tenant: str, now: float) -> dict[str, int]:
        """Returns the tokens that a tenant's side calls have used since midnight UTC, by purpose."""
        with self.database.read() as db:
            rows = db.execute(
                "SELECT purpose, tokens FROM spending WHERE tenant = ? AND day = ?",
                [tenant, _day(now)],
            ).fetchall()
        return dict(rows)

    def spend(self, tenant: str, purpose: str, tokens: int, now: float) -> None:
        """Adds to what the tenant has spent today, and forgets its earlier days."""
        today = _day(now)
        with self.database.write(lock=_LOCK) as db:
            db.execute("DELETE FROM spending WHERE tenant = ? AND day < ?", [tenant, today])
            db.execute(
                "INSERT INTO spending VALUES (?, ?, ?, ?)"
                " ON CONFLICT (tenant, day, purpose) DO UPDATE SET tokens = spending.tokens + excluded.tokens",
                [tenant, today, purpose, tokens],
            )

    def forget_spending(self, before: float) -> None:
        """Deletes the days before that time's, which would keep the name of a tenant that never comes back."""
        with self.database.write(lock=_LOCK) as db:
            db.execute("DELETE FROM spending WHERE day < ?", [_day(max(0, before))])

    def erase_spending(self, tenant: str) -> None:
        with self.database.write(lock=_LOCK) as db:
            db.execute("DELETE FROM spending WHERE tenant = ?", [tenant])


def _day(at: float) -> int:
    return int(at // _SECONDS_A_DAY)
