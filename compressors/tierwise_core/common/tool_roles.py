"""What an app's tool is for. The planner keeps a call or its result by the tool's role, and never by its name."""

from typing import Literal, NamedTuple

ToolRole = Literal[
    "read",  # returns a file
    "edit",  # changes part of a file
    "write",  # replaces a whole file
    "run",  # runs a shell command
    "poll",  # returns more output of a running command
    "plan",  # puts a plan to the user
    "todo",  # replaces the todo list
    "task",  # adds one item to the todo list, or changes one
    "ask",  # returns the user's answer
    "skill",  # returns instructions
    "report",  # returns a sub-agent's report
    "other",
]


class ToolMeaning(NamedTuple):
    name: str
    role: ToolRole
    argument: str = ""  # the one that holds the path, or the command


Vocabulary = tuple[ToolMeaning, ...]
