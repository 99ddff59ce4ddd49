"""The tool context_search: the messages of a history that match a query, each with a snippet."""

import re
from collections.abc import Iterator

from tierwise.archive.store import Branch
from tierwise.recall.index import Indexes
from tierwise_core.common import escapes
from tierwise_core.common.exact_json import printable
from tierwise_core.common.transcript import Outcome, message_id
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View
from tierwise_core.recall import terms
from tierwise_core.recall.passages import QUERY_CHARS, Hit, Passage, best_of_each, searchable
from tierwise_core.recall.reading import fitted

_MOST_HITS = 8
_IN_VIEW_WEIGHT = 0.5  # the model can already see these
_ESCAPE_CHARS = 16  # the most that one character is likely to take
_NEVER_ESCAPED = re.compile(r"[a-z0-9_.-]+")  # by JSON


def search(indexes: Indexes, branch: Branch, view: View, cap: int, query: str) -> Outcome:
    """Answers a query in at most `cap` tokens. Blocks."""
    history = branch.history
    query = query[:QUERY_CHARS]
    hits = best_of_each(indexes.search(branch, query).scores).values()
    ranked = sorted(hits, key=lambda hit: -_worth(hit, view))
    passages = [hit.passage for hit in ranked] or list(_containing(branch, query))
    if not passages:
        return Outcome("Nothing matches. Try other words, or show_context for an overview.", empty=True)

    lines = [_line(history, passage, query) for passage in passages[:_MOST_HITS]]
    heading = f"{len(lines)} of {len(passages)} matching messages, best first. context_read gives one whole."
    text = "\n".join([heading, *lines])
    return Outcome(printable(fitted(text, cap, history.count)))


def _worth(hit: Hit, view: View) -> float:
    if view.tier_at(hit.passage.position):
        return hit.score
    return hit.score * _IN_VIEW_WEIGHT


def _line(history: History, passage: Passage, query: str) -> str:
    position = passage.position
    message = history.info[position]
    about = f"{message.role}, {position + 1} of {len(history)}, {message.tokens} tokens"
    snippet = terms.snippet(passage.text(history), query)
    return f"{message_id(position)} ({about}): {snippet}"


def _containing(branch: Branch, query: str) -> Iterator[Passage]:
    """Scans for what is no word to the index: part of one, or punctuation."""
    history = branch.history
    wanted = query.strip().lower()
    # Parsing is dear, so look first for a piece of the query in the raw bytes.
    piece = max(_NEVER_ESCAPED.findall(wanted), key=len, default="").encode()
    for position in reversed(range(len(history))):
        if piece not in bytes(history.messages[position]).lower():
            continue
        text = searchable(history, position)
        if not _has(text, wanted):
            continue
        for start, end in terms.passages(text):
            end += len(wanted) * _ESCAPE_CHARS  # it may stand across the cut
            if _has(text[start:end], wanted):
                yield Passage(branch.nodes[position], position, start, end)
                break


def _has(text: str, wanted: str) -> bool:
    return any(wanted in layer.lower() for layer in escapes.layers(text))
