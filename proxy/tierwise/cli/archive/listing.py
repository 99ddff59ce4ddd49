"""Conversations as a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tierwise.archive.databases.database import Database
from tierwise.cli.printing import aligned

if TYPE_CHECKING:
    from tierwise.archive.browse import Conversation
    from tierwise.archive.reports.totals import Totals

_HEADINGS = ["ID", "UPDATED", "TENANT", "USER", "PROJECT", "MODEL", "MESSAGES", "REQUESTS", "SAVED", "TITLE"]


def table(database: Database, conversations: "Sequence[Conversation]") -> str:
    from tierwise.archive.reports.totals import Totals, of_keys

    totals = of_keys(database, "conversation", [each.id for each in conversations])
    rows = [_HEADINGS, *(_row(each, totals.get(each.id, Totals())) for each in conversations)]
    return "\n".join(aligned(rows))


def _row(conversation: "Conversation", totals: "Totals") -> list[str]:
    from tierwise.archive.reports import figures
    from tierwise.archive.text import plain

    return [
        conversation.id,
        plain.moment(conversation.updated),
        plain.one_line(conversation.tenant) or "-",
        plain.one_line(conversation.user) or "-",
        plain.one_line(conversation.project) or "-",
        plain.one_line(conversation.model) or "-",
        str(conversation.length),
        str(conversation.requests),
        figures.saving(totals),
        plain.one_line(conversation.title),
    ]
