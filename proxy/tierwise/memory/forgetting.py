"""Deleting facts for good: from the ledger, and from every brief, summary and original that repeats them."""

from collections.abc import Collection, Sequence

from tierwise.archive import attachments, blobs, conversion, mirror, views
from tierwise.archive.browse import Archive, Conversation, Filter
from tierwise.archive.database import LONG_TIMEOUT, Database
from tierwise.common.scope import Scope
from tierwise.memory.store import FactStore
from tierwise_core.memory.facts import Fact, Owner, folded
from tierwise_core.memory.scrubbing import GONE, Scrubber, untold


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
    archive, store = Archive(database), FactStore(database)
    changed, edited = set[str](), set[bytes]()
    for owner in {fact.owner for fact in versions}:
        facts = [fact for fact in versions if fact.owner == owner]
        user = owner.user if owner.audience == "user" else None
        readers = Filter(owner.tenant, user, None if owner.audience == "tenant" else owner.project)
        changed.update(
            each.id for each in archive.conversations(readers) if _scrub(archive, each, facts, for_good, edited)
        )
    # One sentence may be the quote of several facts.
    requoted = [
        (quote, other.version)
        for other in store.versions(store.around(versions) if for_good else [])
        if (quote := untold(other.quote, versions, [other.source.node])) != other.quote
    ]
    with database.write(LONG_TIMEOUT) as db:
        db.executemany("UPDATE facts SET quote = ? WHERE version = ?", requoted)
        store.delete(db, versions, for_good)
    database.scrub()
    mirror.remove_changed(database, changed)


def _scrub(
    archive: Archive, conversation: Conversation, facts: Sequence[Fact], originals: bool, edited: set[bytes]
) -> bool:
    """Returns whether an original has changed. Conversations share messages, so `edited` gathers their hashes."""
    nodes = archive.nodes(conversation)
    keys = {node.key for node in nodes}
    holds_source = any(fact.source.node in keys for fact in facts)
    scrubber = Scrubber(facts, conversation.dialect, holds_source)
    new = {
        message.node.blob: raw
        for message in archive.messages(conversation, nodes if originals else [])
        if (raw := scrubber.original(message.raw, (message.node.key, message.node.parent))) is not message.raw
    }
    edited.update(new)
    title = conversation.title
    is_in_title = originals and (
        untold(title, facts, keys) != title or any(_is_start(title, fact.quote) for fact in facts)
    )
    scope = Scope(conversation.tenant, conversation.user, conversation.project).key
    with archive.database.write(LONG_TIMEOUT, lock=scope) as db:
        db.executemany(
            "UPDATE blobs SET data = ? WHERE hash = ?", [(blobs.packed(raw), key) for key, raw in new.items()]
        )
        if is_in_title:
            db.execute("UPDATE conversations SET title = ? WHERE id = ?", [GONE, conversation.id])
        views.replace(db, scope, conversation.id, scrubber.view)
        for attached in attachments.of(db, conversation.id):
            if attached.kind == "summary":
                goes = scrubber.drops(conversion.unpack_summary(attached.data))
            else:
                goes = scrubber.is_in(conversion.unpack_rounds(attached.data))
            if goes:
                attachments.delete(db, attached)
    return is_in_title or (originals and holds_source) or any(node.blob in edited for node in nodes)


def _is_start(title: str, quote: str) -> bool:
    """Whether a title, which is cut short, holds the quote or the start of it."""
    title = title.removesuffix("…")
    return quote in title or any(title.endswith(quote[:size]) for size in range(10, len(quote)))
