"""A claim is one part of a step that the agent still works from, and that a rewrite should therefore keep whole."""

from collections.abc import Set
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


def keeps_call(kept: Set[Key], call_id: str) -> bool:
    """Whether a call's arguments stay whole, in a step that keeps its shape."""
    return ("call", call_id) in kept or ("written", call_id) in kept


def on_words(dated: Dated, kind: Kind) -> Claim:
    """Claims the texts of one kind that a step holds in the user's name."""
    key: Key = (kind, "")
    return Claim(dated.step.start, (key,), dated.record.words[kind])


def on_answer(dated: Dated) -> Claim:
    """Claims the model's own prose."""
    key: Key = ("said", "")
    return Claim(dated.step.start, (key,), dated.record.said_tokens)


def on_written(dated: Dated, action: Action) -> Claim:
    """Claims only an edit's new text, which a digest can hold."""
    key: Key = ("written", action.id)
    return Claim(dated.step.start, (key,), action.written_tokens)


def on_action(dated: Dated, action: Action, *parts: What) -> Claim:
    """Claims parts of an action. Its step then keeps its shape, so the claim also bears a share of the prose."""
    sizes = {
        "call": action.call_tokens,
        "result": action.result_tokens,
        "errors": min(action.result_tokens, ERRORS_TOKENS),
        "riders": action.rider_tokens,
    }
    record = dated.record
    tokens = _STEP_TOKENS + record.said_tokens // len(record.actions)
    keys = []
    for part in parts:
        keys.append((part, action.id))
        tokens += sizes[part]
    return Claim(dated.step.start, tuple(keys), tokens)
