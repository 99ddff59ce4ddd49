"""Makes a history fit: the ladder, a smaller ladder, a reset, and at last cuts in what is otherwise never shortened."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from tierwise_core.agents.working_state import Room
from tierwise_core.common.transcript import Media, Part, Result, Text, message_id
from tierwise_core.conversation.view import Bucket, View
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
_SMALLEST_SHARE = 100  # tokens, for a message that must be cut
_SHARE_FOR_TEXT = 0.7  # of those, since an excerpt adds marks and error lines
_SHORTEST_CHARS = 200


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
    return Aim(
        ladder=tokens // 2,
        glossary=tokens // 8,
        state=Room(tokens, files=0),
        log=0,
        cut=cut,
    )


def fitted(renderer: Renderer, grader: Grader, start: int, bounds: Bounds, finish: Callable[[View], View]) -> Fitted:
    """Rewrites from `start`, and again in less room if that doesn't fit. `finish` adds what every view must have."""
    history = renderer.history
    opening_end = history.opening_end

    def rewritten(aim: Aim, position: int) -> View:
        aimed = replace(grader, aim=aim)
        return finish(rewrite(renderer, aimed, position))

    view = finish(rewrite(renderer, grader, start))
    size = view.tokens(history)
    if size <= bounds.limit:
        return Fitted(view, start)

    # The newest step or pinned text takes the room.
    fixed = size - _shortened_tokens(renderer, view, grader.end)
    free = bounds.limit - fixed
    if bounds.room is None or size <= bounds.room:
        usable = _with_margin(free)
        if usable > 0:
            smaller = max(_SMALLEST_TARGET, usable)
            view = rewritten(grader.aim.within(smaller), start)
        return Fitted(view, start)

    # The view is too long for the window too.
    if free <= 0:
        free = bounds.room - fixed
    usable = _with_margin(free)
    if usable >= _SMALLEST_LADDER:
        view = rewritten(grader.aim.within(usable), start)
    if view.tokens(history) <= bounds.room:
        return Fitted(view, start)

    smaller = max(_SMALLEST_TARGET, usable)
    target = min(RESET_TARGET, smaller) * 2 // 3
    aim = reset_aim(target, history.newest_start)
    reset = rewritten(aim, opening_end)
    if reset.tokens(history) <= bounds.room:
        return Fitted(reset, opening_end, was_reset=True)

    # Something has to be cut anyway, so the ladder stays if it can.
    room = _with_margin(min(bounds.room, bounds.limit))
    view = _squeezed(renderer, view, room, bounds.refused)
    if view.tokens(history) <= bounds.room:
        return Fitted(view, opening_end)
    view = _squeezed(renderer, reset, room, bounds.refused)
    had_steps = history.newest_start > opening_end
    return Fitted(view, opening_end, was_reset=had_steps)


def _with_margin(tokens: int) -> int:
    return tokens * 3 // 4


def _shortened_tokens(renderer: Renderer, view: View, end: int) -> int:
    """Counts what a smaller aim can shrink: all between the opening and `end`, but for system messages."""
    history = renderer.history
    start = history.opening_end
    tokens = view.tokens(history, start) - view.tokens(history, end)
    for message in history.info[start:end]:
        if message.role == "system":
            tokens -= message.tokens
    return tokens


def _squeezed(renderer: Renderer, view: View, room: int, typed_too: bool) -> View:
    """Excerpts what is otherwise never shortened, until the whole history takes `room` tokens."""
    history = renderer.history
    sizes = _never_shortened(renderer)
    others = view.tokens(history) - sum(sizes.values())
    room -= others
    waiting = len(sizes)
    changed = []
    # The smallest come first, so that what they leave of their shares goes to the larger ones.
    for index in sorted(sizes, key=sizes.__getitem__):
        share = max(_SMALLEST_SHARE, room // waiting)
        bucket = _cut_to(renderer, index, share, typed_too)
        if bucket:
            changed.append(bucket)
            room -= bucket.tokens
        else:
            room -= sizes[index]
        waiting -= 1
    return thinking.after_change(renderer, view.with_buckets(changed))


def _never_shortened(renderer: Renderer) -> dict[int, int]:
    """Returns the tokens of the opening and the newest messages, by their indexes."""
    history = renderer.history
    opening = range(history.compaction_start, history.opening_end)
    newest = range(history.newest_start, len(history))
    sizes = {}
    for index in chain(opening, newest):
        message = history.info[index]
        if index not in history.hidden and message.role != "system":
            sizes[index] = message.tokens
    return sizes


def _cut_to(renderer: Renderer, index: int, share: int, typed_too: bool) -> Bucket | None:
    """Cuts a message down to its share. It gives None for one that fits, or has nothing that may be cut."""
    history = renderer.history
    tokens = history.info[index].tokens
    if tokens <= share:
        return None
    fraction = _SHARE_FOR_TEXT * share / tokens
    placeholder = Placeholder(message_id(index), renderer.readable)
    edits = []
    for part in history.parts(index):
        is_typed = isinstance(part, Text | Media)
        if isinstance(part, Result) or (is_typed and typed_too):
            text = _cut(part, fraction, placeholder)
            edits.append((part, text))
    if not edits:
        return None
    keeps_thinking = not renderer.profile.bound_thinking
    return renderer.edited(index, EXCERPTS, [edits], thinking=keeps_thinking)


def _cut(part: Part, fraction: float, placeholder: Placeholder) -> str:
    if isinstance(part, Media):
        return placeholder(f"{part.kind} left out")
    chars = int(len(part.text) * fraction)
    chars = max(_SHORTEST_CHARS, chars)
    return excerpts.excerpt(part.text, chars, placeholder)
