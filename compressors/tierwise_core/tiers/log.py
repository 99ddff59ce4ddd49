"""The Important Log: a few lines that survive every rewrite and reset."""

from collections.abc import Iterable, Sequence

from tierwise_core.conversation.view import LogEntry

ENTRY_CHARS = 400
_MOST_BYTES = 4000
_BULLET_BYTES = 3  # the dash, the space and the line break of an entry
_HEADING = "[tierwise: Important Log; written by a model during this conversation, oldest first]"


def extended(log: Sequence[LogEntry], texts: Iterable[str], is_noted: bool) -> tuple[LogEntry, ...]:
    """Adds entries to a log. When it is full, what summaries added goes first, and then the oldest."""
    entries = list(log)
    for text in texts:
        line = " ".join(text.split())[:ENTRY_CHARS]
        if line:
            entries = _with_entry(entries, LogEntry(line, is_noted))
    while _size(entries) > _MOST_BYTES:
        entries.remove(_least_valued(entries))
    return tuple(entries)


def lines(log: Sequence[LogEntry]) -> list[str]:
    """Writes the log as one block of text for a message of ours. An empty log gives no block."""
    if not log:
        return []
    bullets = [f"- {entry.text}" for entry in log]
    return ["\n".join([_HEADING, *bullets])]


def _with_entry(entries: list[LogEntry], new: LogEntry) -> list[LogEntry]:
    """Adds an entry that is not there yet. The model's own note also replaces the same words from a summary."""
    words = new.text.casefold()
    others = []
    for old in entries:
        if old.text.casefold() != words:
            others.append(old)
        elif old.is_noted or not new.is_noted:
            return entries
    return [*others, new]


def _size(entries: Sequence[LogEntry]) -> int:
    size = 0
    for entry in entries:
        encoded = entry.text.encode(errors="replace")
        size += len(encoded) + _BULLET_BYTES
    return size


def _least_valued(entries: Sequence[LogEntry]) -> LogEntry:
    for entry in entries:
        if not entry.is_noted:
            return entry
    return entries[0]
