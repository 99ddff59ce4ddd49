"""summarize_context and log_note. What they do is kept with the request's rounds, and counts from the next request."""

import asyncio

from tierwise.engine.services import Services
from tierwise.engine.turn import Turn
from tierwise_core.common.transcript import Outcome, span_id
from tierwise_core.conversation.view import Summary
from tierwise_core.recall.arguments import ToolError
from tierwise_core.steering import self_manage, summarising
from tierwise_core.tiers import log


class SelfManagement:
    def __init__(self, services: Services, turn: Turn) -> None:
        self._services, self._turn = services, turn
        self.log: tuple[str, ...] = ()
        self.chosen: tuple[Summary, ...] = ()

    async def summarize(self, id: str, summary: str) -> Outcome:
        earlier = [*self._turn.plan.state.view.chosen, *self.chosen]
        choice = self_manage.choice(
            self._turn.history, earlier, summarising.cap(self._services.settings.budget), id, summary
        )
        self.chosen += (choice,)
        return Outcome(f"From your next turn on, your summary stands for {span_id(choice.start, choice.end)}.")

    async def note(self, note: str, file: str = "") -> Outcome:
        if len(note) > log.ENTRY_CHARS:
            raise ToolError(f"A note may have {log.ENTRY_CHARS} characters. Shorten it.")
        if file:
            await asyncio.to_thread(self._services.notes_files.add, self._turn.branch.scope.project, file, note)
            return Outcome(f"Added to the {file} AGENTS.md.")
        before = log.extended(self._turn.plan.state.view.log, self.log, is_noted=True)
        after, self.log = log.extended(before, [note], is_noted=True), (*self.log, note)
        dropped = [entry.text for entry in before if entry.is_noted and entry not in after]
        return Outcome("\n".join(["Logged.", *(f"The log is full, so this left it: {text}" for text in dropped)]))
