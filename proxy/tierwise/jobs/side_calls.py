"""Requests of our own to a model: for sub-agents, summaries and memory.

They go the way of the conversation that they serve. Each is counted in the cost, and a tenant's are capped by the day.
"""

import contextlib
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tierwise.archive.databases.database import StoreError
from tierwise.archive.tables.jobs import Jobs
from tierwise.common.errors import SideError
from tierwise.common.metrics import Metrics, Traffic
from tierwise_core.apis.api import Api
from tierwise_core.apis.messages import Items
from tierwise_core.apis.side_requests import Manners
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.format2 import SideCall, Spent
from tierwise_core.common.model_names import LONGEST_NAME
from tierwise_core.common.profiles import Profile
from tierwise_core.common.transcript import Count, Text
from tierwise_core.common.usage import Usage, dollars

Purpose = Literal["ask", "summary", "memory"]
AskModel = Callable[[bytes], Awaitable[bytes]]  # from a request's body to the whole response's

_REASONING_TOKENS = 2000  # a model's thinking counts against its output limit
_OPEN_THINKING = re.compile(r"^\s*<think>.*?</think>", re.DOTALL)  # local models think in the open
_NOTHING_SPENT = Spent(0, 0, 0, 0, 0.0)


@dataclass(frozen=True)
class SideModel:
    """The model that takes a conversation's side calls, and the way to it."""

    api: Api
    name: str
    profile: Profile
    tenant: str
    ask_model: AskModel
    manners: Manners = field(default_factory=Manners)
    is_stand_in: bool = False  # no model is asked, and the call is only priced
    upstream: str = ""  # a name for where its calls go, if that is known
    traffic: Traffic = field(default_factory=Traffic)

    def say(self, text: str) -> bytes:
        """Writes a user's message in the model's API."""
        return self.api.pack(self.api.say("user", text, self.profile))


class SideReply(NamedTuple):
    answer: Items
    text: str
    is_cut_short: bool
    charge: SideCall | None  # None if no model was really asked


class TracedCall(NamedTuple):
    """A call that has just ended, for whoever traces them."""

    model: SideModel
    purpose: Purpose
    began: int  # in nanoseconds since 1970
    reply: Json
    error: str | None = None  # the type of what was raised


class SideCalls:
    def __init__(
        self,
        tokens_per_day: int,
        jobs: Jobs,
        metrics: Metrics,
        count: Count,
        clock: Callable[[], float],
    ) -> None:
        self._tokens_per_day = tokens_per_day
        self._jobs = jobs
        self._metrics = metrics
        self._count = count
        self._clock = clock
        self.observer: Callable[[TracedCall], None] | None = None

    async def ask(
        self,
        model: SideModel,
        purpose: Purpose,
        system: str,
        messages: Sequence[bytes],
        tokens: int,
        **fields: object,
    ) -> SideReply:
        """Asks once, and raises SideError if no answer comes. `tokens` is the longest answer that is of use."""
        api = model.api
        asked = api.request(system, messages, tokens + _REASONING_TOKENS)
        request = dumps(model.manners.applied({api.model_field: model.name} | asked | fields))
        reply = await self._post(model, purpose, request)

        answers = api.answers(reply)
        answer = answers[0] if answers else []
        text = _text_of(api, answer)
        usage = api.usage(reply) or Usage(self._count(request.decode()), output=self._count(text))
        charge = await self._account(model, purpose, usage)
        if api.is_refused(reply):  # any text is a fragment, or a guardrail's notice
            return SideReply([], "", is_cut_short=True, charge=charge)
        return SideReply(answer, _OPEN_THINKING.sub("", text).strip(), api.is_cut_short(reply), charge)

    async def _post(self, model: SideModel, purpose: Purpose, request: bytes) -> Json:
        try:
            await self._check_cap(model.tenant)
            return await self._observed(model, purpose, request)
        except SideError as error:
            if not model.is_stand_in:
                self._metrics.side_calls.labels(self._label(model), purpose, "failed").inc()
                error.charge = SideCall(purpose, model.name[:LONGEST_NAME], _NOTHING_SPENT, failure=str(error))
            raise

    async def _observed(self, model: SideModel, purpose: Purpose, request: bytes) -> Json:
        call = TracedCall(model, purpose, time.time_ns(), {})
        try:
            call = call._replace(reply=object_in(await model.ask_model(request)))
        except BaseException as error:
            call = call._replace(error=type(error).__name__)
            raise
        finally:
            if self.observer and not model.is_stand_in:
                self.observer(call)
        return call.reply

    async def _check_cap(self, tenant: str) -> None:
        try:
            spent = await self._jobs.database.run(self._jobs.spent, tenant, self._clock())
        except StoreError:
            raise SideError("the archive, which keeps count of spending, is unavailable") from None
        if sum(spent.values()) >= self._tokens_per_day:
            raise SideError("today's side_tokens_per_day are spent")

    async def _account(self, model: SideModel, purpose: Purpose, usage: Usage) -> SideCall | None:
        """Counts a call that was answered, and returns what it really cost."""
        metrics = self._metrics
        label = self._label(model)
        cost = dollars(model.profile, usage)
        if model.is_stand_in:
            metrics.count_cost(label, model.traffic, "planned", cost)
            return None

        tokens = usage.prompt + usage.output
        metrics.side_calls.labels(label, purpose, "answered").inc()
        metrics.side_tokens.labels(label, purpose).inc(tokens)
        metrics.side_dollars.labels(label, purpose).inc(model.traffic.paid(cost))
        metrics.count_cost(label, model.traffic, "actual", cost)
        with contextlib.suppress(StoreError):
            await self._jobs.database.run(self._jobs.spend, model.tenant, purpose, tokens, self._clock())
        spent = Spent(usage.prompt, usage.cached, usage.written, usage.output, cost)
        return SideCall(purpose, model.name[:LONGEST_NAME], spent)

    def _label(self, model: SideModel) -> str:
        return self._metrics.model(model.profile.name)


def _text_of(api: Api, answer: Items) -> str:
    if not answer:
        return ""
    return "".join(part.text for part in api.parts(answer) if isinstance(part, Text))
