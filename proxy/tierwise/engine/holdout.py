"""Draws the conversations that go out untouched, so that their bills can be compared with the others'.

A lot is drawn once, when a conversation begins, and is stored with it. So no change of the share moves a conversation.
"""

from dataclasses import replace

from tierwise.archive.store import Branch, Entry
from tierwise.archive.tables import holdout_groups
from tierwise.archive.tables.holdout_groups import Group
from tierwise.engine.parts import Parts
from tierwise.engine.policy import with_stand_in
from tierwise.engine.turn import Arrival
from tierwise_core.common import format2


class Holdout:
    def __init__(self, parts: Parts) -> None:
        self._share = parts.settings.holdout
        self._database = parts.database

    async def placed(self, arrival: Arrival, found: Entry | None) -> Arrival:
        """Puts a request in the group of its conversation, or else of its session, or else draws one."""
        group = _inherited(found)
        session = arrival.branch.session
        if group is None and session:
            group = await self._database.look(holdout_groups.of_session, self._database, session)
        return _in_group(arrival, group or self._drawn(arrival))

    def placed_from_memory(self, arrival: Arrival, found: Entry | None) -> Arrival:
        """Does the same without the archive, for when that has failed."""
        return _in_group(arrival, _inherited(found) or self._drawn(arrival))

    def _drawn(self, arrival: Arrival) -> Group:
        """Draws a group, unless the request would go out untouched on either side, and so tell nothing."""
        branch = arrival.branch
        if not self._share or arrival.policy.mode != "on":
            return Group(branch.session)
        session = branch.session or self._own_session(branch)
        lot = format2.lot(self._database.secret, session.encode())
        return Group(session, self._share, is_held_out=lot < self._share)

    def _own_session(self, branch: Branch) -> str:
        """Names a session after its first request, so that all that share a lot can be counted as one."""
        first_request = branch.nodes[-1] + branch.history.preamble.identity
        return format2.session_key(self._database.secret, branch.key, first_request.hex())


def _inherited(found: Entry | None) -> Group | None:
    return found.group if found and not found.is_look_alike else None


def _in_group(arrival: Arrival, group: Group) -> Arrival:
    if not group.is_held_out:
        return replace(arrival, group=group)
    policy = replace(arrival.policy, mode="holdout")
    return replace(arrival, group=group, policy=policy, side_model=with_stand_in(arrival.side_model, policy))
