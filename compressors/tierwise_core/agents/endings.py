"""How a call ended, as its client or its tool says. What a file or a log merely contains is never taken for that."""

import re
from typing import NamedTuple

from tierwise_core.common.exact_json import Json, object_in

_EDGE_CHARS = 400
_LONGEST_JSON = 200_000

# What Codex puts before a command's output. Only the state of the process tells the model anything.
_ENVELOPE = re.compile(
    r"\A(?:Command: (?P<command>(?s:.{0,8000}?))\n)?(?:Chunk ID: \w+\n|(?P<first>Exit code: -?\d+)\n)"
    r"Wall time: .*\n(?:(?P<state>Process .*)\n)?(?:(?:Original token count|Total output lines): \d+\n)?Output:\n?"
)
_CODE_AT_START = re.compile(
    r"\s*(?:<returncode>|(?:Error: )?(?:Process exited with code|exit[ _]?code|return ?code)[:= ]+)(-?\d+)",
    re.IGNORECASE,
)
_CODE_AT_END = re.compile(
    r"^\[?(?:(?:The )?command (?:finished|completed|exited|failed) with (?:exit )?code|Exit Code:) (-?\d+)\.?\]?"
    r"(?:\n(?:Signal|Background PIDs|Process Group PGID):.*)*\s*\Z",
    re.IGNORECASE | re.MULTILINE,
)
_ERROR_AT_START = re.compile(r"\s*(?:<tool_use_error>|(?:\[?error\]?|apply_patch verification failed):)", re.IGNORECASE)
_REFUSAL = re.compile(
    r"\s*(?:Error: )?(?:The user (?:doesn't want to|denied|rejected|dismissed|has (?:denied|rejected))"
    r"|[\w ]{0,30}rejected by (?:the )?user|\[Operation Cancelled\]|\[Request interrupted by user)"
)
_CODE_FIELDS = ("exit_code", "exitCode", "returncode", "return_code", "exit_status")


class Ending(NamedTuple):
    text: str = ""  # such as "exit 1"; empty if nothing says how it ended
    failed: bool = False


FAILED = Ending("failed", failed=True)
REFUSED = Ending("refused by the user", failed=True)
RUNNING = Ending("still running")


class Unwrapped(NamedTuple):
    state: str  # the envelope's line about the process
    command: str
    output: str


def unwrapped(result: str) -> Unwrapped:
    """Takes a result out of its client's envelope, if it has one."""
    found = _ENVELOPE.match(result)
    if found is None:
        return Unwrapped("", "", result)
    state = found["state"] or found["first"] or ""
    return Unwrapped(state, found["command"] or "", result[found.end() :])


def ending_of(result: str, is_error: bool, is_file: bool) -> Ending:
    """Reads a result's ending. `is_error` is the API's own flag, and `is_file` says that a file was asked for."""
    state = unwrapped(result).state
    if state.startswith("Process running"):
        return RUNNING
    is_content = is_file and not is_error and len(result) > _EDGE_CHARS
    if not is_content and _REFUSAL.match(result):
        return REFUSED
    code = _CODE_AT_START.match(state or result)
    if not code and not is_file:
        code = _CODE_AT_END.search(result[-_EDGE_CHARS:])
    if code and (state or not is_content):
        return _exit(int(code[1]), is_error)
    if is_error or (_ERROR_AT_START.match(result) and not is_content):
        return FAILED
    if is_file or not result.startswith("{") or len(result) > _LONGEST_JSON:
        return Ending()
    return _ending_in_json(object_in(result))


def _exit(code: int, is_error: bool = False) -> Ending:
    if is_error and not code:
        return FAILED
    return Ending(f"exit {code}", failed=code != 0)


def _ending_in_json(fields: Json) -> Ending:
    metadata = fields.get("metadata")
    if isinstance(metadata, dict):
        fields = metadata | fields
    for name in _CODE_FIELDS:
        if isinstance(fields.get(name), int):
            return _exit(int(fields[name]))
    says_no = fields.get("success") is False or fields.get("ok") is False
    if says_no or fields.get("error") or fields.get("isError") is True or fields.get("status") == "error":
        return FAILED
    return Ending()
