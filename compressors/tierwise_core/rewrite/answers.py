"""Keeps a real answer in view where the order of roles needs one, so that no turn has to be made up."""

from tierwise_core.rewrite import roles
from tierwise_core.rewrite.grading import Graded, Grader
from tierwise_core.tiers import sizes
from tierwise_core.tiers.ladder import SUMMARY
from tierwise_core.tiers.render import Renderer

_LONGEST_ANSWER_BETWEEN = 1000  # tokens
_FIRST_ANSWER_SHARE = 0.25  # of the working state's room


def with_first_answer(renderer: Renderer, grader: Grader, graded: list[Graded]) -> list[Graded]:
    """Where a digest may not follow the opening request, the model's real first step stays between them."""
    history = renderer.history
    if not graded or not history.opening_end:
        return graded
    first, *later = graded
    last_of_opening = history.info[history.opening_end - 1]
    if first.step.start != history.opening_end or not roles.must_stand_between(renderer, last_of_opening.role, "user"):
        return graded
    tokens = sizes.in_own_shape(first.record, first.tier, first.kept)
    share = grader.aim.state.total * _FIRST_ANSWER_SHARE
    if tokens > min(share, _LONGEST_ANSWER_BETWEEN):
        return graded
    return [first._replace(is_collapsed=False), *later]


def with_last_answer(renderer: Renderer, graded: list[Graded], ladder_end: int) -> list[Graded]:
    """Where a user's message may not follow a digest, a ladder that ends before one ends with the real answer."""
    history = renderer.history
    user_follows = ladder_end < len(history) and history.info[ladder_end].role == "user"
    if not user_follows or not roles.must_stand_between(renderer, "user", "user"):
        return graded
    result = []
    for each in graded:
        if each.step.end == ladder_end and each.tier < SUMMARY and _is_short_answer(each):
            each = each._replace(is_collapsed=False)
        result.append(each)
    return result


def with_answers_between(renderer: Renderer, graded: list[Graded]) -> list[Graded]:
    """Where a user's message may not follow a tool's, the model's real answer stays between them."""
    if not roles.must_stand_between(renderer, "tool", "user"):
        return graded
    info = renderer.history.info
    users_messages = _users_messages_shown(renderer, graded)
    result = []
    follows_a_result = False
    for each in graded:
        end = each.step.end
        if follows_a_result and end in users_messages and _is_short_answer(each):
            each = each._replace(is_collapsed=False)
        if not each.is_collapsed:
            follows_a_result = info[end - 1].role == "tool"
        result.append(each)
    return result


def _users_messages_shown(renderer: Renderer, graded: list[Graded]) -> set[int]:
    shown = set()
    for each in graded:
        if each.step.role == "user" and not each.is_collapsed:
            shown.add(each.step.start)
    history = renderer.history
    newest = history.newest_start
    if newest < len(history) and history.info[newest].role == "user":
        shown.add(newest)
    return shown


def _is_short_answer(graded: Graded) -> bool:
    record = graded.record
    return record.is_answer and record.said_tokens <= _LONGEST_ANSWER_BETWEEN
