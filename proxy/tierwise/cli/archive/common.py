"""What the archive's commands share."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tierwise import settings as configuration
from tierwise.cli import options
from tierwise.cli.printing import aligned

if TYPE_CHECKING:
    from tierwise.archive.browse import Conversation


def opened(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags that name an archive, and passes its database in their place."""

    @options.data_dir
    @options.store
    @options.config
    @functools.wraps(command)
    def run(data_dir: Path | None, store: str | None, config: Path | None, **flags: Any) -> None:
        from tierwise.archive.opening import open_database

        with options.plain_errors():
            settings = configuration.load(config, data_dir=data_dir, store=store)
            with contextlib.closing(open_database(settings, create=False)) as database:
                command(database, **flags)

    return run


def table(conversations: "Sequence[Conversation]") -> str:
    from tierwise.archive import plain

    rows = [["ID", "UPDATED", "TENANT", "USER", "PROJECT", "MODEL", "MESSAGES", "REQUESTS", "SAVED", "TITLE"]]
    for each in conversations:
        names = [plain.one_line(name) or "-" for name in (each.tenant, each.user, each.project, each.model)]
        saved = f"${each.saved:z.2f} ({each.saved / each.direct_cost:z.0%})" if each.direct_cost else "-"
        counts = [str(each.length), str(each.requests), saved]
        rows.append([each.id, plain.moment(each.updated), *names, *counts, plain.one_line(each.title)])
    return "\n".join(aligned(rows))
