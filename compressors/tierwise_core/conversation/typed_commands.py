"""Tells a command that was typed for us from one that an app has of its own, under the same name."""

import re
from collections.abc import Iterable
from itertools import accumulate

from tierwise_core.common.transcript import Command, MessageInfo

_WORTH_SHORTENING = 1000  # tokens
_NAMED = re.compile(r"(?<![\w/.~<])/([a-z]+)(?![\w/-]|\.\w)")  # and no part of a path or a tag


def makes_sense(command: Command, earlier: Iterable[MessageInfo]) -> bool:
    """Says whether a command gives us anything to do. One that doesn't was meant for the model."""
    if command.name == "context" and command.instructions:
        return False
    needed = 1 if command.name == "context" else _WORTH_SHORTENING
    sizes = (message.tokens for message in earlier if message.role != "system")
    return any(tokens >= needed for tokens in accumulate(sizes))


def named_in(system_text: str) -> set[str]:
    """Returns the names of the commands that an app tells the model of."""
    return set(_NAMED.findall(system_text))
