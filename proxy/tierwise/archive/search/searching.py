"""Searching the archive: the index rules out most messages, and the rest are read."""

import functools
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tierwise.archive.databases.database import StoreError
from tierwise.archive.search import matching, search_index
from tierwise.archive.search.sieves import Probe

if TYPE_CHECKING:
    from tierwise.archive.browse import Archive, Conversation, Message

_BATCH = 100  # conversations whose sieves are in memory at once
_INDEXING_SECONDS = 2.0  # then a search only reads what the index lacks, which is quicker than adding it


def search(archive: "Archive", ids: Sequence[str], words: Sequence[str]) -> "Iterator[tuple[Conversation, Message]]":
    """Yields the messages of these conversations that hold all the words."""
    probe = Probe(words)
    deadline = time.monotonic() + _INDEXING_SECONDS
    for conversation in _possible(archive, ids, probe):
        try:
            for message in _sifted(archive, conversation, probe, deadline):
                if matching.holds(message.dialect, message.raw, words):
                    yield conversation, message
        except StoreError:
            if archive.get(conversation.id):  # otherwise it was erased while we read
                raise


def _possible(archive: "Archive", ids: Sequence[str], probe: Probe) -> "Iterator[Conversation]":
    for start in range(0, len(ids), _BATCH):
        batch = ids[start : start + _BATCH]
        ruled_out = search_index.ruled_out(archive.database, batch, probe)
        yield from filter(None, (archive.get(each) for each in batch if each not in ruled_out))


def _sifted(archive: "Archive", conversation: "Conversation", probe: Probe, deadline: float) -> "Iterator[Message]":
    sieved = search_index.sieved(archive, conversation, may_make=lambda: time.monotonic() < deadline)
    passes = functools.cache(probe.passes)
    return archive.messages(conversation, [node for node, bits in sieved.items() if passes(bits)])
