"""How requests were filed, and what is left in the archive."""

import zstandard


def conversations(exchanges):
    return {exchange.conversation for exchange in exchanges}


def stored_text(proxy):
    """All messages, preambles, views, hidden rounds and summaries."""
    rows = proxy.archive.sql("SELECT data FROM blobs UNION ALL SELECT data FROM attachments")
    return "\n".join(zstandard.decompress(data).decode(errors="replace") for (data,) in rows)
