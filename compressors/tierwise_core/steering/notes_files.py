"""What a conversation is told of the AGENTS.md files that the settings name."""

from collections.abc import Sequence
from typing import NamedTuple

from tierwise_core.common.format1 import notes_tag
from tierwise_core.steering.notes import Note


class NotesFile(NamedTuple):
    name: str  # global or project
    text: str
    is_sent_by_client: bool


def lacking(files: Sequence[NotesFile], tags: Sequence[str]) -> list[Note]:
    """Returns a note for each file that a view with these tags has not seen as it is now."""
    notes = []
    for file in files:
        seen = _last_tag(file.name, tags)
        tag = notes_tag(file.name, file.text)
        is_new = bool(file.text) and not file.is_sent_by_client
        if seen != tag and (seen or is_new):
            notes.append(Note(tag, _news(file, seen)))
    return notes


def _last_tag(name: str, tags: Sequence[str]) -> str | None:
    own = [tag for tag in tags if tag.startswith(f"notes:{name}:")]
    return own[-1] if own else None


def _news(file: NotesFile, seen: str | None) -> str:
    """Words the file, or only its new end if the conversation has the rest."""
    name, text, _ = file
    if not text:
        return f"[tierwise: the {name} AGENTS.md above has been emptied, and no longer applies]"
    known = int(seen.split(":")[2]) if seen else 0
    has_only_grown = known and notes_tag(name, text[:known]) == seen and text[known] == "\n"
    if has_only_grown:
        return f"[tierwise: added to the {name} AGENTS.md]{text[known:]}"
    change = ", which replaces the earlier version" if known else ""
    return f"[tierwise: standing notes from the {name} AGENTS.md{change}]\n{text}\n[tierwise: end of the notes]"
