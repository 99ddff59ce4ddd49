"""Books a side call on the request that set it off."""

import contextlib

from tierwise.archive.databases.database import StoreError
from tierwise.archive.store import Entry, Store
from tierwise_core.common.format2 import SideCall


async def charge(store: Store, entry: Entry | None, call: SideCall | None) -> None:
    """The metrics have the cost already, so a store that fails loses only its own copy."""
    if entry and call:
        with contextlib.suppress(StoreError):
            await store.database.run(store.charge, entry, call)
