"""Results other than files that the model still needs: those that it has just got, fetched twice, or keeps quoting."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tierwise_core.agents import claims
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
            is_output = action.role in ("run", "poll", "other") and dated.age <= OUTPUT_LIFE
            if is_material or is_output:
                yield claims.on_action(dated, action, "result")._replace(is_passing=True)


def fetched_again(timeline: Sequence[Dated]) -> Iterator[Claim]:
    """Claims each long result of this task that the model had been given before."""
    newest: dict[bytes, Claim | None] = {}
    for dated in timeline:
        for action in reversed(dated.record.actions):
            if action.role not in ("run", "other") or action.check or action.result_tokens < _LONG_TOKENS:
                continue
            if action.output_hash not in newest:
                claim = claims.on_action(dated, action, "result") if dated.is_in_task else None
                newest[action.output_hash] = claim
            elif later := newest[action.output_hash]:
                yield later


def still_quoted(history: History, timeline: Sequence[Dated]) -> Iterator[Claim]:
    """Claims the results from which the model's recent calls keep taking different names, such as a record's ids."""
    lookups = [dated for dated in timeline[:_SOURCES_SEARCHED] if _is_lookup(dated)]
    if not lookups:
        return
    seen = {dated.step.start: _seen_in(history, dated) for dated in lookups}
    quoted: set[str] = set()
    quoting_steps: Counter[int] = Counter()
    for dated in timeline:
        if dated.age > _RECENT_ANSWERS:
            break
        used = set(names_of(history, dated.step.start).used.split()) - quoted
        quoted |= used
        quoting_steps.update(start for start in seen if start < dated.step.start and used & seen[start])

    for dated in lookups:
        if quoting_steps[dated.step.start] >= _QUOTING_STEPS:
            for action in dated.record.actions:
                if action.role == "other":
                    yield claims.on_action(dated, action, "result")._replace(is_passing=True)


def _is_lookup(dated: Dated) -> bool:
    return any(action.role == "other" and not action.ending.failed for action in dated.record.actions)


def _seen_in(history: History, dated: Dated) -> set[str]:
    names: set[str] = set()
    for index in range(dated.step.start + 1, dated.step.end):
        names.update(names_of(history, index).seen.split())
    return names
