"""Deleting facts for good: from the ledger, and from every brief, summary and original that repeats them."""

from collections.abc import Collection, Iterable, Sequence

from tierwise.archive.browse import Archive, Conversation, Filter, Node
from tierwise.archive.databases.database import LONG_TIMEOUT, Connection, Database
from tierwise.archive.search import search_index
from tierwise.archive.tables import attachments, blobs, conversion, request_events, views
from tierwise.archive.text import mirror_files
from tierwise.memory.store import FactStore
from tierwise_core.memory.facts import Fact, Owner, folded
from tierwise_core.memory.scrubbing import GONE, Redactor, Scrubber
from tierwise_core.memory.speakers import speakers

_TELLING_CHARS = 10  # of a quote's start, at the end of a title


def forget(database: Database, numbers: Sequence[int]) -> list[Fact]:
    """Deletes facts for good, with their owners' other records of the same values. Returns the versions that went."""
    store = FactStore(database)
    named = _histories(store, numbers)
    theirs = store.versions(sorted({fact.owner for fact in named}))
    doomed = {fact.number for fact in saying_the_same(theirs, named)}
    versions = _histories(store, sorted(doomed))
    _remove(database, versions, for_good=True)
    return versions


def forget_erased(database: Database, conversations: Collection[str], whose: Filter | None) -> int:
    """Deletes the facts that go with these conversations, and with the people within a filter. Returns how many."""
    versions = erased_with(database, conversations, whose)
    if versions:
        _remove(database, versions, for_good=False)
    return len({fact.number for fact in versions})


def erased_with(database: Database, conversations: Collection[str], whose: Filter | None) -> list[Fact]:
    """Returns every version of the facts that quote these conversations, or that those within a filter said or had."""
    store = FactStore(database)
    found = []
    for tenant in {owner.tenant for owner in store.all_owners()}:
        versions = store.of_tenant(tenant)
        said_by = speakers(versions)
        doomed = set()
        for fact in versions:
            holders = fact.owner, said_by.get(fact.number, fact.owner)
            is_theirs = whose is not None and any(_is_within(holder, whose) for holder in holders)
            if is_theirs or fact.source.conversation in conversations or _copied(fact) in doomed:
                doomed.add(fact.number)
        found += [fact for fact in versions if fact.number in doomed]
    return found


def saying_the_same(candidates: Iterable[Fact], facts: Iterable[Fact]) -> list[Fact]:
    """Returns the candidates that have the owner, subject, attribute and value of one of the facts."""
    statements = set(map(_statement, facts))
    return [fact for fact in candidates if _statement(fact) in statements]


def _statement(fact: Fact) -> object:
    return fact.owner, fact.key, folded(fact.value)


def _copied(fact: Fact) -> int | None:
    """Returns the number of the fact whose words this one has taken over, as the operator's correction does."""
    if fact.origin == "operator":
        return fact.amends
    return fact.ends


def _histories(store: FactStore, numbers: Iterable[int]) -> list[Fact]:
    versions = []
    for number in numbers:
        versions += store.history(number)
    return versions


def _is_within(owner: Owner, whose: Filter) -> bool:
    return whose.admits(tenant=owner.tenant, user=owner.user, project=owner.project)


def _remove(database: Database, versions: Sequence[Fact], for_good: bool) -> None:
    """Scrubs the conversations, and deletes the rows last, so that an interrupted run can be repeated."""
    archive = Archive(database)
    store = FactStore(database)
    changed_conversations = set()
    changed_blobs: set[bytes] = set()
    readers = set()
    for owner in {fact.owner for fact in versions}:
        facts = [fact for fact in versions if fact.owner == owner]
        for conversation in archive.conversations(_readers(owner)):
            readers.add(conversation.id)
            if _scrub(archive, conversation, facts, for_good, changed_blobs):
                changed_conversations.add(conversation.id)
    if for_good:
        search_index.scrub(database, readers)
    new_quotes = _new_quotes(store, versions) if for_good else []
    with database.write(LONG_TIMEOUT) as db:
        db.executemany("UPDATE facts SET quote = ? WHERE version = ?", new_quotes)
        store.delete(db, versions, for_good)
    database.scrub()
    mirror_files.remove(database, changed_conversations)


def _readers(owner: Owner) -> Filter:
    """Returns the filter for the conversations that may have been shown an owner's facts."""
    if owner.audience == "tenant":
        return Filter(owner.tenant, None, None)
    if owner.audience == "project":
        return Filter(owner.tenant, None, owner.project)
    return Filter(owner.tenant, owner.user, owner.project)


def _new_quotes(store: FactStore, forgotten: Sequence[Fact]) -> list[tuple[str, int]]:
    """Returns the scrubbed quotes of other facts, with their versions, since one sentence may state several facts."""
    redactor = Redactor(forgotten)
    found = []
    for other in store.versions(store.around(forgotten)):
        quote = redactor.untold(other.quote, [other.source.node])
        if quote != other.quote:
            found.append((quote, other.version))
    return found


def _scrub(
    archive: Archive,
    conversation: Conversation,
    facts: Sequence[Fact],
    with_originals: bool,
    changed_blobs: set[bytes],
) -> bool:
    """Removes facts from one conversation, and returns whether any of its originals has changed.

    Conversations share messages, so `changed_blobs` gathers the hashes of those that were scrubbed so far.
    """
    nodes = archive.nodes(conversation)
    keys = {node.key for node in nodes}
    scrubber = Scrubber(facts, conversation.dialect, keys)
    originals = {}
    is_in_title = False
    if with_originals:
        originals = _scrubbed_originals(archive, conversation, nodes, scrubber)
        is_in_title = _is_in_title(conversation.title, facts, keys)
    changed_blobs.update(originals)
    scope = archive.scope_key(conversation)
    with archive.database.write(LONG_TIMEOUT, lock=scope) as db:
        rows = [(blobs.packed(raw), key) for key, raw in originals.items()]
        db.executemany("UPDATE blobs SET data = ? WHERE hash = ?", rows)
        if is_in_title:
            db.execute("UPDATE conversations SET title = ? WHERE id = ?", [GONE, conversation.id])
        views.replace(db, scope, conversation.id, scrubber.view)
        _drop_attachments(db, conversation, scrubber)
        request_events.scrub(db, conversation.id, scrubber.excerpt)
    if is_in_title or (with_originals and scrubber.holds_source):
        return True
    return any(node.blob in changed_blobs for node in nodes)


def _scrubbed_originals(
    archive: Archive, conversation: Conversation, nodes: Sequence[Node], scrubber: Scrubber
) -> dict[bytes, bytes]:
    """Returns the new bytes of each message that has to change, by the hash of its blob."""
    found = {}
    for message in archive.messages(conversation, nodes):
        node = message.node
        raw = scrubber.original(message.raw, (node.key, node.parent))
        if raw is not message.raw:
            found[node.blob] = raw
    return found


def _drop_attachments(db: Connection, conversation: Conversation, scrubber: Scrubber) -> None:
    """Deletes the summaries and hidden rounds that tell of the facts."""
    for attached in attachments.of(db, conversation.id):
        if attached.kind == "summary":
            goes = scrubber.drops(conversion.unpack_summary(attached.data))
        else:
            goes = scrubber.is_in(conversion.unpack_rounds(attached.data))
        if goes:
            attachments.delete(db, attached)


def _is_in_title(title: str, facts: Sequence[Fact], nodes: Collection[bytes]) -> bool:
    if Redactor(facts).untold(title, nodes) != title:
        return True
    return any(_has_start_of(title, fact.quote) for fact in facts)


def _has_start_of(title: str, quote: str) -> bool:
    """Tells whether a title, which is cut short, holds the quote or ends with the start of it."""
    title = title.removesuffix("…")
    if quote in title:
        return True
    sizes = range(_TELLING_CHARS, len(quote))
    return any(title.endswith(quote[:size]) for size in sizes)
