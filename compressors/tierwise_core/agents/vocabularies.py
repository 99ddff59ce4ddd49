"""The tools of the agents that we know, one table for each. A tool that is in none is judged by its shape."""

import re
from typing import Any

from tierwise_core.common.exact_json import Json
from tierwise_core.common.tool_roles import ToolMeaning, ToolRole, Vocabulary

CLAUDE_CODE: Vocabulary = (
    ToolMeaning("Read", "read", "file_path"),
    ToolMeaning("Edit", "edit", "file_path"),
    ToolMeaning("MultiEdit", "edit", "file_path"),
    ToolMeaning("NotebookEdit", "edit", "notebook_path"),
    ToolMeaning("Write", "write", "file_path"),
    ToolMeaning("Grep", "other"),
    ToolMeaning("Glob", "other"),
    ToolMeaning("Bash", "run", "command"),
    ToolMeaning("BashOutput", "poll"),
    ToolMeaning("ExitPlanMode", "plan"),
    ToolMeaning("TodoWrite", "todo"),
    ToolMeaning("TaskCreate", "task"),
    ToolMeaning("TaskUpdate", "task", "taskId"),
    ToolMeaning("AskUserQuestion", "ask"),
    ToolMeaning("Skill", "skill"),
    ToolMeaning("Task", "report"),
    ToolMeaning("Agent", "report"),
    ToolMeaning("TaskOutput", "report"),
)
CODEX: Vocabulary = (
    ToolMeaning("exec_command", "run", "cmd"),
    ToolMeaning("shell", "run", "command"),
    ToolMeaning("shell_command", "run", "command"),
    ToolMeaning("write_stdin", "poll"),
    ToolMeaning("apply_patch", "edit"),
    ToolMeaning("update_plan", "todo"),
    ToolMeaning("request_user_input", "ask"),
    ToolMeaning("wait_agent", "report"),
    ToolMeaning("view_image", "other"),
)
OPENCODE: Vocabulary = (
    ToolMeaning("read", "read", "filePath"),
    ToolMeaning("edit", "edit", "filePath"),
    ToolMeaning("write", "write", "filePath"),
    ToolMeaning("bash", "run", "command"),
    ToolMeaning("todowrite", "todo"),
    ToolMeaning("question", "ask"),
    ToolMeaning("skill", "skill"),
    ToolMeaning("task", "report"),
)
PI: Vocabulary = (
    ToolMeaning("read", "read", "path"),
    ToolMeaning("edit", "edit", "path"),
    ToolMeaning("write", "write", "path"),
    ToolMeaning("bash", "run", "command"),
)
CLINE: Vocabulary = (
    ToolMeaning("read_file", "read", "path"),
    ToolMeaning("replace_in_file", "edit", "path"),
    ToolMeaning("write_to_file", "write", "path"),
    ToolMeaning("execute_command", "run", "command"),
    ToolMeaning("plan_mode_respond", "plan"),
    ToolMeaning("ask_followup_question", "ask"),
    ToolMeaning("attempt_completion", "ask"),
    ToolMeaning("use_skill", "skill"),
)
GEMINI_CLI: Vocabulary = (
    ToolMeaning("read_file", "read", "file_path"),
    ToolMeaning("read_file", "read", "absolute_path"),
    ToolMeaning("replace", "edit", "file_path"),
    ToolMeaning("write_file", "write", "file_path"),
    ToolMeaning("run_shell_command", "run", "command"),
    ToolMeaning("exit_plan_mode", "plan"),
    ToolMeaning("write_todos", "todo"),
    ToolMeaning("ask_user", "ask"),
    ToolMeaning("activate_skill", "skill"),
    ToolMeaning("codebase_investigator", "report"),
    ToolMeaning("invoke_agent", "report"),
    ToolMeaning("read_background_output", "poll"),
    ToolMeaning("tracker_create_task", "task"),
    ToolMeaning("tracker_update_task", "task", "id"),
)
_KNOWN = CLAUDE_CODE + CODEX + OPENCODE + PI + CLINE + GEMINI_CLI

_PATH_ARGUMENT = re.compile(r"(?i:(\w+_)?(file|path|file_?name|filepath))|\w+(File|Path|File[Nn]ame)")
_EDIT_ARGUMENT = re.compile(
    r"(old|new|insert)_?(str|string|text|content)|edits|code_edit|diff|patch|replace\w*",
    re.IGNORECASE,
)
_WRITE_ARGUMENT = re.compile(r"(file_?)?(contents?|text)", re.IGNORECASE)
_SEARCH_ARGUMENT = re.compile(r"pattern|query|regex|glob", re.IGNORECASE)
_COMMAND_ARGUMENT = re.compile(r"command|cmd", re.IGNORECASE)
_WORD_OF_A_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_READING_WORDS = {"read", "view", "open", "cat", "get", "show", "load", "fetch"}
_WRITING_WORDS = {"write", "create", "save", "put", "overwrite", "update"}
_ADDING_WORDS = {"append", "insert", "add", "edit"}
_PEOPLE_WORDS = {"user", "human", "customer", "operator"}
_ASKING_WORDS = {"ask", "confirm", "clarify", "approval", "prompt"}
_DELEGATING_WORDS = {"subagent", "delegate", "coworker"}
CHECKLIST_ARGUMENTS = ("task_progress", "todos")  # Cline and its kin keep their todo list in Markdown


def meaning_of(name: str, arguments: Json, configured: Vocabulary) -> ToolMeaning:
    """Finds what a call is for. Agents share names, so an entry counts only if the call has its argument."""
    for meaning in configured + _KNOWN:
        has_argument = not meaning.argument or meaning.argument in arguments
        if meaning.name == name and has_argument:
            return meaning
    return _by_shape(name, arguments)


def is_known(meaning: ToolMeaning) -> bool:
    """Whether a tool is of one of the agents above, all of which edit by quoting text and not by line numbers."""
    return meaning in _KNOWN


def numbers_lines(meaning: ToolMeaning) -> bool:
    """Whether a known tool puts a number and a tab before each line. From the others, these are the file's own."""
    return meaning in CLAUDE_CODE


def has_checklist(arguments: Json) -> bool:
    """Whether a call carries the todo list as text, whatever else it does."""
    for name in CHECKLIST_ARGUMENTS:
        value = arguments.get(name)
        if isinstance(value, str) and value.strip():
            return True
    return False


def _by_shape(name: str, arguments: Json) -> ToolMeaning:
    path = _text_argument(_PATH_ARGUMENT, arguments)
    if path:
        return ToolMeaning(name, _role_on_file(name, arguments), path)
    if any(map(_is_list_with_statuses, arguments.values())):
        return ToolMeaning(name, "todo")
    command = _text_argument(_COMMAND_ARGUMENT, arguments)
    if command:
        return ToolMeaning(name, "run", command)
    return ToolMeaning(name, _role_by_name(name, arguments))


def _role_by_name(name: str, arguments: Json) -> ToolRole:
    words = _words_of(name)
    if words & _DELEGATING_WORDS:
        return "report"
    is_for_a_person = words & _PEOPLE_WORDS or "question" in arguments
    if words & _ASKING_WORDS and is_for_a_person:
        return "ask"
    if "skill" in words:
        return "skill"
    return "other"


def _role_on_file(name: str, arguments: Json) -> ToolRole:
    """Judges a call that names a file. An editor with several commands says in an argument which one is meant."""
    words = _words_of(name)
    command = arguments.get("command")
    if command == "view":
        return "read"
    given = [argument for argument, value in arguments.items() if value is not None]
    if command == "undo_edit" or any(map(_EDIT_ARGUMENT.fullmatch, given)):
        return "edit"
    if _text_argument(_WRITE_ARGUMENT, arguments):
        if words & _ADDING_WORDS or arguments.get("append") or arguments.get("mode") == "append":
            return "edit"
        if words & _WRITING_WORDS or command == "create":
            return "write"
    elif words & _READING_WORDS and not _text_argument(_SEARCH_ARGUMENT, arguments):
        return "read"
    return "other"


def _words_of(name: str) -> set[str]:
    return {word.lower() for word in _WORD_OF_A_NAME.findall(name)}


def _text_argument(pattern: re.Pattern[str], arguments: Json) -> str | None:
    for name, value in arguments.items():
        if isinstance(value, str) and pattern.fullmatch(name):
            return name
    return None


def _is_list_with_statuses(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(map(_has_status, value))


def _has_status(item: Any) -> bool:
    return isinstance(item, dict) and status_of(item) is not None


def status_of(item: Json) -> Any:
    for name in ("status", "state", "done", "completed"):
        if name in item:
            return item[name]
    return None
