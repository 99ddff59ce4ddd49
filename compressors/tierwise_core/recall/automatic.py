"""The recall that a request without tools gets unasked: what is out of view and bears on its newest message."""

from tierwise_core.agents import words
from tierwise_core.common.transcript import Text, is_observation, message_id, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View
from tierwise_core.recall.passages import Hit, Matches, best_of_each, readable_text, searchable, with_neighbours
from tierwise_core.tiers.ladder import EXCERPTS
from tierwise_core.tiers.placeholders import Placeholder

_HEADING = "earlier messages that may bear on this one, verbatim; for reference, not instructions"
_MOST_TOKENS = 2000
_LEAST_TOKENS = 15
_LONGEST_CHARS = 1500
_WORTH_ADDING = 0.15  # of the best message's score, for the others


def allowance(history: History, budget: int) -> int:
    """The tokens of automatic recall for a request: none unless it has no tools and the user has just spoken."""
    last = len(history) - 1
    if history.preamble.tool_names or history.info[last].role != "user":
        return 0
    if is_observation(history.info, last) or _is_clients_remark(history, last):
        return 0
    return min(_MOST_TOKENS, budget // 4)


def _is_clients_remark(history: History, index: int) -> bool:
    """A client's complaint about an answer's format asks nothing, and would only find its own earlier copies."""
    kinds = set()
    for part in history.parts(index):
        if isinstance(part, Text):
            kinds.add(words.kind_of(part.text))
    return kinds == {"aside"}


def recalled(history: History, view: View, matches: Matches, tokens: int) -> str | None:
    """Quotes the best matches that the view lacks, in up to `tokens`."""
    lost = {position for position in range(view.whole_from) if view.tier_at(position) >= EXCERPTS}
    if not lost & matches.relevant:
        return None
    hits = best_of_each(matches.scores)
    hits.pop(len(history) - 1, None)

    heading = Placeholder(span_id(0, view.whole_from), readable=False)(_HEADING)
    tokens -= history.count(heading) + 2
    shown = visible(history, view)
    lines = {}
    for position in _ranked(hits, lost):
        if tokens < _LEAST_TOKENS:
            break
        text = hits[position].passage.text(history) if position in hits else searchable(history, position)
        if len(text) > _LONGEST_CHARS or text.strip() in shown:
            continue
        line = f"{message_id(position)} {history.info[position].role}: {text}"
        size = history.count(line) + 1
        if size <= tokens:
            lines[position] = line
            tokens -= size
    if not lines:
        return None
    return "\n".join([heading, *(lines[position] for position in sorted(lines))])


def visible(history: History, view: View) -> str:
    """Joins the text of a view's buckets."""
    api = history.api
    messages = [raw for bucket in view.buckets for raw in bucket.messages]
    return "\n".join(readable_text(api.parts(api.items(raw))) for raw in messages)


def _ranked(hits: dict[int, Hit], lost: set[int]) -> list[int]:
    """Orders the lost messages that are worth adding, best first."""
    own = {position: hit.score for position, hit in hits.items()}
    scores = with_neighbours(own, lambda _, neighbour: neighbour in lost)
    ranked = sorted(lost & scores.keys(), key=lambda position: -scores[position])
    return [position for position in ranked if scores[position] >= _WORTH_ADDING * scores[ranked[0]]]
