"""Reads at once all that a request will want from an archive on a server, so that it waits for one round trip.

It remembers each conversation's last request, only to ask for less. Without that, it asks for all that may be wanted.
"""

import contextlib
from typing import NamedTuple

from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.filing import finding
from tierwise.archive.filing.likely_queries import Guess
from tierwise.archive.store import Branch, Entry
from tierwise.archive.tables import lessons
from tierwise.engine.chains import Chains
from tierwise.engine.lessons import way_of
from tierwise.engine.parts import Parts
from tierwise.engine.progress import Progress
from tierwise.engine.rebuilding import after_chain
from tierwise_core.apis.messages import BadRequest
from tierwise_core.apis.responses import stored
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import BadJson
from tierwise_core.common.format2 import Place
from tierwise_core.common.policy import Policy
from tierwise_core.planner.advance import needs
from tierwise_core.planner.inputs import Inputs
from tierwise_core.recall import automatic

_REMEMBERED = 1000  # conversations


class _Last(NamedTuple):
    """A conversation's last request."""

    entry: Entry
    trail: bytes
    place: Place


class Foresight:
    def __init__(self, parts: Parts, chains: Chains) -> None:
        self._parts = parts
        self._chains = chains
        self._is_worth_it = parts.database.is_remote
        self._by_ending: BoundedCache[bytes, _Last] = BoundedCache(_REMEMBERED)
        self._by_opening: BoundedCache[bytes, _Last] = BoundedCache(_REMEMBERED)
        parts.on_release += [lambda _: self._by_ending.clear(), lambda _: self._by_opening.clear()]

    async def of_chain(self, progress: Progress, session: str | None) -> bytes | None:
        """Reads ahead for a request that goes on from a stored response.

        If its whole history can be guessed, this reads ahead for its turn too, and returns that history's last trail.
        """
        body = progress.body
        previous = stored.previous_id(body) if self._is_worth_it else None
        if previous is None:
            return None
        scope = progress.request.stored_scope
        chain = self._chains.likely(scope, previous)
        branch = None
        if chain:
            with contextlib.suppress(BadJson, BadRequest):  # that is not for a guess to say
                history = await self._parts.reading.history(after_chain(chain, body))
                branch = Branch(scope, history.heavier_by(chain.unseen), session)

        def ask(questions: Questions) -> None:
            named = self._chains.foresee(scope, previous, questions)
            self._ask_for_lessons(progress, questions)
            if branch:
                self._ask_for_turn(progress.policy, branch, named, questions)

        await self._parts.database.read_ahead(ask)
        return branch.trails[-1] if branch else None

    async def of_turn(self, progress: Progress, branch: Branch, guessed: bytes | None) -> None:
        """Reads ahead for a request's turn, unless `of_chain` has guessed this very branch."""

        def ask(questions: Questions) -> None:
            self._ask_for_lessons(progress, questions)
            self._ask_for_turn(progress.policy, branch, None, questions)

        if self._is_worth_it and branch.trails[-1] != guessed:
            await self._parts.database.read_ahead(ask)

    def note(self, branch: Branch, entry: Entry) -> None:
        if not self._is_worth_it:
            return
        last = _Last(entry, branch.trails[-1], branch.place)
        self._by_ending.drop(_ending(branch, finding.last_asked(branch)))
        self._by_ending.put(_ending(branch, len(branch.trails)), last)
        self._by_opening.put(_opening(branch), last)

    def _ask_for_lessons(self, progress: Progress, questions: Questions) -> None:
        lessons.foresee(questions, self._parts.database, way_of(progress.request, progress.body))

    def _ask_for_turn(self, policy: Policy, branch: Branch, named: str | None, questions: Questions) -> None:
        parts = self._parts
        parts.store.foresee(questions, branch, self._guess(policy, branch), named)
        if parts.memory:
            searches = policy.mode != "off" and automatic.allowance(branch.history, policy.budget) > 0
            parts.memory.foresee(questions, branch.scope, searches)

    def _guess(self, policy: Policy, branch: Branch) -> Guess:
        asked = finding.last_asked(branch)
        last = self._by_ending.get(_ending(branch, asked)) or self._by_opening.get(_opening(branch))
        if last is None:
            return Guess(summarised=slice(None))

        state = last.entry.state
        covered = state.view.summary.end if state.view.summary else 0
        follows = last.trail in finding.near_trails(branch)[:-1] and not last.place.skipped
        if not follows:
            return Guess(False, last.place, last.entry.view_key, slice(covered, None))
        rewrites = needs(branch.history, state, policy, Inputs(self._parts.clock())).rewrite
        return Guess(True, last.place, last.entry.view_key, slice(covered, state.view.whole_from) if rewrites else None)


def _ending(branch: Branch, count: int) -> bytes:
    return branch.ending(count) + branch.persona


def _opening(branch: Branch) -> bytes:
    return branch.trails[0] + branch.persona
