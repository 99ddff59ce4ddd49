"""The kinds of text that come in the user's name. Clients add much there that the user never typed."""

import re
from collections.abc import Iterator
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
USERS_OWN: tuple[Kind, ...] = ("typed", "paste", "plan")

_SHORT_TOKENS = 600
_NUDGE_TOKENS = 8  # "ok" or "yes, do 2" carries a task on, where a longer message may start the next
_GO_ON_CHARS = 60
_STARTS: dict[Kind, re.Pattern[str]] = {
    "plan": re.compile(r"\s*(?:Implement the following plan|<approved_plan>)"),
    "skill": re.compile(r"\s*(?:Base directory for this skill|<skill[ >]|# AGENTS\.md|<(user_)?instructions>)"),
    "report": re.compile(r"\s*<(subagent_notification|task-notification)>"),
    "setting": re.compile(r"\s*<(environment|session)_context>"),
    "aside": re.compile(
        r"\s*(?:\[ERROR\] You did not use a tool|Please always provide EXACTLY ONE action"
        r"|Here is (?:a summary of changes in )?the user's editor context)"
    ),
}
_REMARK = re.compile(r"\s*<(?P<tag>system-reminder|environment_details|local-command-\w+|ide_\w+|bash-std\w+)>")
_INTERRUPTION = re.compile(r"\s*(?:\[Request interrupted by user[\w ]*\]|<turn_aborted>[^<]*</turn_aborted>)\s*")
_GO_ON = re.compile(
    r"\b(?:contin[uú]\w*|go (?:on|ahead)|carry on|keep going|proceed|resume|try again"
    r"|sigue|adelante|prossiga|prosegui|vas-y|weiter\w*|продолж\w*|дальше)\b|继续|繼續|続け|続き|계속",
    re.IGNORECASE,
)

# Instructions, and words of the user's, that a client puts inside a reminder or at the end of a tool's result.
_RIDER = re.compile(
    r"<(?P<tag>feedback|answer|user_message|system-reminder(?=>\s*"
    r"(?:Contents of \S+\.md|Instructions from:|The user sent|The following skills were invoked)))>"
    r"|--- Newly Discovered Project Context ---"  # Gemini CLI's, which has no tag
)
_END_OF_CONTEXT = "--- End Project Context ---"
_RULE = re.compile(
    r"\b(always|never|must|do not|don.?t|from now on|remember|make sure|avoid|prefer|only use|important|rule"
    r"|siempre|nunca|jamás|sempre|toujours|jamais|immer|niemals|всегда|никогда)\b|不要|必须|总是|必ず|絶対|항상|절대",
    re.IGNORECASE,
)
_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", "SKILL.md", "AGENTS.override.md", "CLAUDE.local.md")


def kind_of(text: str) -> Kind:
    """Says what a text in the user's name is, by how it starts."""
    for kind, start in _STARTS.items():
        if start.match(text):
            return kind
    if not _is_only_remarks(text):
        return _typed(text)
    first = next(_riders_in(text), None)
    if first is None:
        return "aside"
    if "The user sent" in first[:100]:
        return _typed(text)
    return "skill"


def sets_a_task(text: str) -> bool:
    """Guesses whether the user's words start a new task, and don't only stop the last one or carry it on."""
    if rough_tokens(text) <= _NUDGE_TOKENS or _INTERRUPTION.fullmatch(text):
        return False
    return len(text) > _GO_ON_CHARS or not _GO_ON.search(text)


def riders(result: str) -> list[str]:
    """Finds the instructions and the user's words that ride on a tool's result."""
    if "</" not in result and _END_OF_CONTEXT not in result:
        return []
    return list(_riders_in(result))


def states_a_rule(text: str) -> bool:
    """Guesses whether a message lays down a rule. It only orders what gives way when not all of them fit."""
    return _RULE.search(text) is not None


def holds_instructions(path: str) -> bool:
    return path.endswith(_INSTRUCTION_FILES)


def _typed(text: str) -> Kind:
    return "typed" if rough_tokens(text) <= _SHORT_TOKENS else "paste"


def _is_only_remarks(text: str) -> bool:
    """A client may put the user's words after its remarks or between them, all in one text."""
    end = 0
    while opening := _REMARK.match(text, end):
        end = _end_of_element(text, opening)
        if not end:
            return False
    return end > 0 and not text[end:].strip()


def _riders_in(text: str) -> Iterator[str]:
    never_closed = set()  # so that a text full of open tags is not searched to its end for each
    end = 0
    for opening in _RIDER.finditer(text):
        if opening.start() < end or opening["tag"] in never_closed:
            continue
        end = _end_of_element(text, opening)
        if end:
            yield text[opening.start() : end]
        else:
            never_closed.add(opening["tag"])


def _end_of_element(text: str, opening: re.Match[str]) -> int:
    """Finds the end of the tag that closes an element, or gives 0 if there is none."""
    closing = f"</{opening['tag']}>" if opening["tag"] else _END_OF_CONTEXT
    start = text.find(closing, opening.end())
    if start < 0:
        return 0
    return start + len(closing)
