"""Finds the stored name that an operator means by the one that was typed."""

from tierwise.archive.browse import NAME_COLUMNS, Filter
from tierwise.archive.databases.database import Database, column, slots
from tierwise.common import names
from tierwise_core.common import format2


def meant(database: Database, typed: Filter) -> Filter:
    """Returns the filter with its names as the archive has them."""
    pairs = zip(NAME_COLUMNS, typed, strict=True)
    return Filter(*(name and _meant(database, name_column, name) for name_column, name in pairs))


def _meant(database: Database, name_column: str, typed: str) -> str:
    """Returns one name as it is stored. A script may still give it as format 1 garbled it, which counts too."""
    mended = format2.mended_name(typed)
    candidates = list(dict.fromkeys(names.spellings(typed) + names.spellings(mended)))
    if len(candidates) == 1:
        return candidates[0]

    selects = [
        f"SELECT {name_column} FROM {table} WHERE {name_column} IN ({slots(candidates)})"
        for table in ("conversations", "facts", "forgotten")
    ]
    with database.read() as db:
        stored = column(db, " UNION ".join(selects), candidates * len(selects))
    return min(stored, key=candidates.index, default=names.spellings(mended)[0])
