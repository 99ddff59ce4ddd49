"""Goes through conversations or documents with a model, for `dream` and `ingest`."""

import time
from collections.abc import Iterable, Sequence
from typing import Protocol

from tierwise.commands.memory.dreaming import on_command
from tierwise.common.errors import SideError
from tierwise.common.scope import Scope
from tierwise.memory.admin import MemoryAdmin
from tierwise.memory.dreamer import PASS_SECONDS, CapReached, Unusable, job_name
from tierwise.memory.store import owners, personal
from tierwise_core.memory import dreaming
from tierwise_core.memory.dreaming import Edit
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Owner

_BATCH_CHARS = 4000  # documents are denser than talk, and an answer holds only so many facts


class Progress(Protocol):
    """Is told what becomes of each conversation or document, as it happens."""

    def add(self, source: str, edits: Iterable[Edit]) -> None: ...

    def skip(self, source: str, why: str) -> None: ...

    def fail(self, source: str, problem: object) -> None: ...


async def dream(admin: MemoryAdmin, model: str | None, api: str | None, is_dry: bool, progress: Progress) -> int:
    """Compiles what memory has not seen, with each conversation's own model by default. Returns how many it read."""
    # A scope leaves this set when its model fails, since later conversations wait for earlier ones.
    scopes = {scope for scope in admin.known() if personal(scope, admin.settings.single_user)}
    read = 0
    async with on_command(admin.settings, admin.database) as parts:
        for each in parts.dreamer.unseen():
            scope = Scope(each.tenant, each.user, each.project)
            if scope not in scopes:
                continue
            usual_api = None if model else each.api
            way = parts.side_model(each.tenant, model or each.model, api or usual_api)
            fitted = parts.dreamer.borrowed(each, way)
            if fitted is None:
                progress.skip(each.id, "this call can't keep its app's rules for data")
                continue
            job = job_name(scope)
            if not parts.jobs.claim(job, time.time(), PASS_SECONDS):
                progress.skip(each.id, "another process is dreaming for this user")
                continue
            try:
                async for edit in parts.dreamer.dream(each, fitted, is_dry):
                    progress.add(each.id, [edit])
                read += 1
            except SideError as error:
                progress.fail(each.id, error)
                scopes -= _held_up(error, scope, scopes)
            finally:
                parts.jobs.release(job)
    return read


async def ingest(
    admin: MemoryAdmin,
    owner: Owner,
    records: Sequence[Sequence[Said]],
    model: str,
    api: str | None,
    is_dry: bool,
    progress: Progress,
) -> int:
    """Compiles the records of documents into an owner's facts, and returns how many it read."""
    scope = Scope(owner.tenant, owner.user, owner.project)
    visible = owners(scope, admin.settings.single_user and owner.audience == "user")
    read = 0
    async with on_command(admin.settings, admin.database) as parts:
        way = parts.side_model(owner.tenant, model, api)
        chars = min(_BATCH_CHARS, way.profile.window or _BATCH_CHARS)
        for record in records:
            name = record[0].source.document
            try:
                for batch in dreaming.batches(record, chars):
                    progress.add(name, await parts.dreamer.compile(owner, visible, batch, "", way, is_dry))
                read += 1
            except Unusable as error:
                progress.fail(name, error)
            except SideError as error:
                progress.fail(name, f"{error}; this file and newer ones are still to be read")
                break
    return read


def _held_up(error: SideError, scope: Scope, scopes: set[Scope]) -> set[Scope]:
    """Returns the scopes that can't go on after an error in one of them."""
    if isinstance(error, Unusable):
        return set()
    if isinstance(error, CapReached):
        return {other for other in scopes if other.tenant == scope.tenant}
    return {scope}
