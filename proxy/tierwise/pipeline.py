"""One request to a model, top to bottom: read, plan, send, relay, record."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator

from tierwise.archive.store import Branch
from tierwise.client import Client, ClientLeft, Rejected
from tierwise.relay import relay_events
from tierwise.report import Report
from tierwise.services import Services
from tierwise.turns import Mode, Turn
from tierwise.upstream import urls
from tierwise.upstream.http import UpstreamError
from tierwise.upstream.target import Answer
from tierwise_core import outgoing
from tierwise_core.body import Body
from tierwise_core.dialects.base import BadRequest
from tierwise_core.exact_json import BadJson, Json, loads
from tierwise_core.refusals import refusal
from tierwise_core.replies import REPLIES
from tierwise_core.replies.base import Stream, StreamOptions

log = logging.getLogger("tierwise")

_INLINE_BYTES = 64_000  # counting more new text than this would stall other streams
_MENDABLE = (400, 413, 422)


class Exchange:
    def __init__(self, services: Services, client: Client, endpoint: urls.Endpoint) -> None:
        self.services, self.client = services, client
        self.dialect, self.purpose = endpoint
        self.replies = REPLIES[self.dialect.name]
        self.turn: Turn | None = None
        self.unplanned_action = "passed"
        self.mended: set[str] = set()
        self.stream: Stream | None = None

    async def run(self) -> None:
        mode = self._mode()
        self.sent_by_client = await self.client.read()
        self.body = self._parse(await self.client.decoded(self.sent_by_client))
        model = self.body.model or urls.deployment(self.client.path)
        self.target = self.services.router.target(self.dialect, model, self.client)
        self.profile = self.services.catalog.profile(model)
        self.report = Report(self.services.metrics, self.profile.name, self.dialect.name, self.client.arrived)
        self.turn = await self._plan(mode)
        try:
            with self.client.watched():
                await self._converse()
        except UpstreamError as error:
            self.report.upstream_error(error.status)
            await self._fail(error.status, self.dialect.error(error.status, str(error)))
        except ClientLeft:
            self.report.note("client left")
        finally:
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
            return Body(self.dialect, raw)

    # Plan

    async def _plan(self, mode: Mode) -> Turn | None:
        """None for a request that goes out as it came, with nothing stored."""
        services, body = self.services, self.body
        try:
            with _as_rejection():
                if feature := self.dialect.server_history(body.fields):
                    return self._explain_once(feature)
                if not body.messages:
                    return None
                history = services.reader.read_if_quick(body, _INLINE_BYTES)
                history = history or await asyncio.to_thread(services.reader.read, body)
                if any(facts.refers for facts in history.facts):
                    return self._explain_once("item_reference")
                branch = Branch(services.scopes.of(self.client.headers, self.client.named, body), history)
            if self.purpose == "count":
                return services.turns.peek(branch, self.profile, mode)
            return await services.turns.begin(branch, self.profile, mode)
        except Rejected:
            raise
        except Exception as error:
            services.turns.report_failure("read", error)
            self.unplanned_action = "fail-open"
            return None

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
        """Sends until the client has an answer: once, unless the provider refuses in a way that we can mend."""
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

    async def _send(self) -> Answer:
        raw, headers = self._outgoing(), self.client.header_list
        if raw is self.body.raw and not self.target.translates:
            raw = self.sent_by_client
        else:
            headers = [(name, value) for name, value in headers if name != "content-encoding"]
        self.report.leaving()
        return await self.target.post(self.client.path, self.client.query, headers, raw)

    def _outgoing(self) -> bytes:
        with _as_rejection():
            turn, changes = self.turn, self._usage_option
        try:
            if turn and turn.applies:
                return outgoing.planned(turn.history, turn.plan, changes)
        except Exception as error:
            self.services.turns.report_failure("plan", error)
            self.turn, self.unplanned_action = None, "fail-open"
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
            await self._record(_parsed(raw))
        if self.client.started:
            await self._fail(answer.status, _parsed(raw) or self.dialect.error(502, "The upstream broke off."))
        else:
            self.report.first_byte()
            await self.client.respond(answer.status, [*answer.headers, *self._our_headers], raw)
        return True

    async def _relay_stream(self, answer: Answer) -> bool:
        if stream := self.stream:
            stream.begin_round()
        else:
            stream = self.stream = self.replies.stream(StreamOptions(None, hide_usage=bool(self._usage_option)))
            await self.client.start(answer.status, [*answer.headers, *self._our_headers])
        unfinished = await relay_events(answer, stream, self.client, self.report.first_byte)
        if stream.error:
            if not stream.has_output and await self._mend(stream.error):
                return False
            self.report.upstream_error("stream")
        await self._record(stream.reply)
        await self.client.write(stream.close(stream.reply) + unfinished, last=True)
        return True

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
            self.turn = await turns.without_thinking(turn) if turn and turn.mode == "on" else turn
        elif smaller := turn and await turns.after_overflow(turn, found):
            self.turn = smaller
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
        usage = self.replies.usage(reply)
        figures = self.report.usage(self.turn, self.profile, [usage] if usage else [])
        if self.turn:
            answers = self.replies.answers(reply) if self.purpose == "answer" else []
            await asyncio.shield(self.services.turns.finish(self.turn, answers, usage, figures))

    @property
    def _action(self) -> str:
        return self.turn.action if self.turn else self.unplanned_action

    @property
    def _our_headers(self) -> list[tuple[bytes, bytes]]:
        return self.report.headers(self.turn, self._action)


def _parsed(raw: bytes) -> Json:
    try:
        reply = loads(raw)
    except BadJson:
        return {}
    return reply if isinstance(reply, dict) else {}


@contextlib.contextmanager
def _as_rejection() -> Iterator[None]:
    try:
        yield
    except BadJson as error:
        raise Rejected(400, f"The request body can't be read as JSON: {error}.") from None
    except BadRequest as error:
        raise Rejected(400, f"The request is invalid: {error}.") from None
