"""What one call did, in terms that are the same for every agent."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from tierwise_core.agents import edits, shell, words
from tierwise_core.agents.calls import Exchange
from tierwise_core.agents.endings import Ending, ending_of, unwrapped
from tierwise_core.agents.vocabularies import is_known, meaning_of, status_of
from tierwise_core.common.counting import rough_tokens
from tierwise_core.common.exact_json import dumps
from tierwise_core.common.format1 import digest
from tierwise_core.common.tool_roles import ToolMeaning, ToolRole, Vocabulary
from tierwise_core.common.transcript import strings

_SUBJECT_CHARS = 100
_FENCE_TOKENS = 12
_FINISHED = ("completed", "complete", "done", "cancelled", "canceled", "deleted", True)
_RANGE_ARGUMENT = re.compile(r"offset|limit|range|line|start|end|page", re.IGNORECASE)
_FOLDERS = re.compile(r"\A/(?:[^/\s]+/){3,}(?=[^/\s]+/[^/\s]+\Z)")  # of a long path, but for its last
_TASK_NUMBER = re.compile(r"#(\d+)")
_FAILED_CHECK = re.compile(
    r"^\s*(?:--- FAIL|FAIL(?:ED)?\b|ERROR\b|E {3}|panic: |error(?:\[\w+\])?:|\(fail\)|[✗✘×] |\S+\.\w+:\d+:\d+: )"  # noqa: RUF001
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
    written_tokens: int = 0  # of the new text that an edit put in them
    is_whole_file: bool = False
    line_numbers: LineNumbers = "none"
    check: str = ""  # the test, build or lint that it runs
    check_failed: bool = False
    task: str = ""  # the id of the todo item
    is_finished: bool = False  # the todo item
    echoes_call: bool = False  # the result repeats the plan

    @property
    def changes_files(self) -> bool:
        return self.role in ("edit", "write") and not self.ending.failed


def action_of(exchange: Exchange, vocabulary: Vocabulary) -> Action:
    meaning = meaning_of(exchange.name, exchange.arguments, vocabulary)
    result = exchange.result or ""
    output = unwrapped(result).output
    action = Action(
        id=exchange.id,
        name=exchange.name,
        role=meaning.role,
        is_known=is_known(meaning),
        subject=_subject(meaning, exchange),
        ending=ending_of(result, exchange.is_error, is_file=meaning.role == "read"),
        call_tokens=rough_tokens(exchange.call_text),
        result_tokens=rough_tokens(output),
        output_hash=_hash(output),
        rider_tokens=sum(map(rough_tokens, words.riders(result))),
    )
    if meaning.role in ("read", "edit", "write"):
        return _with_written(_on_files(action, meaning, exchange), exchange)
    if meaning.role in ("run", "poll"):
        return _with_written(_in_shell(action, _command(meaning, exchange), output), exchange)
    if meaning.role == "task":
        return _on_task(action, exchange)
    if meaning.role == "plan":
        plan = max(strings(exchange.arguments), key=len, default="")
        return replace(action, echoes_call=plan.strip() in result)
    return action


def _on_files(action: Action, meaning: ToolMeaning, exchange: Exchange) -> Action:
    arguments = exchange.arguments
    path = arguments.get(meaning.argument)
    paths = [path] if isinstance(path, str) else shell.patched_files("\n".join(strings(arguments)))
    ranges = {name: value for name, value in arguments.items() if value and _RANGE_ARGUMENT.search(name)}
    return replace(
        action,
        subject=" ".join(paths) or action.subject,
        paths=tuple(paths),
        call_hash=digest(dumps([paths, ranges], sort=True)),
        is_whole_file=meaning.role == "write" or (meaning.role == "read" and not ranges),
        line_numbers="unasked" if action.is_known else "wanted",
    )


def _with_written(action: Action, exchange: Exchange) -> Action:
    if not action.changes_files:
        return action
    stretches = edits.written(exchange.arguments, action.paths)
    return replace(action, written_tokens=sum(rough_tokens(stretch.text) + _FENCE_TOKENS for stretch in stretches))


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
        return replace(action, role="edit", paths=effects.changes)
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
    arguments = exchange.arguments
    created = _TASK_NUMBER.search(exchange.result or "")
    task = arguments.get("taskId") or arguments.get("id") or (created[1] if created else exchange.id)
    return replace(action, task=str(task), is_finished=status_of(arguments) in _FINISHED)


def _command(meaning: ToolMeaning, exchange: Exchange) -> str:
    """Finds the command of a call. A poll has none, but its result may repeat it."""
    if meaning.role == "poll":
        return unwrapped(exchange.result or "").command
    command: Any = exchange.arguments.get(meaning.argument, "")
    if not isinstance(command, list):
        return str(command)
    words = list(map(str, command))
    is_wrapped = len(words) == 3 and words[1] in ("-c", "-lc")
    return words[2] if is_wrapped else " ".join(words)


def _subject(meaning: ToolMeaning, exchange: Exchange) -> str:
    if meaning.role == "run":
        return first_line(_command(meaning, exchange), _SUBJECT_CHARS)
    if meaning.role in ("todo", "plan"):
        return ""
    if not exchange.arguments:
        return first_line(exchange.call_text, _SUBJECT_CHARS)
    values = [value for value in exchange.arguments.values() if _is_telling(value)]
    first, *others = [value if isinstance(value, str) else dumps(value).decode() for value in values] or [""]
    subject = first_line(first, _SUBJECT_CHARS)
    if others:
        subject += ", " + first_line(_FOLDERS.sub("…/", others[0]), _SUBJECT_CHARS // 2)
    return subject


def _is_telling(value: Any) -> bool:
    return bool(value) and not isinstance(value, bool)


def first_line(text: str, chars: int) -> str:
    """Returns the start of a text letter for letter, with an ellipsis if there is more. Lines are never joined."""
    text = text.strip()
    line = text[:chars].partition("\n")[0]
    return line if line == text else f"{line}…"


def _hash(text: str) -> bytes:
    return digest(text.encode(errors="replace"))
