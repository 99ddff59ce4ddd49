"""The simulator's HTTP server. It has a thread of its own, so blocking and async callers can both use it."""

import asyncio
import itertools
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, Self

from aiohttp import web

from tierwise.simulator.apis import Api, Turn
from tierwise.simulator.cache import PromptCache
from tierwise.simulator.delivery import Delivery
from tierwise.simulator.envelopes import Envelope, envelope_for
from tierwise.simulator.envelopes.base import as_json
from tierwise.simulator.flavours import OPENAI, Flavour
from tierwise.simulator.prompt import Prompt, count_tokens
from tierwise.simulator.record import Request
from tierwise.simulator.script import Answer, HangUp, Raw, Reply
from tierwise.simulator.sigv4 import AwsAccount
from tierwise.simulator.stored import NotStored, Stored

MAX_BODY_BYTES = 256 * 2**20
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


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
        self.aws: AwsAccount | None = None
        """When set, every request must bear the signature of one of its users."""
        self.cache = PromptCache(clock)
        self.stored = Stored()
        self.requests: list[Request] = []
        self.side_calls: list[Request] = []
        self._client_header = client_header
        self._scripts: dict[str | None, deque[Reply]] = {}
        self._numbers = itertools.count(1)
        self._used_connections: weakref.WeakSet[asyncio.Task[None]] = weakref.WeakSet()
        self._resumed = asyncio.Event()

    def script(self, *replies: Reply, client: str | None = None) -> None:
        """Sets the next replies, for one client or for any. A refused request takes none of them."""
        self._scripts[client] = deque(replies)

    def resume(self) -> None:
        """Lets every delayed or stalled answer go on, among the requests that have arrived."""
        resumed = self._resumed
        self._resumed = asyncio.Event()
        self._loop.call_soon_threadsafe(resumed.set)

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="simulator", daemon=True)
        self._thread.start()
        self._run_in_loop(self._listen())
        return self

    def __exit__(self, *exception: object) -> None:
        self._run_in_loop(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run_in_loop(self, work: Coroutine[Any, Any, None]) -> None:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        future.result()

    async def _listen(self) -> None:
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        _, port = self._runner.addresses[0]
        self.url = f"http://127.0.0.1:{port}"

    async def _handle(self, http: web.Request) -> web.StreamResponse:
        request = Request(
            method=http.method,
            path=http.rel_url.raw_path,
            query=http.rel_url.raw_query_string,
            headers=http.headers,
            raw=await http.read(),
        )
        delivery = Delivery(http, request, self._resumed)
        is_reused = http.task in self._used_connections
        if is_reused and not self.reuses_connections:
            return delivery.hang_up()
        self._used_connections.add(http.task)

        if self._is_side_call(request):
            self.side_calls.append(request)
        else:
            self.requests.append(request)
        try:
            match self._decide(request):
                case HangUp():
                    return delivery.hang_up()
                case Raw() as reply:
                    return delivery.respond(reply)
                case (envelope, turn):
                    return await delivery.answer(envelope, turn)
        except (asyncio.CancelledError, ConnectionError):
            request.abandoned = True
            raise

    def _decide(self, request: Request) -> Raw | HangUp | tuple[Envelope, Turn]:
        """Chooses the response to a request, and notes on the request why it was refused, if it was."""
        request.refusal = self.aws.complaint(request) if self.aws else None
        if request.refusal:
            return as_json(403, {"message": request.refusal})
        envelope = envelope_for(request.path, request.query, request.raw)
        if envelope is None or request.method != "POST":
            return self.stored.route(request) or self._other_route(request)
        api = envelope.api
        try:
            if api.name == "responses":
                request.expanded = self.stored.expanded(request)
            prompt = api.read(request.expanded or envelope.opened(request.body))
            request.refusal = self._first_complaint(api, prompt)
        except NotStored as error:
            request.refusal = str(error)
            return error.reply
        except _MALFORMED as error:
            kind = type(error).__name__
            request.refusal = f"The body is not a valid request: {kind}: {error}"
        if request.refusal:
            return envelope.refusal(self.flavour.refusal_status, api.error(request.refusal))
        if len(request.raw) > self.flavour.most_bytes:
            return envelope.refusal(413, api.error("Request exceeds the maximum allowed number of bytes."))
        if envelope.counts:
            return as_json(200, envelope.count(prompt.tokens))
        if self.window is not None and prompt.tokens > self.window:
            request.overflowed = True
            if not self.flavour.cuts_in_silence:
                return envelope.refusal(400, api.overflow(prompt.tokens, self.window))
            prompt = _end_of(api, prompt, self.window)
        reply = self._next_reply(request)
        if isinstance(reply, Answer):
            turn = self._turn(request, prompt, reply)
            if request.expanded:
                self.stored.keep(request, turn)
            return envelope, turn
        return reply

    def _other_route(self, request: Request) -> Raw | HangUp:
        """Replies to a request that is not for a model, to which a model's answer makes no sense."""
        reply = self._next_reply(request)
        if isinstance(reply, Answer):
            error = {"message": "Unknown route."}
            return as_json(404, {"error": error})
        return reply

    def _first_complaint(self, api: Api, prompt: Prompt) -> str | None:
        for rule in self.flavour.rules(api.name):
            for complaint in rule(prompt):
                return complaint
        return None

    def _turn(self, request: Request, prompt: Prompt, answer: Answer) -> Turn:
        flavour = self.flavour
        usage = self.cache.use(prompt, flavour.caching, flavour.min_cached)
        request.usage = replace(usage, output=_output_tokens(answer))
        return Turn(
            number=next(self._numbers),
            body=prompt.body,
            answer=answer,
            usage=request.usage,
            signs_calls=flavour.signs_calls,
        )

    def _is_side_call(self, request: Request) -> bool:
        if self._client_header is None:
            return False
        return self._client_header not in request.headers

    def _next_reply(self, request: Request) -> Reply:
        """Takes a reply from the client's own script, or else from the common one, or else improvises."""
        if self._is_side_call(request):
            return self.improvise(request)
        client = None
        if self._client_header:
            client = request.headers[self._client_header]
        script = self._scripts.get(client) or self._scripts.get(None)
        if script:
            return script.popleft()
        return self.improvise(request)


def _end_of(api: Api, prompt: Prompt, window: int) -> Prompt:
    """Drops the oldest messages until the rest fit."""
    while prompt.tokens > window and len(prompt.messages) > 1:
        prompt = api.read(prompt.body | {"messages": prompt.messages[1:]})
    return prompt


def _output_tokens(answer: Answer) -> int:
    output = answer.thinking + answer.text
    for call in answer.calls:
        output += call.name + call.arguments_json
    return count_tokens(output)
