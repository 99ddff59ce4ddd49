"""The parts of a history that say what the job is: the user's words, the plan, the todos, instructions and reports.

Each function lists its claims with the most needed first. A part stays while its task runs, and in any case for its
lifetime, which is in the model's answers.
"""

from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

from tierwise_core.agents import claims, endings, words
from tierwise_core.agents.actions import Action
from tierwise_core.agents.claims import Claim
from tierwise_core.agents.timeline import Dated

TASK_LIFE = 32  # for pastes, instructions and failures
PLAN_LIFE = 64  # a plan or a todo list is carried out over several of the user's messages
REPORT_LIFE = 16
_MEDIA_LIFE = 8
_MOST_OFFERS = 3
_MOST_FAILURES = 2
_TELLING_TOKENS = 40  # a shorter result only says that a skill or a sub-agent has been started

Timeline = Sequence[Dated]


def task_in_hand(timeline: Timeline) -> Iterator[Claim]:
    """Claims the message that set the present task, and the user's newest, however long they are."""
    spoken = []
    for dated in timeline:
        if dated.is_in_task and dated.record.typed_tokens:
            spoken.append(dated)
    if not spoken:
        return
    for dated in (spoken[-1], spoken[0]):
        for kind in dated.record.words:
            if kind in ("typed", "paste"):
                yield claims.on_words(dated, kind)


def users_words(timeline: Timeline) -> list[Claim]:
    """Claims every short message, answer and refusal. Early rules and late ones both matter, so the ends come first."""
    rules: list[Claim] = []
    others: list[Claim] = []
    for dated in timeline:
        if dated.record.states_a_rule:
            rules += _users_words_in(dated)
        else:
            others += _users_words_in(dated)
    return _from_both_ends(rules) + _from_both_ends(others)


def _users_words_in(dated: Dated) -> Iterator[Claim]:
    if "typed" in dated.record.words:
        yield claims.on_words(dated, "typed")
    for action in dated.record.actions:
        if action.role == "ask":
            yield claims.on_action(dated, action, "call", "result")
        elif action.ending == endings.REFUSED:
            yield claims.on_action(dated, action, "result")


def todos(timeline: Timeline) -> Iterator[Claim]:
    """Claims the newest of each todo list, and the single items that are still open."""
    seen = set()
    for dated in _live(timeline, PLAN_LIFE):
        for action in _done(dated):
            if action.todo_list and action.todo_list not in seen:
                seen.add(action.todo_list)
                yield claims.on_action(dated, action, "call")
    yield from _open_items(timeline)


def _open_items(timeline: Timeline) -> Iterator[Claim]:
    finished = set()
    for dated in _live(timeline, 2 * PLAN_LIFE):
        for action in _done(dated):
            if action.role != "task":
                continue
            if action.is_finished:
                finished.add(action.task)
            elif action.task not in finished:
                yield claims.on_action(dated, action, "call", "result")


def plan(timeline: Timeline) -> list[Claim]:
    """Claims the approved plan, whether it came as a message or through a tool."""
    for dated in _live(timeline, PLAN_LIFE):
        if "plan" in dated.record.words:
            return [claims.on_words(dated, "plan")]
        for action in _done(dated):
            if action.role != "plan":
                continue
            if action.echoes_call:
                return [claims.on_action(dated, action, "result")]
            return [claims.on_action(dated, action, "call", "result")]
    return []


def offers(timeline: Timeline) -> Iterator[Claim]:
    """Claims the answers that the user replied to in this task, since "do 2" means nothing without its list."""
    replied_to = []
    has_typed = False
    for newer, dated in pairwise(timeline):
        if newer.step.role == "assistant":
            has_typed = False
        has_typed |= newer.record.typed_tokens > 0
        if has_typed and dated.record.is_answer:
            replied_to.append(claims.on_answer(dated))
        if replied_to and not dated.is_in_task:
            break
    ends = replied_to[:1] + replied_to[-1:]
    ends_first = dict.fromkeys(ends + replied_to)
    yield from islice(ends_first, _MOST_OFFERS)


def instructions(timeline: Timeline) -> Iterator[Claim]:
    """Claims loaded skills and nested AGENTS.md files, and the client's newest account of its setting."""
    yield from _skills(timeline)
    for dated in _live(timeline, 2 * PLAN_LIFE):  # a client sends riders only once
        for action in dated.record.actions:
            if action.rider_tokens:
                yield claims.on_action(dated, action, "riders")
    for dated in timeline:
        if "setting" in dated.record.words:
            yield claims.on_words(dated, "setting")
            return


def _skills(timeline: Timeline) -> Iterator[Claim]:
    seen = set()
    for dated in _live(timeline, TASK_LIFE):
        if "skill" in dated.record.words:
            yield claims.on_words(dated, "skill")
        for action in dated.record.actions:
            if _returns_instructions(action) and action.output_hash not in seen:
                seen.add(action.output_hash)
                yield claims.on_action(dated, action, "result")


def failures(timeline: Timeline) -> list[Claim]:
    """Claims the errors of the last checks that failed, and have not been run again."""
    run_again = set()
    failing = []
    for dated in _live(timeline, TASK_LIFE):
        for action in reversed(dated.record.actions):
            if action.check_failed and action.check not in run_again:
                failing.append(claims.on_action(dated, action, "errors"))
            if action.check_failed or action.ending != endings.RUNNING:
                run_again.add(action.check)
    return failing[:_MOST_FAILURES]


def pastes(timeline: Timeline) -> Iterator[Claim]:
    """Claims the long messages and the pictures of recent tasks."""
    for dated in timeline:
        kinds = dated.record.words
        if "paste" in kinds and dated.is_live(TASK_LIFE):
            yield claims.on_words(dated, "paste")
        if "media" in kinds and dated.is_live(_MEDIA_LIFE):
            yield claims.on_words(dated, "media")


def reports(timeline: Timeline) -> Iterator[Claim]:
    """Claims what sub-agents have reported, whether as a message or as a call's result."""
    for dated in _live(timeline, REPORT_LIFE):
        if "report" in dated.record.words:
            yield claims.on_words(dated, "report")
        for action in _done(dated):
            if action.role == "report" and action.result_tokens > _TELLING_TOKENS:
                yield claims.on_action(dated, action, "result")


def _live(timeline: Timeline, answers: int) -> Iterator[Dated]:
    """Yields the steps of the present task, and any others that are no more than this many answers old."""
    for dated in timeline:
        if not dated.is_live(answers):
            return
        yield dated


def _done(dated: Dated) -> Iterator[Action]:
    """Yields the actions of a step that did not fail, the last first."""
    for action in reversed(dated.record.actions):
        if not action.ending.failed:
            yield action


def _returns_instructions(action: Action) -> bool:
    if action.ending.failed:
        return False
    if action.role == "skill":
        return action.result_tokens > _TELLING_TOKENS
    return action.role == "read" and any(map(words.holds_instructions, action.paths))


def _from_both_ends(newest_first: Sequence[Claim]) -> list[Claim]:
    alternating: list[Claim] = []
    for pair in zip(newest_first, reversed(newest_first), strict=True):
        alternating += pair
    return list(dict.fromkeys(alternating))
