"""Finds the stored request that a history goes on from.

Most histories repeat their last request whole, so one of their last trails is where a request ended. A client that
changes its tail sends no request twice. It is known by the start that it shares, and by the answer that it sends back.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tierwise.archive.databases.database import MOST_VALUES, Connection, slots
from tierwise.archive.filing import echoes, lookalikes, lookups
from tierwise.archive.filing.echoes import Echoes
from tierwise.archive.filing.lookups import Row
from tierwise.archive.tables import tree
from tierwise.archive.tables.tree import Branch
from tierwise_core.common.format2 import Place
from tierwise_core.common.transcript import MessageInfo
from tierwise_core.conversation.state import State
from tierwise_core.conversation.tails import Overlap

FIRST_LOOKUP = 8  # nodes; nearly every request extends one of the last few messages


class Match(NamedTuple):
    """A stored request of which a history repeats only the start."""

    row: Row
    overlap: Overlap
    echo: int | None  # the index of its answer in that history


def repeated(db: Connection, branch: Branch) -> Row | None:
    """Returns the latest of the longest requests that a history repeats whole, among those of the same person."""
    length = len(branch.trails)
    asked = last_asked(branch)
    near = near_trails(branch)
    found = _ending_at(db, branch, near)
    family = _family(db, branch, found)
    if not family and all(row.position == length for row in found):
        found = _ending_at(db, branch, _last_known_trails(db, branch.trails[: length - len(near)]))
        longest = max((row.position for row in found), default=0)
        family = _family(db, branch, [row for row in found if row.position >= min(longest, asked)])
    return _of_this_run(branch, family) if family else None


def last_asked(branch: Branch) -> int:
    """Returns how many messages the request had that got a history's last answer."""
    return echoes.newest(branch.history) or 1


def near_trails(branch: Branch) -> list[bytes]:
    """Returns the trails from the request that got the last answer on, or none if they are many."""
    asked = last_asked(branch)
    return branch.trails[asked - 1 :] if len(branch.trails) - asked < FIRST_LOOKUP else []


def answered(db: Connection, branch: Branch, sent_back: Echoes) -> list[Row]:
    """Returns requests that have got one of a history's last answers, or have ended as it does before the last."""
    if not sent_back:
        return []
    newest, index = next(iter(sent_back.items()))
    keys = {newest, _telling(branch, sent_back) or newest}
    found = lookups.select(db, [lookups.with_ending(branch.ending(index)), *map(lookups.answered_with, keys)])
    return lookalikes.without_strangers(branch, found)


def with_other_tail(
    db: Connection, branch: Branch, whole: Row | None, sent_back: Echoes, answered: Sequence[Row]
) -> Match | None:
    """Looks for a later request than `whole`, the one that is repeated, among those that got the later answers."""
    least_shared = whole.position if whole else 0
    answered = [row for row in answered if row.answer_key in sent_back]
    if whole:
        answered = [row for row in answered if row.place.root == whole.place.root]
    else:
        answered = lookalikes.whose(db, branch, answered)
    places = [whole.place] if whole else [*(row.place for row in answered[:1]), branch.own_place, Place()]
    known, conversation = _last_known(db, branch, places)

    has_its_own = any(lookalikes.is_own(branch, row) for row in answered)
    may_be_its_own = lookalikes.is_beyond_doubt if has_its_own else lookalikes.is_kin
    matches = []
    for row in _candidates(db, branch, conversation, _telling(branch, sent_back), answered):
        is_vouched_for = whole is not None or any(each.conversation == row.conversation for each in answered)
        if not is_vouched_for and row.persona and not may_be_its_own(branch, row):
            continue
        branch.move(row.place)
        overlap = tree.overlap(db, branch, row.node, row.place, at_most=known)
        if not overlap.shared and not _is_opening_of(row, branch):
            continue
        if not least_shared <= overlap.shared < row.position:
            continue
        echo = sent_back.get(row.answer_key) if row.answer_key else None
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


def _is_typed(info: Sequence[MessageInfo], index: int) -> bool:
    """Tells whether a message is the user's own, and not the output of a command in the answer before it."""
    follows_a_command = index > 0 and info[index - 1].acts_in_text
    return info[index].role == "user" and not follows_a_command


def _ending_at(db: Connection, branch: Branch, trails: Sequence[bytes]) -> list[Row]:
    return [row for row in lookups.select(db, lookups.ending_at(branch, trails)) if row.trail in trails]


def _last_known_trails(db: Connection, trails: Sequence[bytes]) -> list[bytes]:
    """Returns the last few of these trails at which a request has ended."""
    for batch in from_the_end(trails, MOST_VALUES):
        if known := lookups.known_trails(db, batch):
            return known[-FIRST_LOOKUP:]
    return []


def _family(db: Connection, branch: Branch, found: list[Row]) -> list[Row]:
    """Picks a person's own requests. If a crowd may hide them, it asks by the answer and the session too."""
    echo = echoes.newest(branch.history)
    if len(found) >= lookups.CROWD and echo and not any(lookalikes.is_own(branch, row) for row in found):
        wanted = [lookups.answered_with(echoes.key_at(branch, echo))]
        if branch.session:
            wanted.append(lookups.last_in_session(branch.session))
        trails = {row.trail for row in found}
        found = found + [row for row in lookups.select(db, wanted) if row.trail in trails and row not in found]
    return lookalikes.whose(db, branch, found)


def _of_this_run(branch: Branch, family: Sequence[Row]) -> Row:
    """Picks the longest request. A history that is run again under another preamble gets its own last one instead.

    The first run's requests match better, but the provider has none of their views in its cache.
    """
    row, *shorter = sorted(family, key=lambda row: (row.position, row.at, row.number), reverse=True)
    if row.position < len(branch.trails) or row.preamble_key == branch.preamble_key:
        return row
    before = next((each for each in shorter if each.position < row.position), None)
    if before and before.preamble_key == branch.preamble_key and before.at > row.at:
        return before
    return row


def _telling(branch: Branch, sent_back: Echoes) -> bytes | None:
    """Returns the key of the newest answer that is unlikely to have been given twice."""
    return next((key for key, index in sent_back.items() if echoes.is_telling(branch.history, index)), None)


def _candidates(
    db: Connection, branch: Branch, conversation: str | None, telling: bytes | None, answered: Sequence[Row]
) -> Iterator[Row]:
    """Yields the last request of the conversation that is nearest in the tree, and then the one that got the answer."""
    if conversation:
        yield from lookups.select(db, [lookups.last_of(conversation)])
    got_it = [row for row in answered if row.answer_key == telling]
    if got_it:
        yield max(got_it, key=lambda row: lookalikes.is_own(branch, row))


def _is_opening_of(row: Row, branch: Branch) -> bool:
    """Whether a request that shares no message with a history may be its first, wrapped in a template."""
    history = branch.history
    has_one_answer = history.newest_start <= history.opening_end + 1
    is_as_long = history.opening_end <= row.position <= history.opening_end + 1
    return has_one_answer and is_as_long and lookalikes.is_own(branch, row)


def _last_known(db: Connection, branch: Branch, places: Sequence[Place]) -> tuple[int, str | None]:
    """Returns how many of a history's messages are in the tree, and the conversation that brought the last of them.

    The first of the places that has any counts.
    """
    for place in dict.fromkeys(places):
        branch.move(place)
        for batch in from_the_end(branch.nodes, FIRST_LOOKUP):
            for position, conversation in db.execute(last_among(batch), batch).fetchall():
                return tree.count_at(branch.place, position), conversation
    return 0, None


def last_among(nodes: Sequence[bytes]) -> str:
    """Returns the query for the position and the conversation of the last of these nodes that is stored."""
    return f"SELECT position, conversation FROM nodes WHERE id IN ({slots(nodes)}) ORDER BY position DESC LIMIT 1"


def from_the_end(nodes: Sequence[bytes], size: int) -> Iterator[Sequence[bytes]]:
    """Yields batches, of which the first has this size."""
    end = len(nodes)
    while end > 0:
        start = max(0, end - size)
        yield nodes[start:end]
        end = start
        size = MOST_VALUES
