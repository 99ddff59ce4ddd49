"""Takes out of a result what carries nothing: envelopes, padding, colour codes and repeated lines."""

import re
from itertools import groupby, takewhile

from tierwise_core.agents.actions import Action
from tierwise_core.agents.envelopes import unwrapped
from tierwise_core.tiers.placeholders import Placeholder

_PADDING = re.compile(r"^ +(?=\d+[\t→])", re.MULTILINE)
_NUMBERED = re.compile(r" *(\d{1,9})[\t→](.*)", re.DOTALL)
_FEWEST_NUMBERED = 20
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_FEWEST_REPEATS = 5
_SHORTEST_RUN_CHARS = 200
# Claude Code says this of every edit, and it is no longer true once the file's copy has left the view.
_OUTDATED_REMARK = re.compile(r" \(file state is current in your context[^)\n]{0,200}\)")


def lean(text: str, action: Action, placeholder: Placeholder) -> str:
    """Returns a result with all that it says. A file's own text stays exactly as it is."""
    state, command, output = unwrapped(text)
    if action.role != "read":
        output = _COLOUR.sub("", output)
        output = _without_repeats(_OUTDATED_REMARK.sub("", output), placeholder)
    elif action.line_numbers == "unasked":
        output = _without_numbers(output, placeholder)
    elif action.line_numbers == "wanted":
        output = _PADDING.sub("", output)

    lines = [state, output] if state else [output]
    if command and action.role == "poll":  # its call names only a session
        lines.insert(0, f"Command: {command}")
    return "\n".join(lines)


def _without_numbers(text: str, placeholder: Placeholder) -> str:
    """Takes the numbers off a file's lines, which go out of date with the first edit, and gives their range once."""
    lines = text.split("\n")
    numbered = list(takewhile(bool, map(_NUMBERED.fullmatch, lines)))
    numbers = [int(found[1]) for found in numbered if found]
    if len(numbers) < _FEWEST_NUMBERED or numbers[-1] - numbers[0] != len(numbers) - 1:
        return _PADDING.sub("", text) if numbers else text
    heading = placeholder(f"lines {numbers[0]}-{numbers[-1]}, whole, without their numbers")
    plain = [found[2] for found in numbered if found]
    return "\n".join([heading, *plain, *lines[len(numbers) :]])


def _without_repeats(text: str, placeholder: Placeholder) -> str:
    lines = []
    for line, run in groupby(text.split("\n")):
        times = sum(1 for _ in run)
        if times >= _FEWEST_REPEATS and times * len(line) >= _SHORTEST_RUN_CHARS:
            lines += [line, placeholder(f"that line {times - 1} times more")]
        else:
            lines += [line] * times
    return "\n".join(lines)
