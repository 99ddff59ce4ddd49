"""Tierwise as a policy: each recorded request goes through the engine, and what comes out is priced."""

import contextlib
import math
from collections.abc import AsyncIterator
from typing import Any

from tierwise.commands.offline import SetClock, give_answer, offline_engine, response_with
from tierwise.commands.replay.billing import Billing, Sent
from tierwise.commands.replay.policies import Prompt, direct
from tierwise.commands.replay.requests import Block, RecordedRequest, block_at
from tierwise.engine.engine import Engine
from tierwise.engine.progress import Send
from tierwise.engine.request import Request
from tierwise.jobs.stand_in import stand_in, summary_tokens
from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.common.policy import Policy
from tierwise_core.common.usage import Usage
from tierwise_core.conversation.history import History
from tierwise_core.conversation.reader import Reader

_COUNTING_ERROR = 0.15  # what we write has another ratio of tokens than the one that the log teaches


class ThroughEngine:
    """Plays the client and the provider to one engine. `through_engine` makes one."""

    def __init__(self, engine: Engine, clock: SetClock, billing: Billing, reader: Reader, budget: int) -> None:
        self._engine = engine
        self._clock = clock
        self._billing = billing
        self._reader = reader
        self._policy = Policy(budget=budget)  # a model's own budget must not outrank the one that is tried
        self._summary_budget = min(budget, billing.side_profile.window or budget)
        self._blocks: dict[bytes, Block] = {}  # by content
        self._is_in_step = True  # with the live proxy, if the log is our own archive

    async def send(self, request: RecordedRequest) -> Sent:
        """Sends a request, and gives the engine the recorded answer, with the usage that its own prompt earned."""
        api = request.history.api
        side_calls = []

        async def ask_model(body: bytes) -> bytes:
            side_calls.append(self._side_usage(api, body))
            return await stand_in(api, self._summary_budget)(body)

        self._clock.now = request.now
        send = await self._engine.prepare(Request(api.name, request.body, ask_model=ask_model), self._policy)
        assert isinstance(send, Send), "a command is never replayed"

        prompt = self._prompt(request, send.body)
        usage = self._billing.usage(request, prompt)
        live_size = self._live_size(request, send, usage)
        if live_size and _is_rewritten(send):  # a history that is still whole is priced as the direct call is
            usage = _resized(usage, live_size)
        size = live_size or _size_to_report(request, send, usage)
        response = response_with(api, request.answer, _resized(usage, size))
        await give_answer(self._engine, send, response)
        return self._billing.charge(request, prompt._replace(side_calls=side_calls), usage)

    def _live_size(self, request: RecordedRequest, send: Send, modelled: Usage) -> int | None:
        """Returns the provider's count of what the live proxy sent, for as long as the engine does the same.

        The engine corrects its counts by the provider's, so only the real ones let it decide as the live proxy did.
        """
        live = request.reported.shortened
        if live is None:
            return None
        is_alike = math.isclose(live.sent, modelled.prompt, rel_tol=_COUNTING_ERROR)
        self._is_in_step &= is_alike and live.was_rewritten == (send.action == "rewritten")
        return live.sent if self._is_in_step else None

    def _read(self, api: Api, body: bytes) -> History:
        return self._reader.read(Body(api, body))

    def _side_usage(self, api: Api, body: bytes) -> Usage:
        asked = self._read(api, body)
        prompt_tokens = asked.preamble.tokens + asked.tokens()
        return Usage(prompt_tokens, output=summary_tokens(self._summary_budget))

    def _prompt(self, request: RecordedRequest, body: bytes) -> Prompt:
        """Returns the body that the engine sent, as the provider's cache sees it."""
        if body == request.body.raw:
            return direct(request)
        sent = self._read(request.history.api, body)
        preamble = request.preamble._replace(key=sent.preamble.prefix, tokens=sent.preamble.tokens)
        blocks = [preamble]
        marks = []
        for index in range(sent.compaction_start, len(sent)):
            if sent.info[index].markers:
                marks.append(len(blocks))
            blocks.append(self._block(sent, index))
        return Prompt(blocks, marks)

    def _block(self, sent: History, index: int) -> Block:
        info = sent.info[index]
        if info.content not in self._blocks:
            self._blocks[info.content] = block_at(sent, index)
        return self._blocks[info.content]


def _is_rewritten(send: Send) -> bool:
    return send.decision is not None and send.decision.view.whole_from > 0


def _size_to_report(request: RecordedRequest, send: Send, modelled: Usage) -> int:
    """Returns the provider's own count while the engine sends what the log's client sent, and else our model's."""
    if send.action == "forwarded" and request.reported.usage.prompt:
        return request.reported.usage.prompt
    return modelled.prompt


def _resized(usage: Usage, prompt_tokens: int) -> Usage:
    """Returns the usage of a prompt of this size, with the same share of it cached."""
    cached = usage.cached * prompt_tokens // usage.prompt
    written = prompt_tokens - cached if usage.written else 0
    return usage._replace(prompt=prompt_tokens, cached=cached, written=written)


@contextlib.asynccontextmanager
async def through_engine(
    billing: Billing, reader: Reader, budget: int, **settings: Any
) -> AsyncIterator[ThroughEngine]:
    """Runs an engine with this budget and these settings, on the recorded clock."""
    clock = SetClock()
    async with offline_engine(clock, **settings) as engine:
        yield ThroughEngine(engine, clock, billing, reader, budget)
