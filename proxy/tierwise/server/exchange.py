"""One HTTP request to a model: read it, and then post what the engine says until the client has its reply."""

import asyncio
from typing import NamedTuple

from tierwise.common import sessions
from tierwise.common.errors import Rejected
from tierwise.engine.progress import Reply, Send
from tierwise.engine.provider_errors import failure_of
from tierwise.engine.request import Proxied, Request
from tierwise.server.asking import asked_in
from tierwise.server.client import Client, ClientLeft
from tierwise.server.passing import pass_foreign
from tierwise.server.relay import Outlet, keep_alive, relay_events
from tierwise.server.report.headers import own_headers
from tierwise.server.report.record import Record, Round
from tierwise.server.shared import Shared
from tierwise.server.side_way import side_poster
from tierwise.upstream import vendors
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise.upstream.framings.framing import Framing
from tierwise.upstream.http import UpstreamError
from tierwise.upstream.target import Answer, Target
from tierwise_core.apis.messages import BadRequest
from tierwise_core.apis.replies import Stream, StreamOptions
from tierwise_core.common.exact_json import BadJson, Json, dumps, object_in
from tierwise_core.common.format2 import Failure
from tierwise_core.common.sse import Event

_BROKE_OFF = "The upstream broke off."
_GUARDRAIL_HEADER = "x-amzn-bedrock-guardrailidentifier"  # Bedrock takes it in every API but Converse


async def exchange(shared: Shared, client: Client, envelope: Envelope, record: Record) -> None:
    asked = asked_in(client.headers)
    received = await client.read()
    try:
        body = envelope.opened(await client.decoded(received))
        if body is None:
            await pass_foreign(shared, client, envelope, received)
            return
        identifying = client.identifying
        scope = shared.scopes.of(identifying, client.named, body)
        model = body.model or envelope.model
        is_deployment = bool(model) and model == envelope.model
        has_guardrail = bool(client.headers.get(_GUARDRAIL_HEADER))
        target = shared.router.target(envelope, model, identifying, client.signer)
        is_subscription = not target.holds_key and vendors.is_subscription(
            target.name, envelope.path, dict(client.header_list)
        )
        request = Request(
            api=body.api.name,
            body=body,
            scope=scope,
            ask_model=side_poster(shared, client, scope, envelope, body, target),
            session=sessions.in_headers(client.headers),
            proxied=Proxied(
                upstream=target.name,
                model=model,
                purpose=envelope.purpose,
                tariff=envelope.tariff,
                is_deployment=is_deployment,
                has_guardrail=has_guardrail,
                asked=asked,
                is_subscription=is_subscription,
                secrets=client.secrets,
            ),
        )
        start = shared.engine.preview if envelope.purpose == "count" else shared.engine.prepare
        first = await start(request)
    except BadJson as error:
        raise Rejected(400, f"The request body can't be read as JSON: {error}.") from None
    except BadRequest as error:
        raise Rejected(400, f"The request is invalid: {error}.") from None
    original = _Original(envelope, body.raw, received)
    await _Relay(shared, record, target, original, first).run(first)


class _Original(NamedTuple):
    """A request as the client sent it."""

    envelope: Envelope
    raw: bytes
    received: bytes  # still in its content encoding


class _Relay:
    """Carries the engine's bodies to the provider, and the answers to the client as they come."""

    def __init__(
        self, shared: Shared, record: Record, target: Target, original: _Original, first: Send | Reply
    ) -> None:
        self._engine = shared.engine
        self._record = record
        self._client = record.client
        self._target = target
        self._original = original
        self._envelope = original.envelope
        self._outlet = Outlet(record.client, original.envelope.framing())
        self._body = first.progress.body
        self._api = self._body.api
        self._is_count = first.progress.request.purpose == "count"
        self._unanswered: Send | None = None  # it may carry rounds that were paid for
        self._stream: Stream | None = None
        self._keep_alive: asyncio.Task[None] | None = None

    async def run(self, first: Send | Reply) -> None:
        self._record.progress = first.progress
        try:
            with self._client.watched():
                if isinstance(first, Reply):
                    await self._reply_to_command(first)
                else:
                    await self._converse(first)
        except UpstreamError as error:
            self._record.error = error.with_traceback(None)  # its frames hold the record, which would make a cycle
            self._record.upstream_error = error.status
            self._round.end({}, error.status)
            await self._give_up(Failure("broke_off" if self._round.status else "unreachable", error.status, str(error)))
            await self._fail(error.status, str(error))
        except ClientLeft:
            self._record.client_left = True
            await self._give_up(Failure("client_left"))
        finally:
            if self._keep_alive:
                self._keep_alive.cancel()
            await self._give_up(Failure("interrupted"))

    @property
    def _round(self) -> Round:
        return self._record.rounds[-1]

    async def _converse(self, send: Send | None) -> None:
        while send:
            answer = await self._post(send)
            self._round.status = answer.status
            try:
                framing = self._envelope.framing_of(answer, self._body.streams)
                if framing:
                    send = await self._relay_stream(send, answer, framing)
                else:
                    send = await self._relay_whole(send, answer)
            finally:
                answer.close()

    async def _post(self, send: Send) -> Answer:
        self._unanswered = send
        self._record.leaving(send.progress)
        client = self._client
        if send.body is self._original.raw and not self._target.translates:
            return await self._target.post(client.path, client.query, client.header_list, self._original.received)
        headers = [(name, value) for name, value in client.header_list if name != "content-encoding"]
        return await self._target.post(client.path, client.query, headers, self._envelope.sealed(send.body))

    async def _relay_whole(self, send: Send, answer: Answer) -> Send | None:
        """Passes on a whole response, or returns what to send next."""
        raw = await answer.read()
        if answer.status >= 400:
            error = object_in(raw)
            self._round.end(error, answer.status)
            asks_to_wait = any(name.lower() == b"retry-after" for name, _ in answer.headers)
            retry = await self._engine.mended(send, answer.status, raw, asks_to_wait=asks_to_wait)
            if retry:
                return retry
            self._record.upstream_error = answer.status
            failure = failure_of(send.progress.request, answer.status, raw)
            await self._abandon(send, error if self._api.usage(error) else None, failure)
        elif self._is_count:
            self._round.end({})
        else:
            parsed = self._envelope.opened_reply(raw)
            step = await self._answered(send, parsed)
            if isinstance(step, Send):
                return step
            if step.body != parsed:
                raw = dumps(self._envelope.sealed_reply(step.body))

        if self._client.started:
            error = self._envelope.opened_reply(raw) or self._api.error(502, _BROKE_OFF)
            await self._end_stream(answer.status, error)
        else:
            self._record.answering()
            await self._client.respond(answer.status, [*answer.headers, *own_headers(self._record)], raw)
        return None

    async def _relay_stream(self, send: Send, answer: Answer, framing: Framing) -> Send | None:
        """Relays one round of a stream, and then ends the client's stream or returns what to send next."""
        stream = await self._stream_for(send, answer, framing)
        unfinished = await relay_events(answer, framing.reader(), stream, self._outlet, self._record.answering)
        if stream.error:
            self._round.end(stream.reply, "stream")
            if not stream.has_output:
                retry = await self._engine.mended(send, answer.status, stream.error, partial=stream.reply)
                if retry:
                    return retry
            self._record.upstream_error = "stream"
            failure = failure_of(send.progress.request, answer.status, stream.error)
            reply = await self._abandon(send, stream.reply, failure)
        elif not stream.is_complete and not stream.verbatim:  # held calls may be half written
            self._round.end(stream.reply, "stream")
            self._record.upstream_error = "stream"
            await self._abandon(send, stream.reply, Failure("broke_off", 502))
            await self._fail(502, _BROKE_OFF)
            return None
        else:
            step = await self._answered(send, stream.reply)
            if isinstance(step, Send):
                await self._outlet.write(stream.end_round())
                return step
            reply = step

        if reply.last_word:
            await self._outlet.write(stream.end_round())
            stream.begin_round()
            await self._outlet.write(self._as_events(stream, reply.last_word))
        await self._outlet.write(stream.close(reply.body) + unfinished, last=True)
        return None

    async def _stream_for(self, send: Send, answer: Answer, framing: Framing) -> Stream:
        """The client has one stream, however many rounds there are."""
        if self._stream:
            self._stream.begin_round()
        else:
            options = StreamOptions(hide_usage=send.asks_for_usage, restored=send.progress.rebuilt.restored)
            self._stream = self._api.stream(options)
            self._outlet.framing = framing
            await self._client.start(answer.status, [*answer.headers, *own_headers(self._record)])
        self._stream.screen = send.progress.screen
        if self._stream.screen:
            self._keep_alive = self._keep_alive or asyncio.create_task(keep_alive(self._stream, self._outlet))
        return self._stream

    async def _answered(self, send: Send, answer: Json) -> Send | Reply:
        self._unanswered = None
        self._round.end(answer)
        step = await self._engine.answered(send, answer)
        if isinstance(step, Reply):
            self._record.bill = step.bill
        else:
            self._unanswered = step
        return step

    async def _give_up(self, failure: Failure) -> None:
        if self._unanswered:
            await self._abandon(self._unanswered, None, failure)

    async def _abandon(self, send: Send, partial: Json | None, failure: Failure) -> Reply:
        self._unanswered = None
        reply = await self._engine.abandon(send, partial, failure)
        self._record.bill = reply.bill
        return reply

    async def _reply_to_command(self, reply: Reply) -> None:
        headers = own_headers(self._record)
        if not self._body.streams:
            await self._client.respond_json(200, self._envelope.sealed_reply(reply.body), headers)
            return
        usage_is_unasked = bool(self._body.usage_option)
        stream = self._api.stream(StreamOptions(hide_usage=usage_is_unasked))
        events = self._as_events(stream, reply.body) + stream.close(reply.body)
        framing = self._outlet.framing
        content_type = (b"content-type", framing.content_type.encode())
        await self._client.respond(200, [content_type, *headers], framing.framed(events, last=True))

    def _as_events(self, stream: Stream, own_reply: Json) -> bytes:
        return b"".join(stream.feed(Event(raw)) for raw in self._api.events(own_reply))

    async def _fail(self, status: int, message: str) -> None:
        if self._stream:
            await self._end_stream(status, self._api.error(status, message))
        else:
            error = self._envelope.error(status, message)
            await self._client.respond_json(status, error.body, [*error.headers, *own_headers(self._record)])

    async def _end_stream(self, status: int, error: Json) -> None:
        assert self._stream
        await self._outlet.write(self._outlet.framing.failure(self._stream, status, error), last=True)
