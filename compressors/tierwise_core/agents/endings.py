"""How a call ended, as its client or its tool says. What a file or a log merely contains is never taken for that."""

import re
from typing import NamedTuple

from tierwise_core.agents.envelopes import bare, unwrapped
from tierwise_core.common.exact_json import Json, object_in
from tierwise_core.common.tool_roles import ToolRole

_EDGE_CHARS = 400
_LONGEST_JSON = 200_000

_CODE_AT_START = re.compile(
    r"\s*(?:<returncode>|Command failed with exit code |Command executed successfully \(exit code "
    r"|(?:Error: )?(?:Process exited with code|exit[ _]?code|return ?code)[:= ]+)(-?\d{1,10})\b",
    re.IGNORECASE,
)
_CODE_AT_END = re.compile(
    r"^\[?(?:(?:The )?command (?:finished|completed|exited|failed) with (?:exit )?code|Exit Code:) (-?\d{1,10})\.?\]?"
    r"(?:\n(?:Signal|Background PIDs|Process Group PGID):.*)*\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)
_STOPPED_AT_END = re.compile(
    r"^(?:Command aborted|Command timed out after .*"
    r"|<(?:bash|shell)_metadata>\n.*(?:terminated|aborted).*\n</\w+>)\s*\Z",
    re.MULTILINE,
)
# The words of a client or an agent framework, for a call that it could not carry out.
_CLIENTS_ERROR = re.compile(
    r"\s*(?:<tool_use_error>|apply_patch verification failed|(?:The tool|Tool) execution (?:failed|aborted)"
    r"|Error (?:executing|running|calling) tool|An error occurred while running the tool|MCP error -?\d"
    r"|\[An error occurred during execution|The last command <command>|File not found:|ENOENT:"
    r"|Command was (?:automatically )?cancelled)"
)
_ERROR_AT_START = re.compile(r"\s*(?:\[?error\]?:|Traceback \(most recent call last\))", re.IGNORECASE)
_REFUSAL = re.compile(
    r"\s*(?:Error: )?(?:The user (?:doesn't want to|denied|rejected|dismissed|has (?:denied|rejected))"
    r"|(?:(?:exec command|patch) )?rejected by (?:the )?user|\[Operation Cancelled\]|\[Request interrupted by user"
    r"|Plan rejected\.)"
)
# Some APIs have no flag for an error, and then only the first line says that an edit did nothing.
_EDIT_MADE = re.compile(r"\bsuccess|has been (?:updated|edited)", re.IGNORECASE)
_SURELY_MADE = re.compile(r"^Success\.|(?<!not )\b[Ss]uccessfully\b|has been (?:updated|edited)")
_EDIT_NOT_MADE = re.compile(
    r"(?<!\S)(?:could not|couldn't|cannot|can't|unable to|failed|not found|not match|not exist|no such|no changes"
    r"|no replacement|denied|invalid|must read|modified since|multiple matches|found \d+ occurrences|blocked by|EACCES)"
    r"(?![./-]?\w)",
    re.IGNORECASE,
)
_CODE_FIELDS = ("exit_code", "exitCode", "returncode", "return_code", "exit_status")


class Ending(NamedTuple):
    text: str = ""  # such as "exit 1"; empty if nothing says how it ended
    failed: bool = False


UNKNOWN = Ending()
FAILED = Ending("failed", failed=True)
PRINTED_AN_ERROR = Ending("printed an error", failed=True)  # which may be the command's own, or a line of a log
REFUSED = Ending("refused by the user", failed=True)
UNANSWERED = Ending("no result came", failed=True)
RUNNING = Ending("still running")


def ending_of(result: str, is_error: bool, role: ToolRole) -> Ending:
    """Reads a result's ending. `is_error` is the API's own flag."""
    state = unwrapped(result).state
    if state.startswith("Process running"):
        return RUNNING
    code = _CODE_AT_START.match(state)
    if code:
        return _exit(code[1], is_error)

    output = bare(result)
    if is_error:
        ending = _ending_in(output, role)
        return _as_failure(ending)
    if role == "read":
        return _ending_of_read(output)
    return _ending_in(output, role)


def confirms_edit(result: str) -> bool:
    """Whether an edit's result opens by saying that it worked. That it names no failure is not enough."""
    opening = bare(result)[:_EDGE_CHARS]
    line = opening.lstrip().partition("\n")[0]
    if _EDIT_NOT_MADE.search(line):
        return False
    return _SURELY_MADE.search(line) is not None


def _as_failure(ending: Ending) -> Ending:
    """Keeps what a flagged result says of its failure, if that is more than the flag does."""
    if ending.failed and ending != PRINTED_AN_ERROR:
        return ending
    return FAILED


def _ending_of_read(output: str) -> Ending:
    """A file may hold any words, so only a result too short for most files is judged by them."""
    if len(output) > _EDGE_CHARS:
        is_refusal = "<feedback>" in output and _REFUSAL.match(output)
        if is_refusal or output.startswith("<returncode>"):
            return _ending_in(output, "other")
        return UNKNOWN
    fields = object_in(output)
    if fields and list(fields) != ["error"]:
        return UNKNOWN
    return _ending_in(output, "other")


def _ending_in(output: str, role: ToolRole) -> Ending:
    if _REFUSAL.match(output):
        return REFUSED
    tail = output[-_EDGE_CHARS:]
    code = _CODE_AT_START.match(output) or _CODE_AT_END.search(tail)
    if code:
        return _exit(code[1])
    if _CLIENTS_ERROR.match(output) or _STOPPED_AT_END.search(tail):
        return FAILED
    if _ERROR_AT_START.match(output):
        return PRINTED_AN_ERROR if role in ("run", "poll") else FAILED
    if output.startswith("{") and len(output) <= _LONGEST_JSON:
        return _ending_in_json(object_in(output), role)
    if role in ("edit", "write") and _says_nothing_changed(output):
        return FAILED
    return UNKNOWN


def _says_nothing_changed(output: str) -> bool:
    line = output[:_EDGE_CHARS].lstrip().partition("\n")[0]
    if _EDIT_MADE.search(line):
        return False
    return _EDIT_NOT_MADE.search(line) is not None


def _exit(code: str | int, is_error: bool = False) -> Ending:
    failed = int(code) != 0
    if is_error and not failed:
        return FAILED
    return Ending(f"exit {code}", failed)


def _ending_in_json(fields: Json, role: ToolRole) -> Ending:
    metadata = fields.get("metadata")
    if isinstance(metadata, dict):
        fields = metadata | fields
    for name in _CODE_FIELDS:
        code = fields.get(name)
        if type(code) is int:
            return _exit(code)

    error = fields.get("error")
    if isinstance(error, str) and _REFUSAL.match(error):
        return REFUSED
    if _says_failure(fields):
        return FAILED
    output = fields.get("output")  # where Gemini's clients put a tool's text
    if isinstance(output, str) and len(fields) == 1:
        return _ending_in(bare(output), role)
    return UNKNOWN


def _says_failure(fields: Json) -> bool:
    error = fields.get("error")
    if error and isinstance(error, str | dict | list | bool):  # a number may be a measurement
        return True
    if fields.get("success") is False or fields.get("ok") is False:
        return True
    return fields.get("isError") is True or fields.get("status") == "error"
