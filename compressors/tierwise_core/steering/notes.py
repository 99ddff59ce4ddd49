"""Notes of ours, added at the end of a message that the provider has yet to see. They stay until the next rewrite."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tierwise_core.common.exact_json import printable
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, View

MOST_LINES, MOST_BYTES = 200, 25_000


class Note(NamedTuple):
    tag: str  # by which a later request knows that the view has it
    text: str


# Given the tags in a view, and whether they are for its opening request: the notes that it lacks.
Notes = Callable[[Sequence[str], bool], Sequence[Note]]


def capped(text: str) -> str:
    """At most 200 lines and 25 KB, and a notice of any cut."""
    kept = "\n".join(text.split("\n", MOST_LINES)[:MOST_LINES]).encode()[:MOST_BYTES].decode(errors="ignore")
    return text if kept == text else f"{kept}\n[tierwise: the rest is cut, at {MOST_LINES} lines or 25 KB]"


def with_notes(history: History, view: View, notes: Sequence[Note], within: range) -> View:
    """Adds them to the last message `within` that can take them, if there is one."""
    api, text = history.api, printable("\n\n".join(note.text for note in notes))
    for index in reversed(within) if notes else ():
        if index in history.hidden:
            continue
        info = history.info[index]
        if info.role == "assistant" or (info.role == "tool" and _waits_on_server(history, index)):
            break
        old = view.bucket_at(index) or Bucket(index, index + 1, "noted", 0, info.tokens, (), (info.role,))
        items = api.items(old.messages[-1]) if old.messages else history.items(index)
        if info.role != "system" and old.roles and old.end == index + 1 and api.append(items, text):
            messages, tags = (*old.messages[:-1], api.pack(items)), (*old.tags, *(note.tag for note in notes))
            tokens = old.tokens + history.count(text) + 1
            return view.with_buckets(
                [Bucket(old.start, old.end, old.kind, old.tier, tokens, messages, old.roles, tags)]
            )
    return view


def _waits_on_server(history: History, index: int) -> bool:
    """Anthropic then takes nothing but results."""
    step = next(step for step in reversed(history.steps) if step.start <= index)
    return history.api.results_share_a_message and any(info.opens for info in history.info[step.start : index])
