"""Finds the stored request that a history goes on from.

Most histories repeat their last request whole, so one of their last nodes is where a request ended. A client that
changes its tail sends no request twice. It is known by the start that it shares, and by the answer that it sends back.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tierwise.archive import tree
from tierwise.archive.database import MOST_VALUES, Connection, slots
from tierwise.archive.groups import Group
from tierwise.archive.tree import Branch
from tierwise_core.common import format1, format2
from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.transcript import MessageInfo
from tierwise_core.conversation.history import History
from tierwise_core.conversation.state import State
from tierwise_core.conversation.tails import Overlap
from tierwise_core.steering import rounds

_FIRST_LOOKUP = 8  # nodes; nearly every request extends one of the last few messages
_ANSWERS_TRIED = 4  # the last answer is not always the newest, since some clients put made-up turns behind it
_TELLING_TOKENS = 16  # a shorter answer may well have been given in another conversation too
_RANDOM_ID_CHARS = 16  # some servers merely number their calls
# When the provider last saw a conversation. We answer a typed command ourselves, which keeps no cache alive.
_LAST_SENT = """COALESCE((
    SELECT r.at FROM requests r WHERE r.conversation = conversations.id AND r.action != 'command'
    ORDER BY r.number DESC LIMIT 1
), updated)"""


class Row(NamedTuple):
    """A stored request, with what is needed of its conversation."""

    conversation: str
    number: int
    node: bytes
    position: int
    at: float
    preamble_key: bytes
    view_key: bytes | None
    state: bytes
    answer_key: bytes | None
    tip: bytes
    last_sent: float
    command: str | None
    has_attachments: bool
    session: str | None
    holdout_share: float | None
    is_held_out: int
    later_session: str | None

    @property
    def group(self) -> Group:
        return Group(self.session, self.holdout_share, bool(self.is_held_out))


class Match(NamedTuple):
    """A stored request of which a history repeats only the start."""

    row: Row
    overlap: Overlap
    echo: int | None  # the index of its answer in that history


def answer_key(branch: Branch, raw: Bytes, info: MessageInfo) -> bytes:
    """Returns what an answer and its echo are both known by. Calls count whole, since some servers reuse their ids."""
    api = branch.history.api
    items = api.items(raw)
    likeness = info.identity if api.calls(items) else rounds.key(api, items)
    return format2.answer_key(branch.root, likeness)


def repeated(db: Connection, branch: Branch) -> Row | None:
    """Returns the latest of the longest requests that a history repeats whole."""
    row = _ending_at(db, branch.nodes)
    if row and branch.session not in (None, row.session, row.later_session):
        row = _of_this_session(db, branch, row)
    return _of_this_run(db, branch, row) if row else None


def with_other_tail(db: Connection, branch: Branch, whole: Row | None) -> Match | None:
    """Looks for a later request than `whole`, the one that is repeated, if the history holds answers to later ones."""
    least_shared = whole.position if whole else 0
    echoes = _echoes(branch, start=least_shared + 1)
    if not echoes:
        return None

    known, conversation = _last_known(db, branch)
    matches = []
    for row in _candidates(db, branch, conversation, echoes):
        overlap = tree.overlap(db, branch, row.node, at_most=known)
        if not overlap.shared and not _is_opening_of(row, branch):
            continue
        if not least_shared <= overlap.shared < row.position:
            continue
        echo = echoes.get(row.answer_key) if row.answer_key else None
        if echo is not None and echo >= overlap.shared:
            matches.append(Match(row, overlap, echo))
            break
        matches.append(Match(row, overlap, None))
    return max(reversed(matches), key=lambda match: match.overlap.shared, default=None)


def goes_on(branch: Branch, match: Match, state: State) -> bool:
    """Tells whether a history takes up a request's conversation, or forks from it. `state` is that request's."""
    row = match.row
    shared = match.overlap.shared
    if match.echo is None:
        is_same_but_for_tail = row.position == len(branch.nodes) and shared >= row.position - state.tail
        return is_same_but_for_tail and row.number > 1 and row.answer_key is None  # it is tried again
    if state.tail:
        return True
    info = branch.history.info
    is_earlier_turn = any(_is_typed(info, index) for index in range(shared + 1, match.echo))
    is_an_edit = is_earlier_turn and _is_typed(info, shared)
    return not is_an_edit


def is_look_alike(branch: Branch, whole: Row) -> bool:
    """Whether a fork from this request shares only a start that several have sent, such as a greeting and its reply."""
    history = branch.history
    answers = [index for index in range(whole.position) if history.info[index].role == "assistant"]
    was_sent_again = whole.number > len(answers) + 1
    return was_sent_again and not any(_is_telling(history, index) for index in answers)


def _is_typed(info: Sequence[MessageInfo], index: int) -> bool:
    follows_a_command = index > 0 and info[index - 1].acts_in_text
    return info[index].role == "user" and not follows_a_command


def _echoes(branch: Branch, start: int) -> dict[bytes, int]:
    """Returns the indexes of a history's last few answers by their keys, the newest first."""
    history = branch.history
    echoes: dict[bytes, int] = {}
    answers = [index for index in range(start, len(history)) if history.info[index].role == "assistant"]
    for index in reversed(answers[-_ANSWERS_TRIED:]):
        key = answer_key(branch, history.messages[index], history.info[index])
        echoes.setdefault(key, index)
    return echoes


def _candidates(db: Connection, branch: Branch, conversation: str | None, echoes: dict[bytes, int]) -> Iterator[Row]:
    """Yields the last request of the conversation that is nearest in the tree, and then the one that got the answer."""
    if conversation:
        yield from _select(db, "conversation = ? ORDER BY number DESC", [conversation])
    telling = [key for key, index in echoes.items() if _is_telling(branch.history, index)]
    if telling:
        yield from _select(db, "answer = ? ORDER BY at DESC", telling[:1])


def _is_telling(history: History, index: int) -> bool:
    if history.info[index].tokens >= _TELLING_TOKENS:
        return True
    calls = history.api.calls(history.items(index))
    return any(len(call.id) >= _RANDOM_ID_CHARS and not call.by_place for call in calls)


def _is_opening_of(row: Row, branch: Branch) -> bool:
    """Whether a request that shares no message with a history may be its first, wrapped in a template."""
    history = branch.history
    has_one_answer = history.newest_start <= history.opening_end + 1
    is_as_long = history.opening_end <= row.position <= history.opening_end + 1
    return has_one_answer and is_as_long and row.preamble_key == _preamble_key(branch)


def _last_known(db: Connection, branch: Branch) -> tuple[int, str | None]:
    """Returns how many of a history's messages are in the tree, and the conversation that brought the last of them."""
    for batch in _from_the_end(branch.nodes):
        sql = f"SELECT position, conversation FROM nodes WHERE id IN ({slots(batch)}) ORDER BY position DESC LIMIT 1"
        for position, conversation in db.execute(sql, batch).fetchall():
            return position, conversation
    return 0, None


def _ending_at(db: Connection, nodes: Sequence[bytes]) -> Row | None:
    for batch in _from_the_end(nodes):
        for row in _select(db, f"node IN ({slots(batch)}) ORDER BY position DESC, at DESC, number DESC", batch):
            return row
    return None


def _of_this_session(db: Connection, branch: Branch, row: Row) -> Row | None:
    """Sessions that open alike are still two. One that takes up another's history in mid-course has resumed it."""
    nodes = branch.nodes[-_FIRST_LOOKUP:]
    order = "ORDER BY position DESC, at DESC, number DESC"
    for own in _select(db, f"session = ? AND node IN ({slots(nodes)}) {order}", [branch.session, *nodes]):
        return own
    opens_alike = row.position == len(branch.nodes) and (row.number == 1 or not branch.history.has_answers(1))
    return None if opens_alike else row


def _of_this_run(db: Connection, branch: Branch, row: Row) -> Row:
    """A history that is run again under other system text or tools goes on from its own last request.

    The first run's requests match better, but the provider has none of their views in its cache.
    """
    preamble_key = _preamble_key(branch)
    if row.position < len(branch.nodes) or row.preamble_key == preamble_key:
        return row
    before = _ending_at(db, branch.nodes[:-1])
    if before and before.preamble_key == preamble_key and before.at > row.at:
        return before
    return row


def _preamble_key(branch: Branch) -> bytes:
    return format1.preamble_key(branch.key, branch.history.preamble.identity)


def _from_the_end(nodes: Sequence[bytes]) -> Iterator[Sequence[bytes]]:
    end = len(nodes)
    size = _FIRST_LOOKUP
    while end > 0:
        start = max(0, end - size)
        yield nodes[start:end]
        end = start
        size = MOST_VALUES


def _select(db: Connection, condition_and_order: str, values: Sequence[Any]) -> list[Row]:
    """Returns the first request that meets a condition, if any does."""
    rows = db.execute(
        f"SELECT conversation, number, node, position, at, preamble, view, state, answer, tip, {_LAST_SENT}, command,"
        " EXISTS (SELECT 1 FROM attachments a WHERE a.node = requests.node), session, holdout_share, is_held_out,"
        " later_session"
        f" FROM requests JOIN conversations ON id = conversation WHERE {condition_and_order} LIMIT 1",
        values,
    ).fetchall()
    return [Row(*row) for row in rows]
