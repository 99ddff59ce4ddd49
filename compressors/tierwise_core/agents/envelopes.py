"""What clients wrap around a tool's output."""

import re
from typing import NamedTuple

# What Codex puts before a command's output. Only the state of the process tells the model anything.
_ENVELOPE = re.compile(
    r"\A(?:Command: (?P<command>(?s:.{0,8000}?))\n)?(?:Chunk ID: \w+\n|(?P<first>Exit code: -?\d+)\n)"
    r"Wall time: .*\n(?:(?P<state>Process .*)\n)?(?:(?:Original token count|Total output lines): \d+\n)?Output:\n?"
)
_HEADING = re.compile(
    r"(?:\[\w+(?: (?:for|to) (?s:.{0,8000}?))?\] Result:"  # Cline
    r"|EXECUTION RESULT of \[\w+\]:|Observation:"  # OpenHands and ReAct agents
    r'|<untrusted_context(?: source="[\w-]*")?>)\s*'  # Gemini CLI
)
_CLINES_ENDING = "<environment_details>"
_GEMINIS_ENDING = "</untrusted_context>"


class Unwrapped(NamedTuple):
    state: str  # the envelope's line about the process
    command: str
    output: str


def unwrapped(result: str) -> Unwrapped:
    """Takes a result out of Codex's envelope, if it has one."""
    found = _ENVELOPE.match(result)
    if found is None:
        return Unwrapped("", "", result)
    state = found["state"] or found["first"] or ""
    command = found["command"] or ""
    return Unwrapped(state, command, result[found.end() :])


def bare(result: str) -> str:
    """Returns only what the tool gave. This is for judging a result, since what it leaves out may still matter."""
    output = unwrapped(result).output
    heading = _HEADING.match(output)
    if not heading:
        return output
    output = output[heading.end() :]
    if _CLINES_ENDING in output:
        output = output.rpartition(_CLINES_ENDING)[0]
    return output.rstrip().removesuffix(_GEMINIS_ENDING)
