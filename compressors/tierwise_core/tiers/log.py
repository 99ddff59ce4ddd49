"""The Important Log: a few lines that survive every rewrite and reset."""

from collections.abc import Iterable, Sequence

from tierwise_core.conversation.view import LogEntry

ENTRY_CHARS = 400
_MOST_CHARS = 4000
_HEADING = "[tierwise: Important Log; written by a model during this conversation, oldest first]"


def extended(log: Sequence[LogEntry], texts: Iterable[str], is_noted: bool) -> tuple[LogEntry, ...]:
    """When it is full, what summaries added goes first, and then the oldest."""
    entries = list(log)
    for text in (" ".join(text.split())[:ENTRY_CHARS] for text in texts):
        if text and not any(
            entry.text.casefold() == text.casefold() and entry.is_noted >= is_noted for entry in entries
        ):
            entries = [
                *(entry for entry in entries if entry.text.casefold() != text.casefold()),
                LogEntry(text, is_noted),
            ]
    while sum(len(entry.text.encode(errors="replace")) + 3 for entry in entries) > _MOST_CHARS:
        entries.remove(next((entry for entry in entries if not entry.is_noted), entries[0]))
    return tuple(entries)


def lines(log: Sequence[LogEntry]) -> list[str]:
    return ["\n".join([_HEADING, *(f"- {entry.text}" for entry in log)])] if log else []
