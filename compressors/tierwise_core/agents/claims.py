"""A claim is one part of a step that the agent still works from, and that a rewrite should therefore keep whole."""

from typing import Literal, NamedTuple

from tierwise_core.agents.actions import Action
from tierwise_core.agents.timeline import Dated
from tierwise_core.agents.words import Kind

What = Literal["call", "written", "result", "errors", "riders", "said"] | Kind
Key = tuple[What, str]  # with the call's id, for a part of an action

ERRORS_TOKENS = 1500  # of a failing check's output
_STEP_TOKENS = 40  # that a step in its own shape takes, besides the parts that it keeps


class Claim(NamedTuple):
    start: int  # of its step
    keys: tuple[Key, ...]
    tokens: int
    is_passing: bool = False  # it will lapse within a few answers


def on_words(dated: Dated, kind: Kind) -> Claim:
    return Claim(dated.step.start, ((kind, ""),), dated.record.words[kind])


def on_answer(dated: Dated) -> Claim:
    return Claim(dated.step.start, (("said", ""),), dated.record.said_tokens)


def on_written(dated: Dated, action: Action) -> Claim:
    """Claims only an edit's new text, which a digest can hold."""
    return Claim(dated.step.start, (("written", action.id),), action.written_tokens)


def on_action(dated: Dated, action: Action, *parts: What) -> Claim:
    sizes = {
        "call": action.call_tokens,
        "result": action.result_tokens,
        "errors": min(action.result_tokens, ERRORS_TOKENS),
        "riders": action.rider_tokens,
    }
    tokens = _STEP_TOKENS + dated.record.said_tokens // len(dated.record.actions)
    tokens += sum(sizes[part] for part in parts)
    return Claim(dated.step.start, tuple((part, action.id) for part in parts), tokens)
