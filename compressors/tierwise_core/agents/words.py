"""The kinds of text that come in the user's name. Clients add much there that the user never typed."""

import re
from typing import Literal

from tierwise_core.common.counting import rough_tokens

Kind = Literal[
    "typed",  # by the user, and short
    "paste",  # by the user, and long
    "plan",
    "skill",  # or any other standing instructions
    "report",  # of a sub-agent
    "setting",  # the client's account of the folder, the shell and the like
    "aside",  # a remark of the client's, which matters only when it is made
    "media",
]

_SHORT_TOKENS = 600
_STARTS: list[tuple[Kind, str]] = [
    ("plan", r"Implement the following plan|<approved_plan>"),
    ("skill", r"Base directory for this skill|<skill[ >]|# AGENTS\.md|<(user_)?instructions>"),
    ("report", r"<(subagent_notification|task-notification)>"),
    ("setting", r"<environment_context>"),
    ("aside", r"<(system-reminder|environment_details|local-command-\w+|ide_\w+|bash-std\w+)>"),
]
_KIND_AT_START = [(kind, re.compile(rf"\s*(?:{pattern})")) for kind, pattern in _STARTS]

# Instructions, and words of the user's, that a client puts inside a reminder or at the end of a tool's result.
_RIDER = re.compile(
    r"<system-reminder>\s*(?:Contents of \S+\.md|Instructions from:|The user sent|The following skills were invoked)"
    r".*?</system-reminder>|<(feedback|answer|user_message)>.*?</\1>",
    re.DOTALL,
)
_RULE = re.compile(
    r"\b(always|never|must|do not|don.?t|from now on|remember|make sure|avoid|prefer|only use|important|rule"
    r"|siempre|nunca|jamás|sempre|toujours|jamais|immer|niemals|всегда|никогда)\b|不要|必须|总是|必ず|絶対|항상|절대",
    re.IGNORECASE,
)
_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "SKILL.md", "AGENTS.override.md", "CLAUDE.local.md")


def kind_of(text: str) -> Kind:
    for kind, start in _KIND_AT_START:
        if start.match(text):
            return _within_aside(text) if kind == "aside" else kind
    return _typed(text)


def riders(result: str) -> list[str]:
    """Finds the instructions and the user's words that ride on a tool's result."""
    if "</" not in result:
        return []
    return [found[0] for found in _RIDER.finditer(result)]


def states_a_rule(text: str) -> bool:
    """Guesses whether a message lays down a rule. It only orders what gives way when not all of them fit."""
    return _RULE.search(text) is not None


def holds_instructions(path: str) -> bool:
    return path.endswith(_INSTRUCTION_FILES)


def _typed(text: str) -> Kind:
    return "typed" if rough_tokens(text) <= _SHORT_TOKENS else "paste"


def _within_aside(text: str) -> Kind:
    """A client may put its remark and the user's words in one text."""
    if not text.rstrip().endswith(">"):
        return _typed(text)
    found = riders(text)
    if not found:
        return "aside"
    return _typed(text) if "The user sent" in found[0][:100] else "skill"
