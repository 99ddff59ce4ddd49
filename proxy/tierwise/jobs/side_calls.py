"""Requests of our own to a model: for sub-agents, summaries and memory.

They go where the conversation goes, with its credential, which is held in memory only. Each is counted in the cost,
and a tenant's are capped by the day.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import quote

from tierwise.archive.database import StoreError
from tierwise.archive.jobs import Jobs
from tierwise.common.catalog import Catalog
from tierwise.common.errors import Rejected
from tierwise.common.metrics import Metrics
from tierwise.common.scope import CREDENTIAL_HEADERS
from tierwise.server.client import Client
from tierwise.settings import Settings
from tierwise.upstream import urls
from tierwise.upstream.http import UpstreamError
from tierwise.upstream.router import Router
from tierwise.upstream.target import Target
from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.apis.replies import StreamOptions
from tierwise_core.apis.requests import Items
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.profiles import Profile
from tierwise_core.common.sse import EventReader
from tierwise_core.common.transcript import Count, Text
from tierwise_core.common.usage import Usage, dollars

Purpose = Literal["ask", "summary", "memory"]
_PROVIDER_HEADERS = frozenset(
    {*CREDENTIAL_HEADERS, "anthropic-version", "anthropic-beta"}
    | {"openai-organization", "openai-project", "openai-beta", "chatgpt-account-id"}
)
_REASONING_TOKENS = 2000  # a model's thinking counts against its output limit
_PATIENCE = 120  # seconds


class SideError(Exception):
    """A side call gave nothing to use. The message says why, and holds nothing of the conversation."""


@dataclass(frozen=True)
class Line:
    """The way to a model."""

    api: Api
    model: str
    profile: Profile
    target: Target
    path: str
    query: str
    headers: list[tuple[str, str]]
    streams: bool  # some backends take only streams, and the client's request shows what works
    tenant: str

    def say(self, text: str) -> bytes:
        return self.api.pack(self.api.say("user", text, self.profile))


class SideReply(NamedTuple):
    answer: Items
    text: str
    is_cut_short: bool
    cost: float


class SideCalls:
    def __init__(
        self,
        settings: Settings,
        router: Router,
        catalog: Catalog,
        jobs: Jobs,
        metrics: Metrics,
        count: Count,
        clock: Callable[[], float],
    ) -> None:
        self._settings, self._router, self._catalog, self._jobs = settings, router, catalog, jobs
        self._metrics, self._count, self._clock = metrics, count, clock

    def line(self, client: Client, body: Body, tenant: str) -> Line:
        path, model = client.path, body.model or urls.deployment(client.path)
        if named := self._settings.side_model:
            path, model = re.sub("/deployments/[^/]+", f"/deployments/{quote(named, safe='')}", path), named
        try:
            target = self._router.target(body.api, model, client)
        except Rejected as error:
            raise SideError(str(error)) from None
        headers = [(name, value) for name, value in client.header_list if name in _PROVIDER_HEADERS]
        headers.append(("content-type", "application/json"))
        profile = self._catalog.profile(self._router.model_behind(model))
        return Line(body.api, model, profile, target, path, client.query, headers, body.streams, tenant)

    async def ask(
        self, line: Line, purpose: Purpose, system: str, messages: Sequence[bytes], tokens: int, **fields: object
    ) -> SideReply:
        """`tokens` is the longest answer that is of use."""
        model, replies = self._metrics.model(line.profile.name), line.api
        request = {"model": line.model} | line.api.request(system, messages, tokens + _REASONING_TOKENS) | fields
        if line.streams:
            request |= {"stream": True} | replies.usage_option(None)
        try:
            await self._check_cap(line.tenant)
            reply = await self._post(line, request)
        except SideError:
            self._metrics.side_calls.labels(model, purpose, "failed").inc()
            raise
        answer = next(iter(replies.answers(reply)), [])
        text = "".join(part.text for part in line.api.parts(answer) if isinstance(part, Text)) if answer else ""
        usage = replies.usage(reply) or Usage(self._count(dumps(request).decode()), output=self._count(text))
        cost = dollars(line.profile, usage)
        self._metrics.side_calls.labels(model, purpose, "answered").inc()
        self._metrics.side_tokens.labels(model, purpose).inc(usage.prompt + usage.output)
        self._metrics.side_dollars.labels(model, purpose).inc(cost)
        self._metrics.dollars.labels(model, "actual").inc(cost)
        with contextlib.suppress(StoreError):
            spent = line.tenant, purpose, usage.prompt + usage.output, self._clock()
            await self._jobs.database.run(self._jobs.spend, *spent)
        text = re.sub(r"(?s)^\s*<think>.*?</think>", "", text).strip()  # local models think in the open
        return SideReply(answer, text, replies.is_cut_short(reply), cost)

    async def _check_cap(self, tenant: str) -> None:
        try:
            spent = await self._jobs.database.run(self._jobs.spent, tenant, self._clock())
        except StoreError:
            raise SideError("the archive, which keeps count of spending, is unavailable") from None
        if sum(spent.values()) >= self._settings.side_tokens_per_day:
            raise SideError("today's side_tokens_per_day are spent")

    async def _post(self, line: Line, request: Json) -> Json:
        """Servers differ on the output limit's name and on `stream_options`, and say so."""
        try:
            async with asyncio.timeout(_PATIENCE):
                status, raw, is_stream = await self._exchange(line, request)
                if status in (400, 422) and (mended := _without_refused_fields(request, raw)) != request:
                    status, raw, is_stream = await self._exchange(line, mended)
        except UpstreamError as error:
            raise SideError(str(error)) from None
        except TimeoutError:
            raise SideError(f"the model took more than {_PATIENCE} seconds") from None
        if status != 200:
            raise SideError(f"the upstream answered with status {status}")
        if not is_stream:
            return object_in(raw)
        stream = line.api.stream(StreamOptions())
        for event in EventReader().feed(raw + b"\n\n"):
            stream.feed(event)
        if stream.error or not stream.is_complete:
            raise SideError("the upstream's stream broke off")
        return stream.reply

    async def _exchange(self, line: Line, request: Json) -> tuple[int, bytes, bool]:
        answer = await line.target.post(line.path, line.query, line.headers, dumps(request))
        try:
            return answer.status, await answer.read(), answer.is_stream or (line.streams and not answer.is_json)
        finally:
            answer.close()


def _without_refused_fields(request: Json, error: bytes) -> Json:
    refused = [name for name in ("max_output_tokens", "stream_options") if name.encode() in error]
    renamed = {"max_tokens": "max_completion_tokens"} if b"max_completion_tokens" in error else {}
    return {renamed.get(name, name): value for name, value in request.items() if name not in refused}
