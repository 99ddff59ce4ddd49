"""Books the cost of a side call on the request that set it off."""

import contextlib

from tierwise.archive.database import StoreError
from tierwise.archive.store import Entry, Store


async def charge(store: Store, entry: Entry | None, cost: float) -> None:
    """The metrics have the cost already, so a store that fails loses only its own copy."""
    if entry and cost:
        with contextlib.suppress(StoreError):
            await store.database.run(store.charge, entry, cost)
