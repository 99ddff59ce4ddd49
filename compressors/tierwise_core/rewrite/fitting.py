"""Makes a history fit: the ladder, a smaller ladder, a reset, and at last cuts in what is otherwise never shortened."""

from collections.abc import Callable
from typing import NamedTuple

from tierwise_core.common.transcript import Media, Part, Result, Text, message_id
from tierwise_core.conversation.view import View
from tierwise_core.rewrite import thinking
from tierwise_core.rewrite.grading import EVERYTHING, rewrite
from tierwise_core.tiers import excerpts
from tierwise_core.tiers.ladder import EXCERPTS
from tierwise_core.tiers.placeholders import Placeholder
from tierwise_core.tiers.render import Renderer

RESET_TARGET = 4000
_SMALLEST_TARGET = 500
_SMALLEST_LADDER = 1000  # in less, each tier would hold a step or none


class Sizes(NamedTuple):
    target: int
    limit: int
    room: int | None  # in the window
    refused: bool  # the provider has said that it is too long


class Fitted(NamedTuple):
    view: View
    was_reset: bool = False


def fitted(renderer: Renderer, old: View, level: int, sizes: Sizes, cut: int, finish: Callable[[View], View]) -> Fitted:
    """`finish` adds what every view must have."""
    history, (target, limit, room, refused) = renderer.history, sizes
    view = finish(rewrite(renderer, old, level, target, cut))
    if (size := view.tokens(history)) <= limit:
        return Fitted(view)

    # The newest step or pinned text takes the room.
    fixed, ceiling = size - target, room if room is not None and size > room else None
    smaller = min(target, ((limit if limit > fixed or ceiling is None else ceiling) - fixed) * 3 // 4)
    if smaller >= (_SMALLEST_LADDER if ceiling else 1) and target > _SMALLEST_TARGET:
        view = finish(rewrite(renderer, old, level, max(_SMALLEST_TARGET, smaller), cut))
    if ceiling is None or view.tokens(history) <= ceiling:
        return Fitted(view)

    smaller = min(target, RESET_TARGET, max(_SMALLEST_TARGET, smaller))
    reset = finish(rewrite(renderer, old, EVERYTHING, smaller, history.newest_start))
    if reset.tokens(history) <= ceiling:
        return Fitted(reset, was_reset=True)
    # Something has to be cut anyway, so the ladder stays if it can.
    aim = min(ceiling, limit) * 3 // 4
    if (view := _squeezed(renderer, view, aim, refused)).tokens(history) <= ceiling:
        return Fitted(view)
    return Fitted(_squeezed(renderer, reset, aim, refused), was_reset=history.newest_start > history.opening_end)


def _squeezed(renderer: Renderer, view: View, room: int, typed_too: bool) -> View:
    """Excerpts what is otherwise never shortened, largest first, until the whole history takes `room` tokens."""
    history, profile, readable = renderer.history, renderer.profile, renderer.readable
    kinds = (Result, Text, Media) if typed_too else (Result,)
    indexes = [*range(history.compaction_start, history.opening_end), *range(history.newest_start, len(history))]
    indexes = [index for index in indexes if history.info[index].role != "system" and index not in history.hidden]
    room -= view.tokens(history) - sum(history.info[index].tokens for index in indexes)
    changed = []
    for done, index in enumerate(sorted(indexes, key=lambda index: history.info[index].tokens)):
        share, tokens = max(100, room // (len(indexes) - done)), history.info[index].tokens
        parts = [part for part in history.parts(index) if isinstance(part, kinds)]
        if tokens > share and parts:
            placeholder = Placeholder(message_id(index), readable)
            edits = [(part, _cut(part, 0.7 * share / tokens, placeholder)) for part in parts]
            changed.append(renderer.edited(index, EXCERPTS, [edits], thinking=not profile.bound_thinking))
            tokens = changed[-1].tokens
        room -= tokens
    return thinking.after_change(renderer, view.with_buckets(changed))


def _cut(part: Part, fraction: float, placeholder: Placeholder) -> str:
    if isinstance(part, Media):
        return placeholder(f"{part.kind} left out")
    return excerpts.excerpt(part.text, max(200, int(len(part.text) * fraction)), placeholder)
