"""Runs the calls that are ours to answer, for one request."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from tierwise.archive.database import StoreError
from tierwise.engine.self_management import SelfManagement
from tierwise.engine.services import Services
from tierwise.engine.turn import Turn
from tierwise.jobs.side_calls import Line, SideError, SideReply
from tierwise.recall import asking, search
from tierwise_core.common.counting import MEDIA_TOKENS
from tierwise_core.common.transcript import Call, Outcome
from tierwise_core.memory import tools as memory_tools
from tierwise_core.recall import arguments, overview, reading, tools
from tierwise_core.recall.arguments import ToolError
from tierwise_core.recall.guard import Guard
from tierwise_core.recall.tools import Definition
from tierwise_core.steering import self_manage

log = logging.getLogger("tierwise")

_MOST_RESULT_TOKENS = 4000
_MOST_CALLS = 24
_MOST_ASKS = 3

Handler = Callable[..., Awaitable[Outcome]]


class Toolbox:
    def __init__(self, services: Services, turn: Turn) -> None:
        self._services, self.turn = services, turn
        budget, window = services.settings.budget, turn.plan.state.window or turn.profile.window
        self._cap = min(_MOST_RESULT_TOKENS, budget // 4, (window or budget * 2) // 8)
        self._room = max(4 * self._cap, min(budget, window or budget) // 2)  # for all of this request's results
        self._calls = self._asks = 0
        self.managed = SelfManagement(services, turn)

    async def answer(self, call: Call, guard: Guard, closed: bool) -> Outcome:
        """With `closed`, the request has had its rounds."""
        metrics, history = self._services.metrics, self.turn.history
        model, self._calls = metrics.model(self.turn.profile.name), self._calls + 1
        if not guard.is_ours(call.name):
            metrics.blocked_calls.labels(model).inc()
            return await self._block(call, guard)
        if closed or self._room <= 0 or self._calls > _MOST_CALLS:
            outcome = Outcome("No more lookups in this turn. Go on with what you have.", failed=True)
        else:
            outcome = await self._run(call, self._services.features.tools)
        size = history.count(outcome.text) + MEDIA_TOKENS * len(outcome.media)
        self._room -= size
        metrics.recalls.labels(
            model, call.name, "error" if outcome.failed else "empty" if outcome.empty else "ok"
        ).inc()
        metrics.recall_tokens.labels(model, call.name).inc(size)
        return outcome

    async def _block(self, call: Call, guard: Guard) -> Outcome:
        """A model that can't call context_read is given the originals."""
        text, ids = guard.complaint(call.text)
        if self.turn.history.body.forces == "one" or not guard.is_ours(tools.READ.name):
            for name in ids[:3]:
                with contextlib.suppress(ToolError):
                    text += f"\n\n{(await self._read(id=name)).text}"
        return Outcome(text, failed=True)

    async def _run(self, call: Call, allowed: Sequence[Definition]) -> Outcome:
        try:
            definition = next((definition for definition in allowed if definition.name == call.name), None)
            if definition is None:
                raise ToolError("That tool is not available.")
            return await self._handlers()[call.name](**arguments.parsed(definition, call.text))
        except ToolError as error:
            return Outcome(str(error), failed=True)
        except Exception as error:
            self._services.turns.report_failure("tool", error)
            return Outcome("The tool failed. Go on without it.", failed=True)

    def _handlers(self) -> dict[str, Handler]:
        """Not kept, since that cycle would hold the request's body until the next garbage collection."""
        handlers: dict[str, Handler] = {
            tools.SEARCH.name: self._search,
            tools.READ.name: self._read,
            tools.ASK.name: self._ask,
            tools.SHOW.name: self._show,
            self_manage.SUMMARIZE.name: self.managed.summarize,
            self_manage.LOG.name: self.managed.note,
        }
        if memory := self._services.memory:
            handlers[memory_tools.SEARCH.name] = partial(memory.search_tool, self.turn, self._cap)
            handlers[memory_tools.WRITE.name] = partial(memory.write_tool, self.turn)
        return handlers

    async def _search(self, query: str) -> Outcome:
        branch, view = self.turn.branch, self.turn.plan.state.view
        return await asyncio.to_thread(search.search, self._services.indexes, branch, view, self._cap, query)

    async def _read(self, **given: str) -> Outcome:
        return await asyncio.to_thread(reading.read, self.turn.history, self._cap, **given)

    async def _show(self, id: str = "") -> Outcome:
        return Outcome(
            await asyncio.to_thread(overview.show, self.turn.history, self.turn.plan.state.view, self._cap, id)
        )

    async def _ask(self, question: str) -> Outcome:
        if (asks := self._asks + 1) > _MOST_ASKS:
            raise ToolError("The helper has been asked enough in this turn. Use context_search and context_read.")
        self._asks = asks
        try:
            line, run = self.turn.line(), partial(self._run, allowed=asking.TOOLS)
            return await asking.ask(self.turn.history, line, partial(self._ask_model, line), run, question[:4000])
        except SideError as error:
            log.warning("context_ask failed: %s", error)
            raise ToolError(f"The helper failed: {error}. Use context_search and context_read.") from None

    async def _ask_model(self, line: Line, *request: Any, **fields: Any) -> SideReply:
        reply, store = await self._services.side_calls.ask(line, "ask", *request, **fields), self._services.store
        if self.turn.entry:
            with contextlib.suppress(StoreError):
                await store.database.run(store.charge, self.turn.entry, reply.cost)
        return reply
