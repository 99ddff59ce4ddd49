"""Runs the calls that are ours to answer, for one round of a request."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tierwise.archive.text import plain
from tierwise.common.errors import SideError
from tierwise.engine.failures import report_failure
from tierwise.engine.parts import Parts
from tierwise.engine.provider_errors import shortened
from tierwise.engine.turn import Turn
from tierwise.jobs.charging import charge
from tierwise.jobs.side_calls import SideReply
from tierwise.recall import asking, search
from tierwise_core.common.format2 import Lookup
from tierwise_core.common.transcript import Call, Outcome, span_id
from tierwise_core.conversation.view import Summary
from tierwise_core.memory import tools as memory_tools
from tierwise_core.planner.additions import tool_definitions
from tierwise_core.recall import arguments, overview, reading, tools
from tierwise_core.recall.arguments import ToolError
from tierwise_core.recall.guard import Guard
from tierwise_core.recall.tools import Definition
from tierwise_core.steering import self_manage, summarising
from tierwise_core.tiers import log as important_log

log = logging.getLogger("tierwise")

_MOST_RESULT_TOKENS = 4000
_MOST_CALLS = 24
_MOST_ASKS = 3
_MOST_ORIGINALS = 3  # that come with one blocked call
_QUESTION_CHARS = 4000
_NOTED_CHARS = 300  # of a call's name and of its arguments

Handler = Callable[..., Awaitable[Outcome]]


@dataclass(frozen=True)
class ToolUse:
    """What a request's calls to our tools have used and done so far."""

    calls: int = 0
    asks: int = 0
    tokens: int = 0
    lookups: tuple[Lookup, ...] = ()
    # These two are kept with the request's rounds, and count from the next request on.
    log: tuple[str, ...] = ()
    chosen: tuple[Summary, ...] = ()


class Toolbox:
    def __init__(self, parts: Parts, turn: Turn, screen: Guard, use: ToolUse, is_closed: bool) -> None:
        """With `is_closed`, the request has had its rounds."""
        self._parts = parts
        self._turn = turn
        self._history = turn.history
        self._view = turn.decision.view
        self._screen = screen
        self._is_closed = is_closed
        self.use = use

        budget = turn.policy.budget
        window = turn.decision.state.window or turn.policy.profile.window or budget * 2
        self._cap = min(_MOST_RESULT_TOKENS, budget // 4, window // 8)  # for one result
        self._room = max(4 * self._cap, min(budget, window) // 2)  # for all of this request's

    async def answer(self, call: Call) -> Outcome:
        metrics = self._parts.metrics
        model = metrics.model(self._turn.policy.profile.name)
        self.use = replace(self.use, calls=self.use.calls + 1)
        if not self._screen.is_ours(call.name):
            metrics.blocked_calls.labels(model).inc()
            outcome = await self._block(call)
            self._note_lookup(call, self._history.count(outcome.text), "blocked")
            return outcome

        if self._is_closed or self.use.tokens >= self._room or self.use.calls > _MOST_CALLS:
            outcome = Outcome("No more lookups in this turn. Go on with what you have.", failed=True)
        else:
            outcome = await self._run(call, tool_definitions(self._turn.policy.features))
        size = self._history.count(outcome.text) + outcome.media_tokens
        self.use = replace(self.use, tokens=self.use.tokens + size)
        metrics.recalls.labels(model, call.name, _label(outcome)).inc()
        metrics.recall_tokens.labels(model, call.name).inc(size)
        self._note_lookup(call, size, _label(outcome))
        return outcome

    def _note_lookup(self, call: Call, tokens: int, outcome: str) -> None:
        name = shortened(call.name, _NOTED_CHARS)
        lookup = Lookup(name, shortened(plain.arguments(call), _NOTED_CHARS), tokens, outcome)
        self.use = replace(self.use, lookups=(*self.use.lookups, lookup))

    async def _block(self, call: Call) -> Outcome:
        """Refuses a call that would copy one of our marks. A model that can't fetch the originals is given them."""
        text, ids = self._screen.complaint(call.text)
        can_read = self._history.body.forces != "one" and self._screen.is_ours(tools.READ.name)
        if not can_read:
            for id in ids[:_MOST_ORIGINALS]:
                with contextlib.suppress(ToolError):
                    original = await self._read(id=id)
                    text += f"\n\n{original.text}"
        return Outcome(text, failed=True)

    async def _run(self, call: Call, allowed: Sequence[Definition]) -> Outcome:
        definitions = {definition.name: definition for definition in allowed}
        if call.name not in definitions:
            return Outcome("That tool is not available.", failed=True)
        try:
            given = arguments.parsed(definitions[call.name], call.text)
            return await self._handlers()[call.name](**given)
        except ToolError as error:
            return Outcome(str(error), failed=True)
        except Exception as error:
            report_failure(self._parts.metrics, "tool", error)
            return Outcome("The tool failed. Go on without it.", failed=True)

    def _handlers(self) -> dict[str, Handler]:
        """Returns each tool's handler. Keeping this table would make a cycle, which holds the request's body."""
        handlers: dict[str, Handler] = {
            tools.SEARCH.name: self._search,
            tools.READ.name: self._read,
            tools.ASK.name: self._ask,
            tools.SHOW.name: self._show,
            self_manage.SUMMARIZE.name: self._summarize,
            self_manage.LOG.name: self._note,
        }
        memory = self._parts.memory
        if memory:
            branch = self._turn.branch
            handlers[memory_tools.SEARCH.name] = partial(memory.search_tool, branch, self._cap)
            handlers[memory_tools.WRITE.name] = partial(memory.write_tool, branch, self._turn.entry)
        return handlers

    async def _search(self, query: str) -> Outcome:
        indexes = self._parts.indexes
        return await asyncio.to_thread(search.search, indexes, self._turn.branch, self._view, self._cap, query)

    async def _read(self, **given: str) -> Outcome:
        return await asyncio.to_thread(reading.read, self._history, self._cap, **given)

    async def _show(self, id: str = "") -> Outcome:
        table = await asyncio.to_thread(overview.show, self._history, self._view, self._cap, id)
        return Outcome(table)

    async def _ask(self, question: str) -> Outcome:
        if self.use.asks >= _MOST_ASKS:
            raise ToolError("The helper has been asked enough in this turn. Use context_search and context_read.")
        self.use = replace(self.use, asks=self.use.asks + 1)
        model = self._turn.side_model
        run = partial(self._run, allowed=asking.TOOLS)
        try:
            return await asking.ask(self._history, model, self._side_call, run, question[:_QUESTION_CHARS])
        except SideError as error:
            log.warning("context_ask failed: %s", error)
            await charge(self._parts.store, self._turn.entry, error.charge)
            raise ToolError(f"The helper failed: {error}. Use context_search and context_read.") from None

    async def _side_call(self, *request: Any, **fields: Any) -> SideReply:
        reply = await self._parts.side_calls.ask(self._turn.side_model, "ask", *request, **fields)
        await charge(self._parts.store, self._turn.entry, reply.charge)
        return reply

    async def _summarize(self, id: str, summary: str) -> Outcome:
        earlier = self._view.chosen + self.use.chosen
        cap = summarising.cap(self._turn.policy.budget)
        choice = self_manage.choice(self._history, earlier, cap, id, summary)
        self.use = replace(self.use, chosen=(*self.use.chosen, choice))
        return Outcome(f"From your next turn on, your summary stands for {span_id(choice.start, choice.end)}.")

    async def _note(self, note: str, file: str = "") -> Outcome:
        if len(note) > important_log.ENTRY_CHARS:
            raise ToolError(f"A note may have {important_log.ENTRY_CHARS} characters. Shorten it.")
        if file:
            await asyncio.to_thread(self._parts.notes_files.add, self._turn.branch.scope.project, file, note)
            return Outcome(f"Added to the {file} AGENTS.md.")

        before = important_log.extended(self._view.log, self.use.log, is_noted=True)
        after = important_log.extended(before, [note], is_noted=True)
        self.use = replace(self.use, log=(*self.use.log, note))
        lines = ["Logged."]
        for entry in before:
            if entry.is_noted and entry not in after:
                lines.append(f"The log is full, so this left it: {entry.text}")
        return Outcome("\n".join(lines))


def _label(outcome: Outcome) -> str:
    if outcome.failed:
        return "error"
    return "empty" if outcome.empty else "ok"
