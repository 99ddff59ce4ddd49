"""The simulator's HTTP server. It has a thread of its own, so blocking and async callers can both use it."""

import asyncio
import contextlib
import itertools
import json
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from aiohttp import web

from tierwise.simulator.apis import Api, Turn, api_for
from tierwise.simulator.cache import PromptCache
from tierwise.simulator.flavours import OPENAI, Flavour
from tierwise.simulator.prompt import Json, Prompt, count_tokens
from tierwise.simulator.record import Request
from tierwise.simulator.script import Answer, HangUp, Raw, Reply

MAX_BODY_BYTES = 256 * 2**20


class Simulator:
    """Serves while it is entered as a context manager. Public attributes may be changed between requests.

    With `client_header`, that header's value names the client, each client can have a script of its own, and a
    request without the header is a side call: it is recorded apart and takes nothing from any script.
    """

    url: str

    def __init__(
        self,
        flavour: Flavour = OPENAI,
        *,
        window: int | None = None,
        clock: Callable[[], float] = time.time,
        client_header: str | None = None,
    ) -> None:
        self.flavour = flavour
        self.window = window
        self.improvise: Callable[[Request], Reply] = lambda request: Answer("OK.")
        """Answers what no script does."""
        self.reuses_connections = True
        """When false, connections promise keep-alive but break on their second request, as stale ones do."""
        self.cache = PromptCache(clock)
        self.requests: list[Request] = []
        self.side_calls: list[Request] = []
        self._client_header = client_header
        self._scripts: dict[str | None, deque[Reply]] = {}
        self._numbers = itertools.count(1)
        self._used_connections: weakref.WeakSet[asyncio.Task[None]] = weakref.WeakSet()
        self._resumed = asyncio.Event()

    def script(self, *replies: Reply, client: str | None = None) -> None:
        """Set the next replies, for one client or for any. A refused request takes none of them."""
        self._scripts[client] = deque(replies)

    def resume(self) -> None:
        """Let every delayed or stalled answer go on, among the requests that have arrived."""
        resumed, self._resumed = self._resumed, asyncio.Event()
        self._loop.call_soon_threadsafe(resumed.set)

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="simulator", daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    def __exit__(self, *exception: object) -> None:
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _listen(self) -> None:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        raw, resumed = await http.read(), self._resumed
        if http.task in self._used_connections and not self.reuses_connections:
            return _hang_up(http)
        self._used_connections.add(http.task)
        request = Request(http.method, http.rel_url.raw_path, http.rel_url.raw_query_string, http.headers, raw)
        (self.side_calls if self._is_side_call(request) else self.requests).append(request)
        try:
            match self._decide(request):
                case HangUp():
                    return _hang_up(http)
                case Raw() as reply:
                    return _respond(request, reply)
                case (api, turn):
                    return await _deliver(http, request, api, turn, resumed)
        except (asyncio.CancelledError, ConnectionError):
            request.abandoned = True
            raise

    def _decide(self, request: Request) -> Raw | HangUp | tuple[Api, Turn]:
        api = api_for(request.path) if request.method == "POST" else None
        if api is None:
            reply = self._next_reply(request)
            return _json(404, {"error": {"message": "Unknown route."}}) if isinstance(reply, Answer) else reply
        try:
            prompt = api.read(request.body)
            complaints = (complaint for rule in self.flavour.rules(api.name) for complaint in rule(prompt))
            request.refusal = next(complaints, None)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            request.refusal = f"The body is not a valid request: {type(error).__name__}: {error}"
        if request.refusal:
            return _json(400, api.error(request.refusal))
        if request.path.endswith("/count_tokens"):
            return _json(200, {"input_tokens": prompt.tokens})
        if self.window is not None and prompt.tokens > self.window:
            request.overflowed = True
            return _json(400, api.overflow(prompt.tokens, self.window))
        reply = self._next_reply(request)
        return (api, self._turn(request, prompt, reply)) if isinstance(reply, Answer) else reply

    def _turn(self, request: Request, prompt: Prompt, answer: Answer) -> Turn:
        output = answer.thinking + answer.text + "".join(call.name + call.arguments_json for call in answer.calls)
        usage = self.cache.use(prompt, self.flavour.caching, self.flavour.min_cached)
        request.usage = replace(usage, output=count_tokens(output))
        return Turn(next(self._numbers), prompt.body, answer, request.usage, self.flavour.signs_calls)

    def _is_side_call(self, request: Request) -> bool:
        return self._client_header is not None and self._client_header not in request.headers

    def _next_reply(self, request: Request) -> Reply:
        client = request.headers.get(self._client_header) if self._client_header else None
        script = self._scripts.get(client) or self._scripts.get(None)
        return script.popleft() if script and not self._is_side_call(request) else self.improvise(request)


async def _deliver(
    http: web.Request, request: Request, api: Api, turn: Turn, resumed: asyncio.Event
) -> web.StreamResponse:
    answer = turn.answer
    if answer.delay:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(resumed.wait(), answer.delay)
    if not turn.body.get("stream"):
        return _respond(request, replace(_json(200, api.whole(turn)), headers=answer.headers))
    response = web.StreamResponse(headers={"content-type": "text/event-stream", **answer.headers})
    await response.prepare(http)
    for sent, event in enumerate(api.stream(turn)):
        if sent == answer.stall_after:
            await resumed.wait()
        if sent == answer.cut_after:
            return _hang_up(http)
        request.response += event
        await response.write(event)
    return response


def _json(status: int, body: Json) -> Raw:
    return Raw(status, json.dumps(body).encode())


def _respond(request: Request, reply: Raw) -> web.Response:
    request.response = reply.body
    response = web.Response(status=reply.status, body=reply.body, headers=reply.headers)
    response.headers.setdefault("content-type", "application/json")
    return response


def _hang_up(http: web.Request) -> web.Response:
    if http.transport:
        http.transport.close()
    return web.Response()  # aiohttp needs one, and finds the connection gone
