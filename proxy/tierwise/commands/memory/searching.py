"""Searches one user's memory as their model would."""

import contextlib

from tierwise.common.catalog import token_counter
from tierwise.common.metrics import Metrics
from tierwise.memory.admin import MemoryAdmin
from tierwise.memory.service import Memory
from tierwise_core.conversation.reader import Reader
from tierwise_core.memory.facts import Fact


def search(admin: MemoryAdmin, query: str, as_of: float | None) -> tuple[list[str], list[Fact]]:
    """Returns the lines that memory_search would give, and all the facts that they may name."""
    admin.known()  # refuses a name that the archive doesn't have
    scope = admin.scope()
    memory = Memory(admin.settings, admin.database, Reader(token_counter()), Metrics(), lambda: admin.now)
    with contextlib.closing(memory):
        lines = memory.search(scope, query, as_of)
        return lines, memory.snapshot(scope).facts
