import json

import zstandard

from tests.support import text_of

_CHAIN = """
    WITH RECURSIVE chain AS (
        SELECT nodes.* FROM nodes JOIN conversations ON nodes.id = head WHERE conversations.id = ?
        UNION ALL SELECT nodes.* FROM nodes JOIN chain ON nodes.id = chain.parent
    )
    SELECT data FROM chain JOIN blobs ON hash = message ORDER BY position
"""


def assert_archived(proxy, agent):
    """The whole history, with the last answer, is in a sound archive; and the provider took every request."""
    rows = proxy.archive.sql(_CHAIN, agent.exchanges[-1].conversation)
    stored = [item for (data,) in rows for item in json.loads(b"[%b]" % zstandard.decompress(data))]
    for kept, said in zip(stored, agent.history, strict=True):
        assert _words(kept) == _words(said), (kept, said)
    assert not [request.refusal for request in proxy.provider.requests if request.refusal]
    if not proxy.settings.get("store"):
        assert proxy.archive.sql("PRAGMA integrity_check") == [("ok",)]


def _words(message):
    """A client that puts a stream together has its own order of fields."""
    return sorted(text_of(message).split())
