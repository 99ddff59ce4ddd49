"""What could not be replayed and why, and the short list that says so."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from tierwise.common.amounts import counted
from tierwise_core.common.exact_json import printable

_MOST_NAMED = 3  # for each reason
_LONGEST_DETAIL = 200


class Reason(StrEnum):
    NAME = "not named like a log"
    LINK = "a link to a folder"
    UNREADABLE = "unreadable"
    TOO_LARGE = "too large"
    COMPRESSION = "damaged compression"
    EMPTY = "empty"
    FOREIGN = "not a Claude Code, Codex or pi log, a request body, a trace or an archive's export"
    NOT_JSON = "not valid JSON"
    UNFINISHED = "cut short, or still being written"
    SHAPE = "not of the expected shape"
    NO_REQUEST = "no request of its own"
    REPEAT = "other logs hold all its requests"
    FAILED = "the replay failed"


class Skip(Struct):
    """A file or a conversation in it, or some of a file's lines."""

    path: str
    reason: Reason
    detail: str  # of the first line, if there are several
    lines: list[int]

    @property
    def place(self) -> str:
        line = f":{self.lines[0]}" if self.lines else ""
        detail = f" ({self.detail})" if self.detail else ""
        return f"{self.path}{line}{detail}"


def skip_of(path: Path | str, reason: Reason, detail: str = "", line: int | None = None) -> Skip:
    lines = [line] if line else []
    return Skip(printable(str(path)), reason, printable(detail[:_LONGEST_DETAIL]), lines)


class LogError(Exception):
    """Something can't be read. The message names the file, and the line if there is one."""

    def __init__(self, path: Path, reason: Reason, detail: str = "", line: int | None = None) -> None:
        super().__init__(path, reason, detail, line)
        self.skip = skip_of(path, reason, detail, line)

    def __str__(self) -> str:
        return f"{self.skip.place}: {self.skip.reason}"


def failure(path: Path, error: Exception, conversation: str = "") -> Skip:
    """Describes an error that no reader foresaw."""
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, RecursionError):  # orjson reads a little deeper than Python can follow
        cause = "it is nested too deeply"
    return skip_of(path, Reason.FAILED, f"{conversation}: {cause}" if conversation else cause)


def listed(skips: Sequence[Skip]) -> list[str]:
    """Returns one sentence for each reason, which names the first few places."""
    groups: dict[tuple[Reason, bool], list[Skip]] = defaultdict(list)
    for skip in skips:
        groups[skip.reason, bool(skip.lines)].append(skip)
    return [_sentence(group) for group in groups.values()]


def _sentence(group: Sequence[Skip]) -> str:
    places = ", ".join(skip.place for skip in group[:_MOST_NAMED])
    if len(group) > _MOST_NAMED:
        places += f" and {len(group) - _MOST_NAMED:,} more"
    return f"Skipped {_extent(group)}: {group[0].reason}. See {places}"


def _extent(group: Sequence[Skip]) -> str:
    lines = sum(len(skip.lines) for skip in group)
    if lines:
        return counted(lines, "line")
    reason = group[0].reason
    if reason in (Reason.REPEAT, Reason.FAILED, Reason.NO_REQUEST):
        return counted(len(group), "conversation")
    files = counted(len(group), "file")
    return f"the rest of {files}" if reason is Reason.COMPRESSION else files
