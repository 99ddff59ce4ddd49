"""The queries that finding and storing a request are likely to run, so that PostgreSQL can be asked all at once.

This follows `entries.find`, and decides nothing. A query that is missing here costs a round trip.
"""

import copy
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from tierwise.archive.databases.database import MOST_VALUES
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.filing import echoes, finding, lookalikes, lookups
from tierwise.archive.filing.lookups import Lookup
from tierwise.archive.tables import attachments, conversations, holdout_groups, tree, views
from tierwise.archive.tables.tree import Branch
from tierwise_core.common.format2 import Place

_MOST_BATCHES = 100  # of a history's hashes; a statement can select only so many columns
_COLUMNS = "conversation, node, position, preamble, view, persona, place"  # of a request, that lead to other queries


class Guess(NamedTuple):
    """What a process remembers of the conversation that a request may be of."""

    follows: bool = False  # the request surely repeats its last one whole
    place: Place | None = None
    view_key: bytes | None = None
    summarised: slice | None = None  # the messages among which a summary will be looked for, if one will


def foresee(questions: Questions, cache: views.Cache, branch: Branch, guess: Guess, named: str | None) -> None:
    """Foresees what `entries.find` and `Store.commit` read.

    `named` is a query for the conversation that the client names, if the branch doesn't know that yet.
    """
    found = _ending_at(questions, branch, "SELECT unnest(?::bytea[])", [finding.near_trails(branch)])
    if named:
        found.append(_each(questions, lookups.last_of(""), named))
    elif branch.named_conversation:
        found.append(_each(questions, lookups.last_of(""), "SELECT ?", [branch.named_conversation]))

    places = [guess.place] if guess.place else []
    if not guess.follows:
        places = list(dict.fromkeys([*places, Place(), branch.own_place]))
        found += _without_a_guess(questions, branch, _union(questions, found), places)
    requests = _union(questions, found)

    cache.foresee(questions, requests, guess.view_key)
    attachments.foresee_each(questions, f"SELECT node FROM {requests}")
    conversations.foresee_progress(questions, requests)
    if not guess.follows:
        lookalikes.foresee(questions, branch, requests)
        if branch.session:
            holdout_groups.foresee(questions, branch.session)
    if guess.summarised:
        has_view = questions.table(f"SELECT 1 FROM {requests} WHERE view IS NOT NULL LIMIT 1")
        nodes = [node for place in places for node in _nodes_at(branch, place)[guess.summarised]]
        attachments.foresee(questions, nodes, when=has_view)


def _without_a_guess(questions: Questions, branch: Branch, near: str, places: Sequence[Place]) -> list[str]:
    """Foresees the wider search, which the server runs only if the branch plainly goes on from none of `near`."""
    plain = f"SELECT FROM {near} WHERE persona = ? AND position < ?"
    is_lost = questions.table(f"SELECT 1 WHERE NOT EXISTS ({plain})", [branch.persona, len(branch.trails)])
    found = _ending_at(questions, branch, _last_known_trails(questions, branch, is_lost))
    if branch.session:
        found.append(_each(questions, lookups.last_in_session(""), f"SELECT ? FROM {is_lost}", [branch.session]))

    sent_back = echoes.last_few(branch, start=1)
    if not sent_back:
        return found
    echo = next(iter(sent_back.values()))
    each_if_lost = f"SELECT unnest(?::bytea[]) FROM {is_lost}"
    by_answer = _each(questions, lookups.answered_with(b""), each_if_lost, [list(sent_back)])
    by_ending = _each(questions, lookups.with_ending(b""), each_if_lost, [[branch.ending(echo)]])
    known = " UNION ALL ".join(_last_known(questions, _nodes_at(branch, place), is_lost) for place in places)
    nearest = _each(questions, lookups.last_of(""), f"SELECT conversation FROM ({known}) k")

    # Many may have got a short answer, but only the latest few are compared.
    got_newest = f"(SELECT * FROM {by_answer} ORDER BY persona = ? DESC, at DESC LIMIT 2)"
    ended_alike = f"(SELECT * FROM {by_ending} ORDER BY persona = ? DESC, at DESC LIMIT 1)"
    compared = _union(questions, [got_newest, ended_alike, nearest], [branch.persona] * 2)
    tree.foresee_paths(questions, compared, places, known)
    return [*found, by_answer, by_ending, nearest]


def _ending_at(questions: Questions, branch: Branch, trails: str, values: Sequence[object] = ()) -> list[str]:
    """Foresees `lookups.ending_at` for the trails that a query selects."""
    wanted = questions.table(trails, values)
    return [
        _each(questions, lookups.anyones_at(b""), f"SELECT * FROM {wanted}"),
        _each(questions, lookups.own_at(b"", b""), f"SELECT *, ? FROM {wanted}", [branch.persona]),
    ]


def _last_known_trails(questions: Questions, branch: Branch, when: str) -> str:
    """Returns a query for the last few trails, before the near ones, at which requests have ended."""
    far = branch.trails[: len(branch.trails) - len(finding.near_trails(branch))]
    batches = islice(finding.from_the_end(far, MOST_VALUES), _MOST_BATCHES)
    known = [f"TABLE {questions.ask(lookups.known_among(batch), batch, when)}" for batch in batches]
    trails = " UNION ALL ".join(["SELECT ''::bytea AS hash WHERE false", *known])
    return f"SELECT hash FROM ({trails}) k ORDER BY ({lookups.POSITION_AT_HASH}) DESC LIMIT {finding.FIRST_LOOKUP}"


def _last_known(questions: Questions, nodes: Sequence[bytes], when: str) -> str:
    """Returns a query for the position and the conversation of the last of these nodes that is in the tree."""
    known = []
    for batch in islice(finding.from_the_end(nodes, finding.FIRST_LOOKUP), _MOST_BATCHES):
        last = questions.ask(finding.last_among(batch), batch, when)
        when = questions.table(f"SELECT 1 FROM {when} WHERE NOT EXISTS (SELECT FROM {last})")
        known.append(f"TABLE {last}")
    return " UNION ALL ".join(known)


def _each(questions: Questions, like: Lookup, source: str, values: Sequence[object] = ()) -> str:
    """Foresees a kind of lookup for each row of a query."""
    return questions.ask_each(lookups.statement(like.sql), source, values)


def _union(questions: Questions, tables: Sequence[str], values: Sequence[object] = ()) -> str:
    return questions.table(" UNION ".join(f"SELECT {_COLUMNS} FROM {table} r" for table in tables), values)


def _nodes_at(branch: Branch, place: Place) -> list[bytes]:
    moved = copy.copy(branch)
    moved.move(place)
    return moved.nodes
