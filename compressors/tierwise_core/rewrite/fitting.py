"""Makes a history fit: the ladder, a smaller ladder, a reset, and at last cuts in what is otherwise never shortened."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tierwise_core.agents.working_state import Room
from tierwise_core.common.transcript import Media, Part, Result, Text, message_id
from tierwise_core.conversation.view import View
from tierwise_core.rewrite import thinking
from tierwise_core.rewrite.assembling import rewrite
from tierwise_core.rewrite.grading import Aim, Grader
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.ladder import EXCERPTS
from tierwise_core.tiers.placeholders import Placeholder
from tierwise_core.tiers.render import Renderer

RESET_TARGET = 4000
_SMALLEST_TARGET = 500
_SMALLEST_LADDER = 1000  # in less, each tier would hold a step or none


class Bounds(NamedTuple):
    limit: int
    room: int | None  # in the window
    refused: bool  # the provider has said that it is too long


class Fitted(NamedTuple):
    view: View
    start: int  # of what was written anew
    was_reset: bool = False


def reset_aim(tokens: int, cut: int) -> Aim:
    """Aims at a summary with the job beside it, and no files."""
    return Aim(ladder=tokens // 2, glossary=tokens // 8, state=Room(tokens, files=0), log=0, cut=cut)


def fitted(renderer: Renderer, grader: Grader, start: int, bounds: Bounds, finish: Callable[[View], View]) -> Fitted:
    """Rewrites from `start`, and again in less room if that doesn't fit. `finish` adds what every view must have."""
    history = renderer.history
    view = finish(rewrite(renderer, grader, start))
    size = view.tokens(history)
    if size <= bounds.limit:
        return Fitted(view, start)

    # The newest step or pinned text takes the room.
    fixed = size - _shortened_tokens(renderer, view)
    ceiling = bounds.room if bounds.room is not None and size > bounds.room else None
    free = bounds.limit - fixed
    if ceiling is not None and free <= 0:
        free = ceiling - fixed
    smaller = max(_SMALLEST_TARGET, free * 3 // 4)
    if free * 3 // 4 >= (_SMALLEST_LADDER if ceiling else 1):
        view = finish(rewrite(renderer, replace(grader, aim=grader.aim.within(smaller)), start))
    if ceiling is None or view.tokens(history) <= ceiling:
        return Fitted(view, start)

    aim = reset_aim(min(RESET_TARGET, smaller) * 2 // 3, history.newest_start)
    reset = finish(rewrite(renderer, replace(grader, aim=aim), history.opening_end))
    if reset.tokens(history) <= ceiling:
        return Fitted(reset, history.opening_end, was_reset=True)

    # Something has to be cut anyway, so the ladder stays if it can.
    room = min(ceiling, bounds.limit) * 3 // 4
    view = _squeezed(renderer, view, room, bounds.refused)
    if view.tokens(history) <= ceiling:
        return Fitted(view, history.opening_end)
    had_steps = history.newest_start > history.opening_end
    return Fitted(_squeezed(renderer, reset, room, bounds.refused), history.opening_end, had_steps)


def _shortened_tokens(renderer: Renderer, view: View) -> int:
    """Counts what a smaller aim can shrink: all between the opening and the newest step, but for system messages."""
    history = renderer.history
    between = view.tokens(history, history.opening_end) - view.tokens(history, history.newest_start)
    older = history.info[history.opening_end : history.newest_start]
    return between - sum(message.tokens for message in older if message.role == "system")


def _squeezed(renderer: Renderer, view: View, room: int, typed_too: bool) -> View:
    """Excerpts what is otherwise never shortened, until the whole history takes `room` tokens."""
    history = renderer.history
    kinds = (Result, Text, Media) if typed_too else (Result,)
    indexes = _never_shortened(renderer)
    room -= view.tokens(history) - sum(history.info[index].tokens for index in indexes)
    changed = []
    for done, index in enumerate(indexes):
        share = max(100, room // (len(indexes) - done))
        tokens = history.info[index].tokens
        parts = [part for part in history.parts(index) if isinstance(part, kinds)]
        if tokens > share and parts:
            placeholder = Placeholder(message_id(index), renderer.readable)
            edits = [(part, _cut(part, 0.7 * share / tokens, placeholder)) for part in parts]
            changed.append(renderer.edited(index, EXCERPTS, [edits], thinking=not renderer.profile.bound_thinking))
            tokens = changed[-1].tokens
        room -= tokens
    return thinking.after_change(renderer, view.with_buckets(changed))


def _never_shortened(renderer: Renderer) -> list[int]:
    """Lists the opening and the newest messages, smallest first, so that what they leave goes to the larger ones."""
    history = renderer.history
    opening = range(history.compaction_start, history.opening_end)
    newest = range(history.newest_start, len(history))
    shown = [index for index in (*opening, *newest) if index not in history.hidden]
    indexes = [index for index in shown if history.info[index].role != "system"]
    return sorted(indexes, key=lambda index: history.info[index].tokens)


def _cut(part: Part, fraction: float, placeholder: Placeholder) -> str:
    if isinstance(part, Media):
        return placeholder(f"{part.kind} left out")
    chars = max(200, int(len(part.text) * fraction))
    return excerpts.excerpt(part.text, chars, placeholder)
