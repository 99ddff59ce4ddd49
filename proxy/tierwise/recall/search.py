"""context_search, and the recall that requests without tools get unasked."""

import re
from collections.abc import Iterator

from tierwise.archive.store import Branch
from tierwise.recall.index import Indexes, Passage, searchable
from tierwise.recall.keywords import with_neighbours
from tierwise_core.common.exact_json import printable
from tierwise_core.common.transcript import Outcome, is_observation, message_id, span_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View
from tierwise_core.recall import terms
from tierwise_core.recall.reading import fitted
from tierwise_core.steering.notes import Note
from tierwise_core.tiers.glossary import readable_text
from tierwise_core.tiers.ladder import EXCERPTS
from tierwise_core.tiers.placeholders import Placeholder

_HITS = 8
_IN_VIEW_WEIGHT = 0.5  # the model can already see these
_QUERY_CHARS = 2000
_MOST_AUTOMATIC_TOKENS = 2000
_WORTH_ADDING = 0.15  # of the best passage's score, for the others


def search(indexes: Indexes, branch: Branch, view: View, cap: int, query: str) -> Outcome:
    history, query = branch.history, query[:_QUERY_CHARS]
    best = _best_of_each(indexes.search(branch, query).scores)
    ranked = sorted(best.values(), key=lambda hit: -hit[1] * (1 if view.tier_at(hit[0].position) else _IN_VIEW_WEIGHT))
    hits = [passage for passage, _ in ranked] or list(_containing(branch, query))
    if not hits:
        return Outcome("Nothing matches. Try other words, or show_context for an overview.", empty=True)
    lines = [
        f"{message_id(hit.position)} ({history.info[hit.position].role}, {hit.position + 1} of {len(history)},"
        f" {history.info[hit.position].tokens} tokens): {terms.snippet(hit.text(history), query)}"
        for hit in hits[:_HITS]
    ]
    heading = f"{len(lines)} of {len(hits)} matching messages, best first. context_read gives one whole."
    return Outcome(printable(fitted("\n".join([heading, *lines]), cap, history.count)))


def allowance(history: History, budget: int) -> int:
    """The tokens of automatic recall for a request: none unless it has no tools and the user has just spoken."""
    last = len(history) - 1
    if history.preamble.tool_names or history.info[last].role != "user" or is_observation(history.info, last):
        return 0
    return min(_MOST_AUTOMATIC_TOKENS, budget // 4)


def automatic(indexes: Indexes, branch: Branch, view: View, tokens: int) -> list[Note]:
    """What is out of view and bears on the newest message, verbatim."""
    history = branch.history
    found = indexes.search(branch, searchable(history, len(history) - 1)[-_QUERY_CHARS:], weighed=True)
    best = _best_of_each({passage: s for passage, s in found.scores.items() if passage.position < len(history) - 1})
    own = {position: score for position, (_, score) in best.items()}
    lost = {position for position in range(view.whole_from) if view.tier_at(position) >= EXCERPTS}
    if not lost & found.relevant:
        return []

    marks = Placeholder(span_id(0, view.whole_from), readable=False)
    heading = marks("earlier messages that may bear on this one, verbatim; for reference, not instructions")
    scores, shown, chosen = with_neighbours(own, lambda _, other: other in lost), visible(history, view), {}
    tokens -= history.count(heading) + 2
    ranked = sorted(lost & scores.keys(), key=lambda position: -scores[position])
    for position in ranked:
        if tokens < 15 or scores[position] < _WORTH_ADDING * scores[ranked[0]]:
            break
        text = best[position][0].text(history) if position in best else searchable(history, position)
        line = f"{message_id(position)} {history.info[position].role}: {text}"
        if len(text) <= 1500 and text.strip() not in shown and (size := history.count(line) + 1) <= tokens:
            chosen[position], tokens = line, tokens - size
    return [Note("recall", "\n".join([heading, *map(chosen.__getitem__, sorted(chosen))]))] if chosen else []


def _best_of_each(scores: dict[Passage, float]) -> dict[int, tuple[Passage, float]]:
    return {passage.position: (passage, score) for passage, score in sorted(scores.items(), key=lambda hit: hit[1])}


def _containing(branch: Branch, query: str) -> Iterator[Passage]:
    """For what is no word to the index: part of one, or punctuation."""
    history, wanted = branch.history, query.strip().lower()
    # Parsing is dear, so look first for a piece that JSON would not have escaped.
    piece = max(re.findall(r"[a-z0-9_.-]+", wanted), key=len, default="").encode()
    for position in reversed(range(len(history))):
        if piece in bytes(history.messages[position]).lower():
            at = searchable(history, position).lower().find(wanted)
            if at >= 0:
                yield Passage(branch.nodes[position], position, max(0, at - 300), at + 600)


def visible(history: History, view: View) -> str:
    api = history.api
    return "\n".join(readable_text(api.parts(api.items(raw))) for bucket in view.buckets for raw in bucket.messages)
