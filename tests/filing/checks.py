"""How requests were filed, and what is left in the archive."""

import zstandard

from tests.support.command_line import run_command


def conversations(exchanges):
    return {exchange.conversation for exchange in exchanges}


def archive(proxy, *words):
    result = run_command("archive", *words, "--data-dir", proxy.data_dir)
    assert result.exit_code == 0, result.output
    return result.output


def stored_text(proxy):
    """All messages, preambles, views, hidden rounds and summaries."""
    rows = proxy.archive.sql("SELECT data FROM blobs UNION ALL SELECT data FROM attachments")
    return "\n".join(zstandard.decompress(data).decode(errors="replace") for (data,) in rows)
