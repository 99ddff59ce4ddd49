"""Takes out of a result what carries nothing: envelopes, padding, colour codes and repeated lines."""

import re
from itertools import groupby

from tierwise_core.agents.actions import Action
from tierwise_core.agents.envelopes import unwrapped
from tierwise_core.tiers.placeholders import Placeholder

_PADDING = re.compile(r"^ +(?=\d+[\t→])", re.MULTILINE)
_NUMBERED = re.compile(r" *(?P<number>\d{1,9})[\t→](?P<text>.*)", re.DOTALL)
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
        output = _OUTDATED_REMARK.sub("", output)
        output = _without_repeats(output, placeholder)
    elif action.line_numbers == "unasked":
        output = _without_numbers(output, placeholder)
    elif action.line_numbers == "wanted":
        output = _PADDING.sub("", output)

    if state:
        output = f"{state}\n{output}"
    if command and action.role == "poll":  # its call names only a session
        output = f"Command: {command}\n{output}"
    return output


def _without_numbers(text: str, placeholder: Placeholder) -> str:
    """Takes the numbers off a file's lines, which go out of date with the first edit, and gives their range once."""
    lines = text.split("\n")
    numbers = []
    plain = []
    for line in lines:
        found = _NUMBERED.fullmatch(line)
        if not found:
            break
        numbers.append(int(found["number"]))
        plain.append(found["text"])
    if not numbers:
        return text

    first = numbers[0]
    last = numbers[-1]
    count = len(numbers)
    has_gaps = last - first + 1 != count
    if has_gaps or count < _FEWEST_NUMBERED:
        return _PADDING.sub("", text)
    heading = placeholder(f"lines {first}-{last} follow, unnumbered")
    rest = lines[count:]
    return "\n".join([heading, *plain, *rest])


def _without_repeats(text: str, placeholder: Placeholder) -> str:
    lines = []
    for line, group in groupby(text.split("\n")):
        run = list(group)
        times = len(run)
        chars = times * len(line)
        if times >= _FEWEST_REPEATS and chars >= _SHORTEST_RUN_CHARS:
            mark = placeholder(f"that line {times - 1} times more")
            run = [line, mark]
        lines += run
    return "\n".join(lines)
