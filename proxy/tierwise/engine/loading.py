"""Gathers the planner's inputs from the archive, the files, the indexes and the clock."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from tierwise.archive.store import Branch, Entry
from tierwise.engine.failures import report_failure
from tierwise.engine.parts import Parts
from tierwise.engine.storing import Storing
from tierwise.engine.turn import Arrival
from tierwise_core.common.format2 import SideCall
from tierwise_core.conversation.state import State
from tierwise_core.planner.inputs import Inputs, Needs
from tierwise_core.recall.passages import newest_as_query


class Loaded(NamedTuple):
    inputs: Inputs
    side_call: SideCall | None  # for a summary that was made for them


class Loading:
    def __init__(self, parts: Parts, storing: Storing) -> None:
        self._parts = parts
        self._storing = storing

    async def inputs(self, arrival: Arrival, found: Entry | None) -> Inputs:
        """Loads what every request needs. `found` is the stored request that this one follows."""
        parts = self._parts
        branch = arrival.branch
        memory = None
        if parts.memory:
            memory = await parts.database.look(parts.memory.remembered, branch)
        return Inputs(
            now=parts.clock(),
            diverged=found is not None and (found.breaks_habit or not found.is_tip),
            rounds=self._storing.rounds_since(branch, found) if found else (),
            queued_command=found.command if found else None,
            notes_files=parts.notes_files.read(branch.history, branch.scope.project),
            memory=memory,
        )

    async def with_needs(self, arrival: Arrival, state: State, inputs: Inputs, needed: Needs) -> Loaded:
        """Adds the costly inputs that the planner has asked for."""
        side_call = None
        command = arrival.history.command or inputs.queued_command
        if command and needed.summary_until is not None:
            subject = arrival.to_summarise(state.view)
            attempt = await self._parts.summaries.on_command(subject, command, needed.summary_until)
            inputs = replace(inputs, summary=attempt.summary, summary_trouble=attempt.trouble)
            side_call = attempt.charge
        if needed.rewrite and inputs.summary is None:
            inputs = await self.with_summary(arrival, state, inputs)
        if needed.search:
            can_lack_its_own = needed.rewrite or state.view.whole_from > 0
            inputs = await asyncio.to_thread(self._with_matches, arrival.branch, inputs, can_lack_its_own)
        return Loaded(inputs, side_call)

    async def with_summary(self, arrival: Arrival, state: State, inputs: Inputs) -> Inputs:
        subject = arrival.to_summarise(state.view)
        summary = await self._parts.database.look(self._parts.summaries.newest, subject)
        return replace(inputs, summary=summary)

    def _with_matches(self, branch: Branch, inputs: Inputs, searches_history: bool) -> Inputs:
        """Adds what the searches find, and blocks meanwhile. If one fails, the request loses only its recall."""
        parts = self._parts
        try:
            if searches_history:
                matches = parts.indexes.search(branch, newest_as_query(branch.history), weighed=True)
                inputs = replace(inputs, matches=matches)
            if parts.memory:
                inputs = replace(inputs, memory_matches=parts.memory.matches(branch))
        except Exception as error:
            report_failure(parts.metrics, "tool", error)
        return inputs
