"""Writes the table `conversations`. A conversation is one branch of the tree, with a name and a title."""

import secrets
from typing import NamedTuple

from tierwise.archive.databases.database import Connection, insert, presumed
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.tables import conversion
from tierwise.archive.tables.holdout_groups import Group
from tierwise.archive.tables.tree import Branch
from tierwise_core.apis import side_requests
from tierwise_core.common.exact_json import printable
from tierwise_core.common.transcript import Command, Text
from tierwise_core.conversation.history import History
from tierwise_core.tiers.excerpts import start_of

_MODEL_CHARS = 200
_TITLE_CHARS = 80
_PROGRESS = "SELECT tip, requests FROM conversations WHERE id = ?"


class Progress(NamedTuple):
    tip: bytes  # the end of the request that has come furthest
    requests: int


def progress(db: Connection, conversation: str) -> Progress | None:
    """Returns how far a conversation has come, or None if it has been erased."""
    row = presumed(db, _PROGRESS, [conversation])
    return Progress(*row) if row else None


def foresee_progress(questions: Questions, rows: str) -> None:
    questions.ask_each(_PROGRESS, f"SELECT conversation FROM {rows}")


def begin(db: Connection, branch: Branch, forked_from: str | None, group: Group, at: float) -> str:
    """Adds a conversation whose first request is this branch, and returns its id."""
    conversation = secrets.token_hex(6)
    history = branch.history
    insert(
        db,
        "conversations",
        id=conversation,
        scope=branch.key,
        tenant=branch.scope.tenant,
        end_user=branch.scope.user,
        project=branch.scope.project,
        api=history.api.name,
        model=model_of(history),
        title=_title(history),
        forked_from=forked_from,
        tip=branch.nodes[-1],
        head=branch.nodes[-1],
        length=branch.position(len(history)),
        requests=1,
        created=at,
        updated=at,
        dreamed=0,
        restriction=_restriction(history),
        session=group.session,
        holdout_share=group.holdout_share,
        is_held_out=int(group.is_held_out),
    )
    return conversation


def extend(db: Connection, conversation: str, branch: Branch, at: float) -> None:
    """Counts a request that goes on from the last, and moves the tip to its end."""
    tip = branch.nodes[-1]
    length = branch.position(len(branch.nodes))
    db.execute(
        "UPDATE conversations SET requests = requests + 1, updated = ?, model = ?, tip = ?, head = ?, length = ?,"
        " restriction = restriction | ? WHERE id = ?",
        [at, model_of(branch.history), tip, tip, length, _restriction(branch.history), conversation],
    )


def drop_tail(db: Connection, conversation: str, branch: Branch, shared: int) -> None:
    """Notes that other messages now follow the first `shared`. Memory has yet to go through those."""
    kept = branch.position(shared)
    db.execute("UPDATE conversations SET dreamed = ? WHERE id = ? AND dreamed > ?", [kept, conversation, kept])
    if kept < branch.history.opening_end:
        db.execute("UPDATE conversations SET title = ? WHERE id = ?", [_title(branch.history), conversation])


def repeat(db: Connection, conversation: str, branch: Branch, at: float) -> None:
    """Counts a request whose history has been sent before. The tip stays where it is."""
    db.execute(
        "UPDATE conversations SET requests = requests + 1, updated = ?, model = ?, restriction = restriction | ?"
        " WHERE id = ?",
        [at, model_of(branch.history), _restriction(branch.history), conversation],
    )


def move_head(db: Connection, conversation: str, tip: bytes, head: bytes, length: int) -> None:
    """Makes an answer the conversation's latest message, unless a later request has moved the tip."""
    db.execute(
        "UPDATE conversations SET head = ?, length = ? WHERE id = ? AND tip = ?",
        [head, length, conversation, tip],
    )


def set_command(db: Connection, conversation: str, command: Command | None) -> None:
    packed = conversion.pack_command(command) if command else None
    db.execute("UPDATE conversations SET command = ? WHERE id = ?", [packed, conversation])


def model_of(history: History) -> str:
    return _without_nul(history.body.model[:_MODEL_CHARS])


def _restriction(history: History) -> int:
    return int(side_requests.restriction(history.body))


def _title(history: History) -> str:
    """Returns the start of the opening's last text, since clients put their own notes before the user's words."""
    last_text = ""
    for index in range(history.opening_end):
        if history.info[index].role != "user":
            continue
        for part in history.parts(index):
            if isinstance(part, Text):
                last_text = part.text
    return _without_nul(printable(start_of(last_text, _TITLE_CHARS)))


def _without_nul(text: str) -> str:
    """Drops the one character that PostgreSQL can't hold in a text."""
    return text.replace("\0", "")
