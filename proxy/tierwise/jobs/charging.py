"""Books a side call on the request that set it off."""

import contextlib

from tierwise.archive.databases.database import StoreError
from tierwise.archive.store import Entry, Store
from tierwise_core.common.format2 import SideCall


async def charge(store: Store, entry: Entry | None, call: SideCall | None) -> None:
    """Adds the call to the request. If the store fails, the metrics still have the cost."""
    if entry and call:
        with contextlib.suppress(StoreError):
            await store.database.run(store.charge, entry, call)
