"""What a shell command does to files, as far as its first words show."""

import re
from typing import NamedTuple

_PATH = r"""['"]?([\w./@~+\[\]-]*[\w-]\.\w+|[\w./@~-]*(?:Makefile|Dockerfile))['"]?"""
_START = r"(?:^|&&|;|\|\|)\s*"
_READ = re.compile(
    rf"{_START}(?:cat(?: -n)?|nl(?: -\w+)*|sed -n \S+|(?:head|tail)(?: -n)?(?: [-+]?\d+)?) +{_PATH}\s*(?=$|[;&|]|2>)",
    re.MULTILINE,
)
_WHOLE_READ = re.compile(rf"\s*(?:cd \S+ && )?(?:cat(?: -n)?|nl(?: -\w+)*) +{_PATH}\s*")
_NUMBERING = re.compile(rf"{_START}(?:cat -n|nl) ", re.MULTILINE)
_REDIRECT = re.compile(rf"{_START}(?:cat|tee)\b[^\n|;&]*?(?:>>?|tee(?: -a)?) *{_PATH}", re.MULTILINE)
_IN_PLACE = re.compile(rf"{_START}(?:sed|perl) +-\w*i\b[^\n]*? {_PATH}\s*(?=$|[;&|])", re.MULTILINE)
_PATCHED = re.compile(r"^\*\*\* (?:(?:Update|Add|Delete) File|Move to): (.+)$", re.MULTILINE)
_CHECK = re.compile(
    r"\b(?:(?:go|cargo|dotnet|swift|mix|deno|zig|mvn|gradlew?|make|just|npm|pnpm|yarn|bun|mise|rake)(?: run)?"
    r" (?:test|vet|build|check|lint|clippy|typecheck|verify)|pytest|unittest|runtests|tox|mypy|pyright|ruff check"
    r"|jest|vitest|tsc|eslint|rspec|phpunit|ctest|golangci-lint)\b"
)
_CHANGE_OF_FOLDER = re.compile(r"\s*cd (?P<folder>[^\s;&|]{1,300}) && ")
_SCANNED_CHARS = 2000  # a longer command is a script or a file's content
_HEREDOC = re.compile(r"(?<!<)<<-? *['\"]?(?P<last_line>\w+)")


class Effects(NamedTuple):
    reads: tuple[str, ...]
    reads_whole: bool  # it prints one file, from start to end
    numbers_lines: bool
    changes: tuple[str, ...]


def effects(command: str) -> Effects:
    """Finds the files that a command prints, and those that it writes to."""
    own = _without_heredocs(command)
    reads = _READ.findall(own)
    changes = patched_files(command)
    changes += _REDIRECT.findall(own)
    changes += _IN_PLACE.findall(own)
    return Effects(
        reads=tuple(dict.fromkeys(reads)),
        reads_whole=_WHOLE_READ.fullmatch(own) is not None,
        numbers_lines=_NUMBERING.search(own) is not None,
        changes=tuple(dict.fromkeys(changes)),
    )


def after_cd(command: str) -> tuple[str, str]:
    """Splits a command into the folder that it first changes to, if it does, and the rest."""
    change = _CHANGE_OF_FOLDER.match(command)
    if not change:
        return "", command
    return change["folder"], command[change.end() :]


def only_prints(command: str) -> bool:
    """Whether a command prints some of one file, and does nothing else."""
    return len(command) <= _SCANNED_CHARS and _READ.fullmatch(command) is not None


def patched_files(text: str) -> list[str]:
    """Lists the files that a patch in the format of apply_patch changes."""
    if "*** Begin Patch" not in text:
        return []
    return [path.strip() for path in _PATCHED.findall(text)]


def check_in(command: str) -> str:
    """Names the test, build or lint that a command runs, such as "go test". Other commands give ""."""
    found = _CHECK.search(_without_heredocs(command))
    return found[0] if found else ""


def _without_heredocs(command: str) -> str:
    """Returns the start of a command's own lines, without the text that it feeds to a program."""
    own = []
    awaited = None
    for line in command.split("\n"):
        if awaited is None:
            own.append(line)
            heredoc = _HEREDOC.search(line)
            awaited = heredoc["last_line"] if heredoc else None
        elif line.strip() == awaited:
            awaited = None
    return "\n".join(own)[:_SCANNED_CHARS]
