"""Results other than files that the model still needs: those that it has just got, fetched twice, or keeps quoting."""

from collections.abc import Iterator, Sequence

from tierwise_core.agents import claims
from tierwise_core.agents.actions import Action
from tierwise_core.agents.claims import Claim
from tierwise_core.agents.names import names_of
from tierwise_core.agents.timeline import Dated
from tierwise_core.conversation.history import History

_LONG_TOKENS = 300  # a shorter result loses little in an excerpt
OUTPUT_LIFE = 2  # answers, for a command's or a search's output
_RECENT_ANSWERS = 10
_SOURCES_SEARCHED = 100  # steps
_QUOTING_STEPS = 2


def just_fetched(timeline: Sequence[Dated]) -> Iterator[Claim]:
    """Claims the task's newest results. What an app's own tools return is its agent's material, as files are."""
    for dated in timeline:
        if not dated.is_in_task or dated.age > _RECENT_ANSWERS:
            return
        for action in dated.record.actions:
            is_material = action.role == "other" and not action.is_known
            is_output = action.role in ("run", "poll", "other")
            if is_material or (is_output and dated.age <= OUTPUT_LIFE):
                yield _passing(dated, action)


def fetched_again(timeline: Sequence[Dated]) -> Iterator[Claim]:
    """Claims each long result of this task that the model had been given before."""
    newest: dict[bytes, Claim] = {}
    for dated in timeline:
        for action in reversed(dated.record.actions):
            if not _is_long_output(action):
                continue
            if action.output_hash in newest:
                yield newest[action.output_hash]
            elif dated.is_in_task:
                newest[action.output_hash] = claims.on_action(dated, action, "result")


def still_quoted(history: History, timeline: Sequence[Dated]) -> Iterator[Claim]:
    """Claims the results from which the model's recent calls keep taking different names, such as a record's ids."""
    lookups = list(filter(_is_lookup, timeline[:_SOURCES_SEARCHED]))
    if not lookups:
        return
    newly_used = _newly_used(history, timeline)
    for dated in lookups:
        if _quoting_steps(history, dated, newly_used) < _QUOTING_STEPS:
            continue
        for action in dated.record.actions:
            if action.role == "other":
                yield _passing(dated, action)


def _newly_used(history: History, timeline: Sequence[Dated]) -> dict[int, set[str]]:
    """Finds, by the start of each recent step, the names that its calls use and no later step's do."""
    by_start = {}
    later: set[str] = set()
    for dated in timeline:
        if dated.age > _RECENT_ANSWERS:
            break
        start = dated.step.start
        used = names_of(history, start).used.split()
        by_start[start] = set(used) - later
        later.update(used)
    return by_start


def _quoting_steps(history: History, source: Dated, newly_used: dict[int, set[str]]) -> int:
    """Counts the later steps that take a name from a step's results."""
    step = source.step
    seen: set[str] = set()
    for index in range(step.start + 1, step.end):
        names = names_of(history, index)
        seen.update(names.seen.split())
    count = 0
    for start, used in newly_used.items():
        if start > step.start and used & seen:
            count += 1
    return count


def _is_long_output(action: Action) -> bool:
    if action.role not in ("run", "other") or action.check:
        return False
    return action.result_tokens >= _LONG_TOKENS


def _is_lookup(dated: Dated) -> bool:
    others = [action for action in dated.record.actions if action.role == "other"]
    return not all(action.ending.failed for action in others)


def _passing(dated: Dated, action: Action) -> Claim:
    claim = claims.on_action(dated, action, "result")
    return claim._replace(is_passing=True)
