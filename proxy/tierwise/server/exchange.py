"""One request to a model, top to bottom: read, plan, send, relay, record."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Iterator
from functools import partial

from tierwise.archive.store import Branch
from tierwise.common.errors import Rejected
from tierwise.engine.hidden import HiddenRounds
from tierwise.engine.services import Services
from tierwise.engine.turn import Arrival, Mode, Turn
from tierwise.server import cohorts
from tierwise.server.client import Client, ClientLeft
from tierwise.server.relay import keep_alive, relay_events
from tierwise.server.report import Report
from tierwise.upstream import urls
from tierwise.upstream.http import UpstreamError
from tierwise.upstream.target import Answer
from tierwise_core.apis.body import Body
from tierwise_core.apis.refusals import refusal
from tierwise_core.apis.replies import Stream, StreamOptions
from tierwise_core.apis.requests import BadRequest
from tierwise_core.common.exact_json import BadJson, Json, dumps, object_in
from tierwise_core.common.sse import Event
from tierwise_core.common.usage import Usage
from tierwise_core.planner import outgoing

log = logging.getLogger("tierwise")

_INLINE_BYTES = 200_000  # reading more new text than this would stall other streams
_MENDABLE = (400, 413, 422)
_BROKE_OFF = "The upstream broke off."


class Exchange:
    def __init__(self, services: Services, client: Client, endpoint: urls.Endpoint) -> None:
        self.services, self.client = services, client
        self.api, self.purpose = endpoint
        self.replies = self.api
        self.turn: Turn | None = None
        self.unplanned_action = "passed"
        self.mended: set[str] = set()
        self.hidden: HiddenRounds | None = None
        self.usages: list[Usage] = []  # of the rounds that are not yet recorded
        self.stream: Stream | None = None
        self.keep_alive: asyncio.Task[None] | None = None

    async def run(self) -> None:
        mode = self._mode()
        self.sent_by_client = await self.client.read()
        await self.services.cohorts.join()
        self.body = self._parse(await self.client.decoded(self.sent_by_client))
        model = self.body.model or urls.deployment(self.client.path)
        self.target = self.services.router.target(self.api, model, self.client)
        self.profile = self.services.catalog.profile(self.services.router.model_behind(model))
        self.report = Report(self.services.metrics, self.profile.name, self.api.name, self.client.arrived)
        with self.services.indexes.idle_gate:
            self._follow(await self._plan(mode))
        try:
            with self.client.watched():
                await (self._reply(self.turn) if self.turn and self.turn.reply else self._converse())
        except UpstreamError as error:
            self.report.upstream_error(error.status)
            await self._fail(error.status, self.api.error(error.status, str(error)))
        except ClientLeft:
            self.report.note("client left")
        finally:
            if self.keep_alive:
                self.keep_alive.cancel()
            if self.usages:  # a later round failed, and these were paid for
                await self._record({})
            if self.purpose != "count":
                self.report.close(self.turn, self._action)

    # Read

    def _mode(self) -> Mode:
        asked = self.client.headers.get("x-tierwise-rewrite", "on").strip().lower()
        if asked not in ("on", "off"):
            raise Rejected(400, "The header x-tierwise-rewrite must be 'on' or 'off'.")
        return "shadow" if self.services.settings.shadow else "off" if asked == "off" else "on"

    def _parse(self, raw: bytes) -> Body:
        with _as_rejection():
            return Body(self.api, raw)

    # Plan

    async def _plan(self, mode: Mode) -> Turn | None:
        """None for a request that goes out as it came, with nothing stored."""
        services, body = self.services, self.body
        try:
            with _as_rejection():
                if feature := self.api.server_history(body.fields):
                    self._explain_once(feature)
                    return None
                if not body.messages:
                    return None
                await cohorts.keep_in_step()
                history = services.reader.read_if_quick(body, _INLINE_BYTES)
                history = history or await asyncio.to_thread(services.reader.read, body)
                if any(info.refers for info in history.info):
                    self._explain_once("item_reference")
                    return None
                branch = Branch(services.scopes.of(self.client.identifying, self.client.named, body), history)
            line = partial(services.side_calls.line, self.client, body, branch.scope.tenant)
            arrival = Arrival(branch, self.profile, mode, line)
            is_idle = self.purpose == "count" or (self.purpose == "compact" and history.command)
            await cohorts.keep_in_step()
            return await (services.turns.peek if is_idle else services.turns.begin)(arrival)
        except Rejected:
            raise
        except Exception as error:
            services.turns.report_failure("read", error)
            self.unplanned_action = "fail-open"
            return None

    def _follow(self, turn: Turn | None) -> None:
        self.turn = turn
        if turn is None or not turn.is_screened or self.purpose != "answer":
            self.hidden = None
        elif self.hidden:
            self.hidden.follow(turn)
        else:
            self.hidden = HiddenRounds(self.services, turn)

    def _explain_once(self, feature: str) -> None:
        if feature not in self.services.explained:
            self.services.explained.add(feature)
            log.warning(
                "Requests with '%s' keep their history on the provider's side, so they pass untouched and nothing is"
                " saved. To save, have the client send the whole history (in Responses, with store: false).",
                feature,
            )

    # Send and relay

    async def _converse(self) -> None:
        """Sends until the client has an answer: again after a hidden round, or a refusal that we can mend."""
        while True:
            answer = await self._send()
            try:
                if answer.status == 200 and (answer.is_stream or (self.body.streams and not answer.is_json)):
                    done = await self._relay_stream(answer)
                else:
                    done = await self._relay_whole(answer)
            finally:
                answer.close()
            if done:
                return

    async def _reply(self, turn: Turn) -> None:
        """Answers a command. Clients judge by the usage how full their context is, so it gives the new size."""
        state = turn.plan.state
        reply = self.replies.own_reply(
            turn.reply or "", secrets.token_hex(12), self.body.model, round(state.planned * state.token_ratio)
        )
        await self._record(reply)
        if not self.body.streams:
            return await self.client.respond_json(200, reply, self._our_headers)
        stream = self.replies.stream(
            StreamOptions(hide_usage=bool(self.replies.usage_option(self.body.value("stream_options"))))
        )
        events = b"".join(map(stream.feed, map(Event, self.replies.events(reply)))) + stream.close(reply)
        return await self.client.respond(200, [(b"content-type", b"text/event-stream"), *self._our_headers], events)

    async def _send(self) -> Answer:
        raw, headers = self._outgoing(), self.client.header_list
        if raw is self.body.raw and not self.target.translates:
            raw = self.sent_by_client
        else:
            headers = [(name, value) for name, value in headers if name != "content-encoding"]
        await cohorts.keep_in_step()
        self.report.leaving()
        return await self.target.post(self.client.path, self.client.query, headers, raw)

    def _outgoing(self) -> bytes:
        with _as_rejection():
            turn, changes = self.turn, self._usage_option
        try:
            if self.hidden:
                return self.hidden.request(changes)
            if turn and turn.applies:
                return outgoing.planned(turn.history, turn.plan, changes)
        except Exception as error:
            self.services.turns.report_failure("plan", error)
            self.turn, self.hidden, self.unplanned_action = None, None, "fail-open"
        if "thinking" in self.mended:
            return outgoing.without_thinking(self.body, self.profile, changes)
        return outgoing.as_it_came(self.body, changes)

    @property
    def _usage_option(self) -> Json:
        if not self.body.streams or self.target.name in self.services.refuses_usage_option:
            return {}
        return self.replies.usage_option(self.body.value("stream_options"))

    async def _relay_whole(self, answer: Answer) -> bool:
        raw = await answer.read()
        if answer.status in _MENDABLE and await self._mend(raw):
            return False
        if answer.status >= 400:
            self.report.upstream_error(answer.status)
        elif self.purpose != "count":
            reply = object_in(raw)
            if await self._goes_on(reply):
                return False
            if self.hidden and reply:
                self.hidden.last_word()
                if (shown := self.hidden.shown()) != reply:
                    reply, raw = shown, dumps(shown)
            await self._record(reply)
        if self.client.started:
            await self._fail(answer.status, object_in(raw) or self.api.error(502, _BROKE_OFF))
        else:
            self.report.first_byte()
            await self.client.respond(answer.status, [*answer.headers, *self._our_headers], raw)
        return True

    async def _relay_stream(self, answer: Answer) -> bool:
        stream = await self._stream_for(answer)
        unfinished = await relay_events(answer, stream, self.client, self.report.first_byte)
        if stream.error:
            if not stream.has_output and await self._mend(stream.error):
                return False
            self.report.upstream_error("stream")
            self.usages += filter(None, [self.replies.usage(stream.reply)])
        elif not stream.is_complete and not stream.verbatim:  # held calls may be half written
            self.report.upstream_error("stream")
            await self._fail(502, self.api.error(502, _BROKE_OFF))
            return True
        elif await self._goes_on(stream.reply):
            return False
        reply = stream.reply
        if self.hidden and stream.error:
            reply = {}
        elif self.hidden:
            if last_word := self.hidden.last_word():
                stream.begin_round()
                await self.client.write(b"".join(map(stream.feed, map(Event, self.replies.events(last_word)))))
            reply = self.hidden.shown()
        await self._record(reply)
        await self.client.write(stream.close(reply) + unfinished, last=True)
        return True

    async def _stream_for(self, answer: Answer) -> Stream:
        """The client has one stream, however many rounds there are."""
        if self.stream:
            self.stream.begin_round()
        else:
            self.stream = self.replies.stream(StreamOptions(hide_usage=bool(self._usage_option)))
            await self.client.start(answer.status, [*answer.headers, *self._our_headers])
        if self.hidden:
            self.stream.screen = self.hidden.guard
            self.keep_alive = self.keep_alive or asyncio.create_task(keep_alive(self.stream, self.client))
        return self.stream

    async def _goes_on(self, reply: Json) -> bool:
        """Whether the model called only our tools, and now has their results."""
        self.usages += filter(None, [self.replies.usage(reply)])
        return self.hidden is not None and await self.hidden.goes_on(reply)

    async def _mend(self, error: bytes) -> bool:
        """Whether to send again. Each cause is mended once."""
        found, turn, turns = refusal(error), self.turn, self.services.turns
        if found is None or found.cause in self.mended:
            return False
        self.mended.add(found.cause)
        if found.cause == "usage_option":
            if not self._usage_option:
                return False
            self.services.refuses_usage_option.add(self.target.name)
        elif found.cause == "thinking":
            self._follow(await turns.without_thinking(turn) if turn and turn.mode == "on" else turn)
        elif smaller := turn and await turns.after_overflow(turn, found, self.hidden.tokens if self.hidden else 0):
            self._follow(smaller)
        else:
            return False
        self.report.retried(found.cause)
        return True

    async def _fail(self, status: int, error: Json) -> None:
        if self.stream:
            await self.client.write(self.stream.failure(error), last=True)
        else:
            await self.client.respond_json(status, error, self._our_headers)

    # Record

    async def _record(self, reply: Json) -> None:
        """Before the last byte, so that a client which has its answer can count on the archive having it too."""
        usages, self.usages = self.usages, []
        figures = self.report.usage(self.turn, self.profile, usages)
        if self.turn:
            answers = self.replies.answers(reply) if self.purpose == "answer" else []
            rounds, first = self.hidden.attachment(answers) if self.hidden else None, next(iter(usages), None)
            await asyncio.shield(self.services.turns.finish(self.turn, answers, rounds, first, figures))

    @property
    def _action(self) -> str:
        return self.turn.action if self.turn else self.unplanned_action

    @property
    def _our_headers(self) -> list[tuple[bytes, bytes]]:
        return self.report.headers(self.turn, self._action)


@contextlib.contextmanager
def _as_rejection() -> Iterator[None]:
    try:
        yield
    except BadJson as error:
        raise Rejected(400, f"The request body can't be read as JSON: {error}.") from None
    except BadRequest as error:
        raise Rejected(400, f"The request is invalid: {error}.") from None
