"""Deleting facts for good: from the ledger, and from every brief, summary and original that repeats them."""

from collections.abc import Collection, Sequence

import msgspec

from tierwise.archive import attachments, blobs, mirror
from tierwise.archive.browse import Archive, Conversation, Filter
from tierwise.archive.database import Database
from tierwise.memory.store import FactStore
from tierwise_core.memory.facts import Fact, Owner, folded
from tierwise_core.memory.scrubbing import GONE, Scrubber
from tierwise_core.recall.rounds import Rounds
from tierwise_core.view import Summary

_PATIENCE = 30  # seconds


def forget(database: Database, numbers: Sequence[int]) -> list[Fact]:
    """Takes the owner's other records of the same value too. Returns the versions that went."""
    store = FactStore(database)
    named = [fact for number in numbers for fact in store.history(number)]
    same = {(fact.owner, fact.key, folded(fact.value)) for fact in named}
    theirs = store.versions(sorted({fact.owner for fact in named}))
    doomed = {fact.number for fact in theirs if (fact.owner, fact.key, folded(fact.value)) in same}
    versions = [fact for number in sorted(doomed) for fact in store.history(number)]
    _remove(database, versions, for_good=True)
    return versions


def forget_erased(database: Database, conversations: Collection[str], whose: Filter | None) -> int:
    """The facts that quote these conversations, and with a filter all personal facts within it. Returns how many."""
    store = FactStore(database)
    versions = [
        fact
        for owner in store.all_owners()
        for fact in store.versions([owner])
        if fact.source.conversation in conversations or (whose is not None and _is_within(owner, whose))
    ]
    if versions:
        _remove(database, versions, for_good=False)
    return len({fact.number for fact in versions})


def _is_within(owner: Owner, whose: Filter) -> bool:
    return all(
        wanted in (None, name) for wanted, name in zip(whose, (owner.tenant, owner.user, owner.project), strict=True)
    )


def _remove(database: Database, versions: Sequence[Fact], for_good: bool) -> None:
    """The rows go last, so that an interrupted run can be repeated."""
    archive, changed = Archive(database), set[str]()
    for owner in {fact.owner for fact in versions}:
        facts = [fact for fact in versions if fact.owner == owner]
        user = owner.user if owner.audience == "user" else None
        readers = Filter(owner.tenant, user, None if owner.audience == "tenant" else owner.project)
        changed.update(each.id for each in archive.conversations(readers) if _scrub(archive, each, facts, for_good))
    with database.write(_PATIENCE) as db:
        FactStore(database).delete(db, versions, for_good)
    database.scrub()
    mirror.remove_changed(database, changed)


def _scrub(archive: Archive, conversation: Conversation, facts: Sequence[Fact], originals: bool) -> bool:
    """Returns whether an original changed."""
    nodes = archive.nodes(conversation)
    keys = {node.key for node in nodes}
    scrubber = Scrubber(facts, conversation.dialect, holds_source=any(fact.source.node in keys for fact in facts))
    messages = archive.messages(conversation, nodes if originals else [])
    edited = [(m.node.blob, raw) for m in messages if (raw := scrubber.original(m.raw)) is not m.raw]
    with archive.database.write(_PATIENCE) as db:
        db.executemany("UPDATE blobs SET data = ? WHERE hash = ?", [(blobs.packed(raw), key) for key, raw in edited])
        if originals and any(_is_start(conversation.title, fact.quote) for fact in facts):
            db.execute("UPDATE conversations SET title = ? WHERE id = ?", [GONE, conversation.id])
        blobs.replace_views(db, conversation.id, scrubber.view)
        for attached in attachments.of(db, conversation.id):
            if attached.kind == "summary":
                goes = scrubber.drops(msgspec.msgpack.decode(attached.data, type=Summary))
            else:
                goes = scrubber.is_in(msgspec.msgpack.decode(attached.data, type=Rounds))
            if goes:
                attachments.delete(db, attached)
    return bool(edited) or (originals and any(fact.source.node in keys for fact in facts))


def _is_start(title: str, quote: str) -> bool:
    """Whether a title, which is cut short, holds the quote or the start of it."""
    title = title.removesuffix("…")
    return quote in title or any(title.endswith(quote[:size]) for size in range(10, len(quote)))
