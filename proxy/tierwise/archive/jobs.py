"""What processes that share an archive must agree on: who does a background job, and what has been spent."""

from tierwise.archive.database import Database

_DAY = 86_400
_LOCK = b"jobs"


class Jobs:
    def __init__(self, database: Database) -> None:
        self.database = database

    def claim(self, name: str, now: float, seconds: float) -> bool:
        """Whether the job is ours. A claim lapses, since its holder may have been killed."""
        with self.database.write(lock=_LOCK) as db:
            db.execute("DELETE FROM claims WHERE until <= ?", [now])
            taken = db.execute("INSERT INTO claims VALUES (?, ?) ON CONFLICT DO NOTHING", [name, now + seconds])
            return bool(taken.rowcount)

    def release(self, name: str) -> None:
        with self.database.write(lock=_LOCK) as db:
            db.execute("DELETE FROM claims WHERE name = ?", [name])

    def spent(self, tenant: str, now: float) -> dict[str, int]:
        """Tokens by purpose, since midnight UTC."""
        with self.database.read() as db:
            sql = "SELECT purpose, tokens FROM spending WHERE tenant = ? AND day = ?"
            return dict(db.execute(sql, [tenant, int(now // _DAY)]).fetchall())

    def spend(self, tenant: str, purpose: str, tokens: int, now: float) -> None:
        with self.database.write(lock=_LOCK) as db:
            db.execute("DELETE FROM spending WHERE tenant = ? AND day < ?", [tenant, int(now // _DAY)])
            db.execute(
                "INSERT INTO spending VALUES (?, ?, ?, ?)"
                " ON CONFLICT (tenant, day, purpose) DO UPDATE SET tokens = spending.tokens + excluded.tokens",
                [tenant, int(now // _DAY), purpose, tokens],
            )
