"""What one call did, in terms that are the same for every agent."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from tierwise_core.agents import edits, endings, shell, vocabularies, words
from tierwise_core.agents.calls import Exchange
from tierwise_core.agents.endings import Ending
from tierwise_core.agents.envelopes import unwrapped
from tierwise_core.common.counting import rough_tokens
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.format1 import digest
from tierwise_core.common.tool_roles import ToolMeaning, ToolRole, Vocabulary
from tierwise_core.common.transcript import strings

FILE_ROLES: tuple[ToolRole, ...] = ("read", "edit", "write")

_SUBJECT_CHARS = 100
_LONGEST_PATH = 1000
_FENCE_TOKENS = 12
_FINISHED = ("completed", "complete", "done", "closed", "cancelled", "canceled", "deleted", True)
_FOLDER_ARGUMENTS = ("workdir", "cwd", "directory", "dir_path")
_RANGE_ARGUMENT = re.compile(r"offset|limit|range|line|start|end|page", re.IGNORECASE)
_FOLDERS = re.compile(r"\A/(?:[^/\s]+/){3,}(?=[^/\s]+/[^/\s]+\Z)")  # of a long path, but for its last
_TASK_NUMBER = re.compile(r"#(\d+)|\ACreated task (\w+):")
_FAILED_CHECK = re.compile(
    r"^[ \t]*(?:--- FAIL|FAIL(?:ED)?\b|ERROR\b|E {3}|panic: |error(?:\[\w+\])?:|\(fail\)|[✗✘×] |\S+\.\w+:\d+:\d+: )"  # noqa: RUF001
    r"|error TS\d+|\b[1-9]\d* (?:failed|failing|errors?)\b",
    re.MULTILINE,
)

# Whether numbers before a file's lines are the tool's own, and whether the model may edit or cite by them.
LineNumbers = Literal["none", "wanted", "unasked"]


@dataclass(frozen=True, slots=True)
class Action:
    id: str
    name: str
    role: ToolRole
    subject: str  # the path, the command or the start of the arguments
    ending: Ending
    is_known: bool  # a tool of one of the agents that we know
    call_tokens: int
    result_tokens: int
    output_hash: bytes  # tells that the same thing was fetched again
    rider_tokens: int  # of the instructions or the user's words that came with the result
    call_hash: bytes = b""
    paths: tuple[str, ...] = ()  # of the files that it reads or changes
    folder: str | None = None  # that a command is told to run in; empty for the default, and None for other calls
    written_tokens: int = 0  # of the new text that an edit put in them
    is_whole_file: bool = False
    may_have_written: bool = False  # a command that writes to its files has failed, perhaps only after that
    line_numbers: LineNumbers = "none"
    check: str = ""  # the test, build or lint that it runs
    check_failed: bool = False
    todo_list: str = ""  # the name of the list that its arguments replace
    task: str = ""  # the id of the todo item
    is_finished: bool = False  # the todo item
    echoes_call: bool = False  # the result repeats the plan

    @property
    def changes_files(self) -> bool:
        return self.role in ("edit", "write") and not self.ending.failed


def action_of(exchange: Exchange, vocabulary: Vocabulary) -> Action:
    """Works out what a call did, from its tool's role, its arguments and its result."""
    meaning = vocabularies.meaning_of(exchange.name, exchange.arguments, vocabulary)
    result = exchange.result or ""
    output = unwrapped(result).output
    riders = words.riders(result)
    action = Action(
        id=exchange.id,
        name=exchange.name,
        role=meaning.role,
        is_known=vocabularies.is_known(meaning),
        subject=_subject(meaning, exchange),
        ending=_ending(meaning, exchange),
        call_tokens=rough_tokens(exchange.call_text),
        result_tokens=rough_tokens(output),
        output_hash=_hash(output),
        rider_tokens=sum(map(rough_tokens, riders)),
        folder=_folder(meaning, exchange),
        todo_list=_todo_list(meaning, exchange),
    )
    if meaning.role in FILE_ROLES:
        action = _on_files(action, meaning, exchange.arguments)
    elif meaning.role in ("run", "poll"):
        command = _command(meaning, exchange)
        action = _in_shell(action, command, output)
    elif meaning.role == "task":
        action = _on_task(action, exchange)
    elif meaning.role == "plan":
        plan = max(strings(exchange.arguments), key=len, default="")
        action = replace(action, echoes_call=plan.strip() in result)
    return _with_written(action, exchange.arguments)


def _ending(meaning: ToolMeaning, exchange: Exchange) -> Ending:
    if not exchange.is_answered:
        return endings.UNANSWERED
    role = meaning.role
    if role == "run" and shell.only_prints(_command(meaning, exchange)):
        role = "read"
    return endings.ending_of(exchange.result or "", exchange.is_error, role)


def _folder(meaning: ToolMeaning, exchange: Exchange) -> str | None:
    if meaning.role != "run":
        return None
    for name in _FOLDER_ARGUMENTS:
        folder = exchange.arguments.get(name)
        if isinstance(folder, str) and _is_path(folder):
            return folder
    return ""


def _todo_list(meaning: ToolMeaning, exchange: Exchange) -> str:
    if meaning.role == "todo":
        return exchange.name
    if vocabularies.has_checklist(exchange.arguments):
        return "checklist"
    return ""


def _on_files(action: Action, meaning: ToolMeaning, arguments: Json) -> Action:
    paths = _paths(meaning, arguments)
    ranges = {}
    for name, value in arguments.items():
        if value and _RANGE_ARGUMENT.search(name):
            ranges[name] = value
    reads_whole = meaning.role == "read" and not ranges
    subject = " ".join(paths) or action.subject
    if meaning.role == "read" and ranges:
        subject += " (part)"
    return replace(
        action,
        subject=subject,
        paths=tuple(paths),
        call_hash=digest(dumps([paths, ranges], sort=True)),
        is_whole_file=reads_whole or meaning.role == "write",
        line_numbers=_line_numbers(meaning),
    )


def _paths(meaning: ToolMeaning, arguments: Json) -> list[str]:
    path = arguments.get(meaning.argument)
    if isinstance(path, str):
        paths = [path]
    else:
        patch = "\n".join(strings(arguments))
        paths = shell.patched_files(patch)
    return list(filter(_is_path, paths))


def _is_path(text: str) -> bool:
    return len(text) <= _LONGEST_PATH and "\n" not in text


def _line_numbers(meaning: ToolMeaning) -> LineNumbers:
    if not vocabularies.is_known(meaning):
        return "wanted"
    if vocabularies.numbers_lines(meaning):
        return "unasked"
    return "none"


def _with_written(action: Action, arguments: Json) -> Action:
    if not action.changes_files:
        return action
    tokens = 0
    for stretch in edits.written(arguments, action.paths):
        tokens += rough_tokens(stretch.text) + _FENCE_TOKENS
    return replace(action, written_tokens=tokens)


def _in_shell(action: Action, command: str, output: str) -> Action:
    """A command that only prints files is a read, and one that writes to them is an edit."""
    check = shell.check_in(command)
    if check:
        failed = action.ending.failed or _FAILED_CHECK.search(output) is not None
        action = replace(action, check=check, check_failed=failed)
    if action.role == "poll":
        return action
    effects = shell.effects(command)
    if effects.changes:
        has_run = action.ending != endings.REFUSED
        may_have_written = action.ending.failed and has_run and not shell.patched_files(command)
        return replace(action, role="edit", paths=effects.changes, may_have_written=may_have_written)
    if effects.reads and not check:
        return replace(
            action,
            role="read",
            paths=effects.reads,
            call_hash=_hash(command),
            is_whole_file=effects.reads_whole,
            line_numbers="wanted" if effects.numbers_lines else "none",
        )
    return action


def _on_task(action: Action, exchange: Exchange) -> Action:
    status = vocabularies.status_of(exchange.arguments)
    return replace(action, task=_task_id(exchange), is_finished=status in _FINISHED)


def _task_id(exchange: Exchange) -> str:
    """Finds which todo item a call is about. A new item gets its number in the result."""
    given = exchange.arguments.get("taskId") or exchange.arguments.get("id")
    if given:
        return _as_text(given)
    created = _TASK_NUMBER.search(exchange.result or "")
    if created:
        return created[1] or created[2]
    return exchange.id


def _command(meaning: ToolMeaning, exchange: Exchange) -> str:
    """Finds the command of a call. A poll has none, but its result may repeat it."""
    if meaning.role == "poll":
        return unwrapped(exchange.result or "").command
    command = exchange.arguments.get(meaning.argument, "")
    if not isinstance(command, list):
        return _as_text(command)
    pieces = list(map(_as_text, command))
    if len(pieces) == 3 and pieces[1] in ("-c", "-lc"):
        return pieces[2]
    return " ".join(pieces)


def _subject(meaning: ToolMeaning, exchange: Exchange) -> str:
    """Names what a call was about, by its command or by its first two arguments."""
    if meaning.role == "run":
        return _start_of_command(_command(meaning, exchange))
    if meaning.role in ("todo", "plan"):
        return ""
    if not exchange.arguments:
        return first_line(exchange.call_text, _SUBJECT_CHARS)
    values = [value for name, value in exchange.arguments.items() if _is_telling(name, value)]
    if not values:
        return ""
    subject = first_line(_as_text(values[0]), _SUBJECT_CHARS)
    if len(values) > 1:
        second = _FOLDERS.sub("…/", _as_text(values[1]))
        subject += ", " + first_line(second, _SUBJECT_CHARS // 2)
    return subject


def _start_of_command(command: str) -> str:
    """A change of folder takes none of the room, or a long path would hide the command itself."""
    folder, rest = shell.after_cd(command)
    start = first_line(rest, _SUBJECT_CHARS)
    if folder:
        return f"cd {folder} && {start}"
    return start


def _is_telling(name: str, value: Any) -> bool:
    if name in vocabularies.CHECKLIST_ARGUMENTS:  # an old todo list would mislead
        return False
    return bool(value) and not isinstance(value, bool)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return dumps(value).decode()


def first_line(text: str, chars: int) -> str:
    """Returns the start of a text letter for letter, with an ellipsis if there is more. Lines are never joined."""
    text = text.strip()
    line = text[:chars].partition("\n")[0]
    return line if line == text else f"{line}…"


def _hash(text: str) -> bytes:
    return digest(text.encode(errors="replace"))
