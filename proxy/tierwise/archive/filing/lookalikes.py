"""Tells people apart whose messages are the same.

Each has a root of their own in the tree, so they share no node, and nothing that hangs on one. A request goes to the
root that has its persona: its system text, and its session. Where none has, a client has changed its system text or a
stranger has come. If we can't tell whose it is, it starts anew, since that shows nobody what is another's.
"""

from collections import defaultdict
from collections.abc import Sequence

from tierwise.archive.databases.database import Connection, presumed
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.filing import echoes, lookups
from tierwise.archive.filing.lookups import Row
from tierwise.archive.tables import blobs
from tierwise.archive.tables.tree import Branch
from tierwise_core.common import format2
from tierwise_core.common.format2 import Place
from tierwise_core.conversation import personas
from tierwise_core.conversation.history import History, preamble_json

_OPENED_BY_ANOTHER = """SELECT COUNT(*) FROM nodes n JOIN requests r ON r.conversation = n.conversation AND r.number = 1
    WHERE n.id = ? AND (preamble <> ? OR persona <> ?)"""


def claim_root(db: Connection, branch: Branch) -> None:
    """Places a branch that goes on from nothing. The scope's root is for the first who opens with its message."""
    was_taken = int(bool(branch.place.root))
    values = [branch.trails[0], branch.preamble_key, branch.persona]
    (is_taken,) = presumed(db, _OPENED_BY_ANOTHER, values, (was_taken,))
    branch.move(branch.own_place if is_taken else Place())


def foresee(questions: Questions, branch: Branch, rows: str) -> None:
    """Foresees `claim_root`, and `whose` if these rows are under several roots, of which none is the branch's own."""
    questions.ask(_OPENED_BY_ANOTHER, [branch.trails[0], branch.preamble_key, branch.persona])
    are_many = f"(SELECT COUNT(DISTINCT place) FROM {rows}) > 1"
    are_others = f"NOT EXISTS (SELECT FROM {rows} WHERE persona = ?)"
    blobs.foresee(questions, f"SELECT preamble FROM {rows} WHERE {are_many} AND {are_others}", [branch.persona])


def is_own(branch: Branch, row: Row) -> bool:
    """Whether a request has the branch's persona. One of format 1 has none, so its preamble counts."""
    if row.persona is None:
        return row.preamble_key == branch.preamble_key
    return row.persona == branch.persona


def is_kin(branch: Branch, row: Row) -> bool:
    """Whether a request has the branch's system text, or is of its session, or is what the client names."""
    return any(_kinship(branch, row))


def is_beyond_doubt(branch: Branch, row: Row) -> bool:
    """Whether more than the system text, which many may share, says that a request is the same person's."""
    return row.conversation == branch.named_conversation or is_own(branch, row) or _is_same_session(branch, row)


def without_strangers(branch: Branch, answered: Sequence[Row]) -> list[Row]:
    """Leaves out those who merely got the same answer as the branch's own request, even under the same root."""
    own_answers = {row.answer_key for row in answered if row.answer_key and is_own(branch, row)}
    return [row for row in answered if row.answer_key not in own_answers or is_beyond_doubt(branch, row)]


def likelier_than(db: Connection, branch: Branch, whole: Row, answered: Sequence[Row]) -> list[Row]:
    """Returns those of the requests that got a history's answers which are more likely its own than `whole` is."""
    # One who is a step ahead may have sent the very same window, and anyone an opening that this client had wrapped.
    if _is_repeated(branch, whole) or whole.is_opening:
        waiting = [row for row in answered if row.is_tip and is_own(branch, row)]
        if waiting:
            return waiting
    if all(row.place.root == whole.place.root for row in answered):
        return []
    return [row for row in whose(db, branch, [whole, *answered]) if row.place.root != whole.place.root]


def has_told(history: History, end: int) -> bool:
    """Whether the messages up to `end` hold an answer that another person is unlikely to have had."""
    return any(echoes.is_telling(history, index) for index in range(end) if history.info[index].role == "assistant")


def only_opens_alike(branch: Branch, whole: Row) -> bool:
    """Whether a fork from this request shares only a start that several have sent, such as a greeting and its reply."""
    answers = sum(info.role == "assistant" for info in branch.history.info[: whole.position])
    was_sent_again = whole.number > answers + 1
    return was_sent_again and not has_told(branch.history, whole.position)


def whose(db: Connection, branch: Branch, found: Sequence[Row]) -> list[Row]:
    """Returns those of the requests that are under the root to which a branch belongs, or none."""
    by_root = defaultdict(list)
    for row in found:
        if not _is_anothers(branch, row):
            by_root[row.place.root].append(row)
    families = list(by_root.values())

    kin = [family for family in families if any(is_kin(branch, row) for row in family)]
    if len(kin) > 1:
        return max(kin, key=lambda family: max(_rank(branch, row) for row in family))
    if kin:
        return kin[0]
    family = _most_alike(db, branch, families) if len(families) > 1 else next(iter(families), [])
    return family if any(_is_open_to_change(branch, row) for row in family) else []


def _kinship(branch: Branch, row: Row) -> tuple[bool, ...]:
    """Lists the signs that a request is the same person's, the strongest first."""
    return (
        row.conversation == branch.named_conversation,
        is_own(branch, row),
        _is_same_session(branch, row),
        row.persona is not None and format2.has_same_text(row.persona, branch.persona),
    )


def _is_same_session(branch: Branch, row: Row) -> bool:
    return branch.session is not None and branch.session in (row.session, row.later_session)


def _rank(branch: Branch, row: Row) -> tuple[float, ...]:
    """Returns a key by which the request that is likeliest to be the branch's own sorts last."""
    is_waiting = row.is_tip and (row.answer_key is None or not _is_repeated(branch, row))
    has_same_preamble = row.preamble_key == branch.preamble_key
    return (*_kinship(branch, row), _fits(branch, row), has_same_preamble, is_waiting, row.at)


def _is_anothers(branch: Branch, row: Row) -> bool:
    """Whether a request is a stranger's opening. Anyone may send the same one, so the messages prove nothing."""
    if not row.is_opening or row.conversation == branch.named_conversation:
        return False
    if _is_repeated(branch, row):
        if row.answer_key is None:  # it may be tried again, a moment later or with another model
            return not (is_own(branch, row) or _is_same_session(branch, row))
        is_regenerated = row.preamble_key == branch.preamble_key or _is_same_session(branch, row)
        return not (is_regenerated and is_own(branch, row))
    if row.position > branch.history.opening_end or is_beyond_doubt(branch, row):
        return False
    has_its_answer = echoes.newest(branch.history) is not None and _fits(branch, row)
    if row.session is not None and branch.session is not None:  # it takes both to be resumed in another session
        return not (is_kin(branch, row) and has_its_answer)
    return not (is_kin(branch, row) or has_its_answer)


def _is_repeated(branch: Branch, row: Row) -> bool:
    return row.trail == branch.trails[-1]


def _fits(branch: Branch, row: Row) -> bool:
    """Whether a history has the answer that a request got, as far as we know that."""
    if row.answer_key is None or _is_repeated(branch, row):
        return True
    return row.answer_key in echoes.last_few(branch, start=0)


def _is_open_to_change(branch: Branch, row: Row) -> bool:
    """Whether a request under other system text may go on from this one, or fork from it."""
    return row.is_tip or (not row.is_opening and has_told(branch.history, min(row.position, len(branch.trails))))


def _most_alike(db: Connection, branch: Branch, families: Sequence[list[Row]]) -> list[Row]:
    """Returns the family whose preamble has most of the branch's words, if one stands out."""
    ours = personas.words(preamble_json(branch.history.body))
    # All are compared as they were at the last answer, since one who is ahead may have made the same change of mode.
    is_crowd = len(families) >= lookups.CROWD
    if is_crowd and not all(_is_repeated(branch, row) for family in families for row in family):
        families = [family for family in families if not all(_is_repeated(branch, row) for row in family)]
    earlier = [min(family, key=lambda row: _is_repeated(branch, row)) for family in families]
    preambles = blobs.get(db, [row.preamble_key for row in earlier])
    theirs = [personas.words(preamble) for preamble in preambles]
    scores = []
    for family, words in zip(families, theirs, strict=True):
        is_waiting = any(row.is_tip and not _is_repeated(branch, row) for row in family)
        scores.append((len(words.names & ours.names), len(words.numbers & ours.numbers), is_waiting))
    best = scores.index(max(scores))
    # Where only a number that nobody repeats sets them apart, it is a time or a count, and the latest is the likeliest.
    if scores.count(scores[best]) > 1 and theirs[best].names != ours.names:
        return []
    if is_crowd:  # the right one may not be among them, so the best must match throughout
        common = frozenset.intersection(*(words.names for words in theirs))
        if not theirs[best].names - common <= ours.names:
            return []
    return families[best]
