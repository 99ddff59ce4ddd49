"""The glossary: names that have left the view and are likely to be needed again, letter for letter.

Each mention scores, more if it is recent and much more if the model wrote it in an action. The best scores for their
length get in.
"""

from collections import defaultdict
from collections.abc import Container

from tierwise_core.agents.names import is_name, long_words_in, names_in_preamble, names_of
from tierwise_core.common.counting import CHARS_PER_TOKEN
from tierwise_core.conversation.history import History

SEEN_WEIGHT = 0.3
HALF_WEIGHT_AGE = 30  # messages
_SEPARATOR_CHARS = 4
_MESSAGES_CONSIDERED = 600
_SEEN_TOKENS_CONSIDERED = 150_000


def glossary(history: History, visible: str, tokens: int, left_out: Container[int] = ()) -> list[str]:
    """Picks about `tokens` of names that the `visible` text lacks, from all messages but those `left_out`."""
    scores = _scores(history, left_out)
    shown = {*long_words_in(visible), *names_in_preamble(history)}
    for word in list(shown):
        pieces = _pieces(word)
        if pieces and is_name(word):
            shown.update(pieces)

    chars = int(tokens * CHARS_PER_TOKEN)
    chosen: set[str] = set()
    for name in _best_first(scores):
        if name in shown:
            continue
        chars -= len(name) + 1
        if chars < 0:
            break
        chosen.add(name)
        # A name makes its own pieces needless, as os.path.join does path.join.
        for piece in _pieces(name):
            shown.add(piece)
            if piece in chosen:
                chosen.remove(piece)
                chars += len(piece) + 1
    return sorted(chosen)


def _best_first(scores: dict[str, float]) -> list[str]:
    def worth(name: str) -> float:
        chars = len(name) + _SEPARATOR_CHARS
        return scores[name] / chars

    return sorted(scores, key=worth, reverse=True)


def _scores(history: History, left_out: Container[int]) -> dict[str, float]:
    scores: dict[str, float] = defaultdict(float)
    indexes = range(history.compaction_start, len(history))
    considered = indexes[-_MESSAGES_CONSIDERED:]
    for age, index in enumerate(reversed(considered)):
        is_recent = history.tokens(index + 1) < _SEEN_TOKENS_CONSIDERED
        is_answer = history.info[index].role == "assistant"
        if index in left_out or not (is_recent or is_answer):
            continue
        names = names_of(history, index)
        weight = 1 / (age + HALF_WEIGHT_AGE)
        for name in names.used.split():
            scores[name] += weight
        for name in names.seen.split():
            scores[name] += weight * SEEN_WEIGHT
    return scores


def _pieces(name: str) -> list[str]:
    """Lists the proper prefixes and suffixes of a dotted name or a path."""
    if name.isidentifier():
        return []
    pieces = []
    cut = -1
    segments = name.replace("/", ".").split(".")
    for segment in segments[:-1]:
        cut += len(segment) + 1
        pieces.append(name[:cut])
        pieces.append(name[cut + 1 :])
    return pieces
