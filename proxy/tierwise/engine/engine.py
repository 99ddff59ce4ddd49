"""The engine: from a request to the bodies that go to the provider, and from its answers to the client's reply.

The server, replay, eval and apps that use the library all run the same loop: `prepare`, post, and then `answered` or
`refused`, until there is a `Reply`. Whatever of ours goes wrong on the way, the request still goes out.
"""

import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from tierwise.archive.databases import read_ahead
from tierwise.archive.databases.database import Database
from tierwise.archive.opening import open_for_engine
from tierwise.archive.store import Branch
from tierwise.common import sessions
from tierwise.engine import app_json, hidden_rounds, response_ids
from tierwise.engine.failures import report_failure
from tierwise.engine.fetching import Fetching
from tierwise.engine.foresight import Foresight
from tierwise.engine.parts import Parts
from tierwise.engine.policy import Policies
from tierwise.engine.posts import Post
from tierwise.engine.progress import Progress, Reply, Send
from tierwise.engine.provider_errors import failure_of
from tierwise.engine.rebuilding import Rebuilder, Rebuilt
from tierwise.engine.request import Request
from tierwise.engine.retrying import Retrying, failed_open, with_plain_rounds
from tierwise.engine.settling import leave_unanswered, settle
from tierwise.engine.storing import Storing
from tierwise.engine.turn import Arrival, Turn
from tierwise.engine.turns import Turns
from tierwise.settings import Settings
from tierwise_core.apis.body import Body
from tierwise_core.apis.messages import BadRequest
from tierwise_core.apis.refusals import refusal
from tierwise_core.apis.replies import with_restored
from tierwise_core.common import format2
from tierwise_core.common.exact_json import BadJson, Json, object_in
from tierwise_core.common.format2 import Failure
from tierwise_core.common.policy import Policy
from tierwise_core.common.unsaved import Unsaved
from tierwise_core.common.usage import Usage
from tierwise_core.planner import outgoing
from tierwise_core.planner.accounting import Bill


class Engine:
    """Shortens histories and archives them. Use it with `async with`, since it owns the archive and background jobs."""

    def __init__(
        self,
        settings: Settings,
        *,
        clock: Callable[[], float] = time.time,
        database: Database | None = None,
    ) -> None:
        self.parts = Parts(settings, database or open_for_engine(settings), clock)
        self._policies = Policies(settings)
        self._rebuilder = Rebuilder(self.parts)
        self.fetching = Fetching(self.parts, self._rebuilder)
        self._foresight = Foresight(self.parts, self._rebuilder.chains)
        self._storing = Storing(self.parts, self._foresight)
        self._turns = Turns(self.parts, self._storing)
        self._retrying = Retrying(self.parts, self._turns, self._send)

    async def __aenter__(self) -> Self:
        self.parts.start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.parts.stop()
        self._turns.close()

    async def prepare(self, request: Request, policy: Policy | None = None) -> Send | Reply:
        """Archives a request, and returns what to send for it. A typed command such as /compact gets a Reply at once.

        Raises ValueError, with the cause, for a body that is not a request of its API.
        """
        progress = await self._plan(request, policy, stores=True)
        if progress.unsaved:
            self.parts.unsaved.announce(progress.unsaved)
        if progress.turn and progress.turn.decision.reply:
            return await self._reply_to_command(progress, progress.turn)
        return self._send(progress)

    async def preview(self, request: Request, policy: Policy | None = None) -> Send:
        """Returns the conversation's present view with the new messages whole, and stores nothing."""
        return self._send(await self._plan(request, policy, stores=False))

    async def answered(self, send: Send, response: object) -> Send | Reply:
        """Takes the provider's whole response. If the model called only our tools, their results are the next Send."""
        progress = send.progress
        answer = with_restored(app_json.as_object(response), progress.rebuilt.restored)
        error = answer.get("error")
        failure = None
        if error and not any(progress.body.api.answers(answer)):  # some gateways refuse with a 200
            raw = app_json.as_bytes({"error": error})
            retry = await self.mended(send, 200, raw, partial=answer)
            if retry:
                return retry
            failure = failure_of(progress.request, 200, raw)
        elif answer:
            progress = await self._retrying.accepted(progress)

        progress = self._with_post(progress, answer, failure)
        turn = progress.turn
        screen = progress.screen
        if turn is None or screen is None or not answer:
            return Reply(progress, answer, await self._settle(progress, answer))

        try:
            hidden = await hidden_rounds.after_reply(self.parts, turn, screen, progress.hidden, answer)
        except BaseException:  # such as a client that has left; the rounds so far were paid for
            await self._settle(progress.with_last_post(failure=Failure("interrupted")), {})
            raise
        if lookups := hidden.use.lookups[len(progress.hidden.use.lookups) :]:
            progress = progress.with_last_post(lookups=lookups)
        hidden = with_plain_rounds(turn, hidden)
        if hidden.goes_on:
            return self._send(replace(progress, hidden=hidden))

        final = hidden_rounds.with_last_word(turn, screen, hidden)
        last_word = None if final is hidden else final.replies[-1]
        shown = with_restored(progress.body.api.shown(final.replies, screen), progress.rebuilt.restored)
        progress = replace(progress, hidden=final)
        return Reply(progress, shown, await self._settle(progress, shown), last_word)

    async def refused(
        self,
        send: Send,
        status: int,
        error: object,
        *,
        asks_to_wait: bool = False,
        partial: Json | None = None,
    ) -> Send | None:
        """Takes the provider's error, and returns another body to try. None means that the error is the client's.

        `asks_to_wait` says that the error came with Retry-After, so that only a cause which it names is mended.
        `partial` is what came of a stream before the error. Its usage is counted, or else the error's own.
        """
        raw = app_json.as_bytes(error)
        retry = await self.mended(send, status, raw, asks_to_wait=asks_to_wait, partial=partial)
        if retry is None:  # nothing is settled, since the app may yet post the same body again
            failure = failure_of(send.progress.request, status, raw)
            await leave_unanswered(self._storing, self._with_post(send.progress, {}, failure))
        return retry

    async def mended(
        self, send: Send, status: int, error: bytes, *, asks_to_wait: bool = False, partial: Json | None = None
    ) -> Send | None:
        """Like `refused`, for a caller that ends the request with `abandon` if there is nothing left to try."""
        found = refusal(status, error)
        if found is None or (asks_to_wait and not found.is_named):
            return None
        try:
            progress = send.progress
            usage = self._usage_in(progress, partial or object_in(error))
            retry = await self._retrying.next_try(send, found)
            if retry is None:
                return None
            post = Post(usage, failure_of(progress.request, status, error), retry.progress.retried[-1])
            return replace(retry, progress=replace(retry.progress, posts=(*progress.posts, post)))
        except Exception as fault:
            report_failure(self.parts.metrics, "plan", fault)
            return None

    async def abandon(self, send: Send, partial: Json | None = None, failure: Failure | None = None) -> Reply:
        """Records why a request will get no whole answer, and what it has cost. `partial` is what came of a stream."""
        progress = self._with_post(send.progress, partial or {}, failure or Failure("interrupted"))
        seen = partial if partial and progress.screen is None else {}  # held calls may be half written
        if seen or progress.usages or progress.wasted:
            return Reply(progress, seen, await self._settle(progress, seen))
        await leave_unanswered(self._storing, progress)
        return Reply(progress, seen)

    async def finish_jobs(self) -> None:
        """Waits for the work that runs in the background, such as summaries."""
        await self.parts.background.finish()

    async def _plan(self, request: Request, asked: Policy | None, stores: bool) -> Progress:
        body = request.parsed()
        progress = Progress(request, Rebuilt(body, body), self._policies.complete(request, body, asked))
        with read_ahead.answering():
            try:
                session = self._session_key(request, body)
                guessed = await self._foresight.of_chain(progress, session)
                progress = replace(progress, rebuilt=await self._rebuilder.with_chain(request.stored_scope, body))
                with self.parts.indexes.idle_gate:
                    progress = await self._with_turn(progress, session, guessed, stores)
            except (BadJson, BadRequest):
                raise
            except Exception as error:
                report_failure(self.parts.metrics, "read", error)
                progress = replace(progress, failed=True)
            return progress if progress.turn else await self._taught(progress)

    async def _with_turn(
        self, progress: Progress, session: str | None, guessed: bytes | None, stores: bool
    ) -> Progress:
        """Plans and stores a request. One that gets no turn goes out as it came, with nothing stored."""
        request = progress.request
        body = progress.body
        unsaved = _why_unsaved(request, body)
        if unsaved or not body.messages:
            return replace(progress, unsaved=unsaved, failed=progress.rebuilt.failed)
        rebuilt, history = await self._rebuilder.read(request.stored_scope, progress.rebuilt)
        progress = replace(progress, rebuilt=rebuilt, unsaved="item_reference" if rebuilt.is_opaque else None)
        if rebuilt.previous and self.parts.settings.stores_in_memory and progress.policy.mode == "on":
            # The provider would go on from our view, even after an eviction or a restart had taken its originals.
            progress = replace(progress, policy=replace(progress.policy, mode="off"), unsaved="chain_in_memory")

        branch = Branch(request.stored_scope, history, session, rebuilt.conversation)
        await self._foresight.of_turn(progress, branch, guessed)
        progress = await self._taught(progress)
        side_model = self._policies.side_model(request, body, progress.policy)
        arrival = Arrival(branch, progress.policy, side_model)
        is_for_provider = request.purpose == "compact" and history.command
        place = self._turns.begin if stores and not is_for_provider else self._turns.preview
        turn = await place(arrival)
        return replace(progress, turn=turn, policy=turn.policy)

    async def _taught(self, progress: Progress) -> Progress:
        return replace(progress, policy=await self._retrying.taught(progress.request, progress.body, progress.policy))

    def _session_key(self, request: Request, body: Body) -> str | None:
        session = request.session or sessions.in_body(body)
        return format2.session_key(self.parts.database.secret, request.stored_scope.key, session) if session else None

    async def _reply_to_command(self, progress: Progress, turn: Turn) -> Reply:
        """Answers a command, with the new size as its usage, since clients judge their context by that."""
        body = progress.body
        text = turn.decision.reply or ""
        reply = body.api.own_reply(text, secrets.token_hex(12), body.model, turn.decision.tokens_planned)
        reply = response_ids.reply_to_command(progress, with_restored(reply, progress.rebuilt.restored))
        await self._settle(progress, reply)
        return Reply(progress, reply, last_word=reply)

    def _send(self, progress: Progress) -> Send:
        changes = self._usage_option(progress)
        turn = progress.turn
        if turn and turn.decision.sends_view:
            try:
                return _sending(progress, hidden_rounds.request_body(turn, progress.hidden, changes), bool(changes))
            except Exception as error:
                report_failure(self.parts.metrics, "plan", error)
                progress = failed_open(progress)
        if progress.goes_without_thinking:
            body = outgoing.without_thinking(progress.body, progress.policy.profile, changes)
        else:
            body = outgoing.as_it_came(progress.body, changes)
        return _sending(progress, body, bool(changes))

    def _usage_option(self, progress: Progress) -> Json:
        """Returns the fields that ask for a stream's usage. Only a proxy can hide that from its client."""
        body = progress.body
        is_refused = "usage_option" in progress.policy.lessons or "original" in progress.retried
        if not body.streams or progress.request.proxied is None or is_refused:
            return {}
        return body.usage_option

    async def _settle(self, progress: Progress, reply: Json) -> Bill | None:
        progress = await self._retrying.counted(progress)
        return await settle(self._storing, self._rebuilder.chains, self.parts.metrics, progress, reply)

    def _with_post(self, progress: Progress, answer: Json, failure: Failure | None) -> Progress:
        policy = self._policies.informed(progress.request, progress.body, progress.policy, answer)
        progress = replace(progress, policy=policy)
        return replace(progress, posts=(*progress.posts, Post(self._usage_in(progress, answer), failure)))

    def _usage_in(self, progress: Progress, answer: Json) -> Usage | None:
        body = progress.body
        usage = body.api.usage(answer)
        if usage and body.api.has_unseen_prompt(body.value):
            usage = usage._replace(is_size=False)
        return None if usage is None else self._policies.priced(usage, progress.policy)


def _why_unsaved(request: Request, body: Body) -> Unsaved | None:
    """Says why a request must pass untouched. Recall, a digest or memory could show what a guardrail masks."""
    if body.has_guardrail or (request.proxied and request.proxied.has_guardrail):
        return "guardrail"
    return body.api.why_unsaved(body.fields)


def _sending(progress: Progress, body: bytes, asks_for_usage: bool) -> Send:
    """Sends the client's own bytes in place of a history that we rebuilt and left as it was, where they will do."""
    rebuilt = progress.rebuilt
    is_whole = body is rebuilt.whole.raw
    if progress.goes_as_given or (is_whole and progress.keeps_providers_copy):
        return Send(replace(progress, is_unedited=rebuilt.is_held), rebuilt.given.raw, asks_for_usage)
    return Send(replace(progress, is_unedited=is_whole), body, asks_for_usage)
