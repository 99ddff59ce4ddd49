"""Notes of ours, added at the end of a message that the provider has yet to see. They stay until the next rewrite."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import structs

from tierwise_core.common.exact_json import printable
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Bucket, View

MOST_LINES = 200
MOST_BYTES = 25_000


class Note(NamedTuple):
    tag: str  # by which a later request knows that the view has it
    text: str


def capped(text: str) -> str:
    """Cuts a note's text to 200 lines and 25 KB, and says so if anything was cut."""
    lines = text.split("\n", MOST_LINES)[:MOST_LINES]
    encoded = "\n".join(lines).encode()
    kept = encoded[:MOST_BYTES].decode(errors="ignore")
    if kept == text:
        return text
    return f"{kept}\n[tierwise: the rest is cut, at {MOST_LINES} lines or 25 KB]"


def with_notes(history: History, view: View, notes: Sequence[Note], within: range) -> View:
    """Adds notes to the last message `within` that can take them. If there is none, the view stays as it is."""
    if not notes:
        return view
    for index in reversed(within):
        if index in history.hidden:
            continue
        role = history.info[index].role
        if role == "assistant":
            break
        if role == "tool" and _waits_on_server(history, index):
            break
        if role == "system":
            continue
        bucket = _noted_bucket(history, view, index, notes)
        if bucket:
            return view.with_buckets([bucket])
    return view


def _noted_bucket(history: History, view: View, index: int, notes: Sequence[Note]) -> Bucket | None:
    """Makes the bucket that ends in the message at `index` and the notes, or None if that message can't take them."""
    bucket = view.bucket_at(index)
    if bucket is None:
        info = history.info[index]
        bucket = Bucket(index, index + 1, "noted", tier=0, tokens=info.tokens, messages=(), roles=(info.role,))
        items = history.items(index)
    elif bucket.messages and bucket.end == index + 1:
        items = history.api.items(bucket.messages[-1])
    else:
        return None

    text = printable("\n\n".join(note.text for note in notes))
    if not history.api.append(items, text):
        return None
    noted = history.api.pack(items)
    tags = tuple(note.tag for note in notes)
    return structs.replace(
        bucket,
        tokens=bucket.tokens + history.count(text) + 1,
        messages=(*bucket.messages[:-1], noted),
        tags=bucket.tags + tags,
    )


def _waits_on_server(history: History, index: int) -> bool:
    """Says whether a tool that the provider runs is still open in this step. Anthropic then takes only results."""
    if not history.api.results_share_a_message:
        return False
    earlier_steps = (step for step in reversed(history.steps) if step.start <= index)
    step = next(earlier_steps)
    return any(info.opens for info in history.info[step.start : index])
