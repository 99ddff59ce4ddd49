"""Dreaming: a pass over what memory has not yet seen, when a scope has been idle or on command."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tierwise.archive.browse import Archive, Conversation
from tierwise.archive.tables import request_events
from tierwise.archive.tables.jobs import Jobs
from tierwise.common.errors import SideError
from tierwise.common.metrics import Metrics
from tierwise.common.scope import Scope
from tierwise.jobs.background import Background
from tierwise.jobs.side_calls import SideCalls, SideModel
from tierwise.memory import record
from tierwise.memory.lenders import Lenders
from tierwise.memory.store import FactStore, owners, personal
from tierwise.settings import Settings
from tierwise_core.apis.side_requests import Restriction
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.exact_json import loads
from tierwise_core.common.format2 import SideCall
from tierwise_core.common.transcript import strings
from tierwise_core.conversation.reader import Reader
from tierwise_core.memory import dreaming
from tierwise_core.memory.dreaming import Edit
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Owner, Refused, believed, true_at

log = logging.getLogger("tierwise")

TICK_SECONDS = 5.0
PASS_SECONDS = 900
_MOST_WAITING = 10_000  # scopes
_MOST_BARRED = 100_000  # conversations
_PREAMBLES_READ = 5


class CapReached(SideError):
    """The tenant's tokens for today are spent."""


class Unusable(SideError):
    """The model's answer held no list of edits."""


class _Waiting(NamedTuple):
    lenders: Lenders
    last_used: float


class _Unseen(NamedTuple):
    said: list[Said]
    system: str
    length: int  # of the whole conversation


def job_name(scope: Scope) -> str:
    """Returns the name under which a scope's dream is claimed, whichever way its names have arrived."""
    return f"dream:{Scope(*scope).key.hex()}"


class Dreamer:
    def __init__(
        self,
        settings: Settings,
        jobs: Jobs,
        reader: Reader,
        side_calls: SideCalls,
        background: Background,
        metrics: Metrics,
        clock: Callable[[], float],
    ) -> None:
        self._settings = settings
        self._jobs = jobs
        self._reader = reader
        self._side_calls = side_calls
        self._background = background
        self._metrics = metrics
        self._clock = clock
        self._database = jobs.database
        self._archive = Archive(jobs.database)
        self._store = FactStore(jobs.database)
        self._waiting: dict[Scope, _Waiting] = {}  # the longest idle first
        self._barred: BoundedCache[str, bool] = BoundedCache(_MOST_BARRED)  # conversations without side calls

    def note(self, scope: Scope, conversation: str, model: SideModel | None) -> None:
        """Notes that a scope is in use, so that it is dreamed of once it is idle.

        `model` is None for a request that gets no side calls.
        """
        if not self._settings.dream_tokens_per_day or not personal(scope, self._settings.single_user):
            return
        if model is None:
            self._barred.put(conversation, True)
            return
        earlier = self._waiting.pop(scope, None)
        lenders = earlier.lenders if earlier else Lenders()
        lenders.add(conversation, model)
        if len(self._waiting) < _MOST_WAITING:
            self._waiting[scope] = _Waiting(lenders, self._clock())

    async def watch(self) -> None:
        """Starts a dream for each scope that has become idle, for as long as it runs."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for scope, waiting in list(self._waiting.items()):
                if self._clock() - waiting.last_used < self._settings.dream_after:
                    break
                job = partial(self._when_idle, scope, waiting.lenders)
                group = scope.tenant, "dream"
                if self._background.start(job_name(scope), group, job, PASS_SECONDS):
                    del self._waiting[scope]

    def unseen(self, scope: Scope | None = None, idle: float = 0) -> list[Conversation]:
        """Lists the conversations with messages that memory has not seen, oldest first. None is held out."""
        sql = "SELECT id FROM conversations WHERE length > dreamed AND is_held_out = 0 AND updated <= ?"
        values: list[object] = [self._clock() - idle]
        if scope:
            sql += " AND tenant = ? AND end_user = ? AND project = ?"
            values += scope
        with self._database.read() as db:
            rows = db.execute(f"{sql} ORDER BY updated", values).fetchall()
        conversations = (self._archive.get(name) for (name,) in rows)
        return list(filter(None, conversations))

    def borrowed(self, conversation: Conversation, model: SideModel) -> SideModel | None:
        """Fits a way that is not a conversation's own to its rules for data. None means that it can't keep them."""
        with self._database.read() as db:
            sql = "SELECT MAX(restriction) FROM conversations WHERE id = ?"
            (restriction,) = db.execute(sql, [conversation.id]).fetchone()
        if not restriction:
            return model
        if restriction == Restriction.UNSTORED and model.api.name == conversation.api:
            return replace(model, manners=model.manners.unstored())
        return None

    async def dream(self, conversation: Conversation, model: SideModel, dry: bool = False) -> AsyncIterator[Edit]:
        """Goes through one conversation. Raises SideError if the model can't be asked; what was done by then stays."""
        scope = Scope(conversation.tenant, conversation.user, conversation.project)
        owner = personal(scope, self._settings.single_user)
        if owner is None:
            return
        visible = owners(scope, self._settings.single_user)
        unseen = await asyncio.to_thread(self._unseen_in, conversation)
        chars = min(dreaming.BATCH_CHARS, model.profile.window or dreaming.BATCH_CHARS)
        batches = await asyncio.to_thread(lambda: list(dreaming.batches(unseen.said, chars)))
        for batch in batches:
            # A stretch in which the user says nothing could yield only facts that wait, and they are seldom wanted.
            if any(said.origin == "user" for said in batch):
                for edit in await self.compile(owner, visible, batch, unseen.system, model, dry, conversation):
                    yield edit
            if not dry:
                await self._database.run(self._mark, conversation, batch[-1].source.position - 1)
        if not dry:
            await self._database.run(self._mark, conversation, unseen.length)

    async def compile(
        self,
        owner: Owner,
        visible: Sequence[Owner],
        batch: Sequence[Said],
        system: str,
        model: SideModel,
        dry: bool,
        conversation: Conversation | None = None,
    ) -> list[Edit]:
        """Asks the model once, and returns its edits as they were judged. The cost goes to the conversation."""
        spent = await asyncio.to_thread(self._jobs.spent, owner.tenant, self._clock())
        if spent.get("memory", 0) >= self._settings.dream_tokens_per_day:
            raise CapReached("today's dream_tokens_per_day are spent")
        versions = await asyncio.to_thread(self._store.versions, visible)
        current = true_at(believed(versions), self._clock())
        asked = model.say(dreaming.prompt(batch, current))
        try:
            reply = await self._side_calls.ask(model, "memory", dreaming.SYSTEM, [asked], dreaming.ANSWER_TOKENS)
        except SideError as error:
            await self._book(conversation, error.charge)
            raise
        await self._book(conversation, reply.charge)

        def apply() -> list[Edit]:
            if conversation and self._archive.get(conversation.id) is None:
                return [Edit("refused", "the conversation has been erased")]
            proposals = dreaming.proposals(reply.text)
            with self._store.editing(visible, self._clock(), dry) as ledger:
                return dreaming.apply(ledger, owner, proposals, batch, system, self._settings.memory_sign_off)

        try:
            edits = await asyncio.to_thread(apply)
        except Refused as error:
            raise Unusable(str(error)) from None
        for edit in edits:
            self._metrics.memory_edits.labels("dream", edit.outcome).inc()
        return edits

    async def _when_idle(self, scope: Scope, lenders: Lenders) -> bool:
        try:
            async with asyncio.timeout(PASS_SECONDS - 10):
                for conversation in await asyncio.to_thread(self.unseen, scope, self._settings.dream_after):
                    model = await self._model_for(conversation, lenders)
                    if model:
                        await self._dream_and_log(conversation, model)
        except (SideError, TimeoutError) as error:
            log.warning("Dreaming stopped, and goes on when this user is next idle: %s", str(error) or "time was up")
            return isinstance(error, CapReached | TimeoutError)
        return True

    async def _model_for(self, conversation: Conversation, lenders: Lenders) -> SideModel | None:
        """Finds a conversation's own way, or lends it another's if we know of no rule that forbids that."""
        own = lenders.of(conversation.id)
        if own or self._barred.get(conversation.id):
            return own
        return await asyncio.to_thread(self.borrowed, conversation, lenders.newest)

    async def _dream_and_log(self, conversation: Conversation, model: SideModel) -> None:
        try:
            edits = [edit async for edit in self.dream(conversation, model)]
        except Unusable as error:  # a conversation that the model won't touch holds up no other
            log.warning("%s is left for the next dream: %s", conversation.id, error)
            return
        taken = sum(edit.outcome not in ("refused", "known") for edit in edits)
        log.info("%s dreamed: %d of %d proposed edits taken", conversation.id, taken, len(edits))

    def _unseen_in(self, conversation: Conversation) -> _Unseen:
        """Leaves out a fork's first messages, which belong to the conversation that brought them."""
        path = record.path(self._archive, conversation)
        with self._database.read() as db:
            (seen,) = db.execute("SELECT MAX(dreamed) FROM conversations WHERE id = ?", [conversation.id]).fetchone()
            rows = db.execute("SELECT id FROM nodes WHERE conversation = ?", [conversation.id]).fetchall()
        own = {node for (node,) in rows}
        said = record.said(self._archive, self._reader, conversation, path, seen or 0)
        own_said = [each for each in said if each.source.node in own]
        return _Unseen(own_said, self._system_text(conversation), len(path))

    def _system_text(self, conversation: Conversation) -> str:
        newest = self._archive.preambles(conversation)[-_PREAMBLES_READ:]
        fields = [loads(self._archive.fields(preamble)) for preamble in newest]
        return "\n".join(strings(fields))

    def _mark(self, conversation: Conversation, position: int) -> None:
        with self._database.write() as db:
            sql = "UPDATE conversations SET dreamed = ? WHERE id = ? AND dreamed < ?"
            db.execute(sql, [position, conversation.id, position])

    async def _book(self, conversation: Conversation | None, call: SideCall | None) -> None:
        if conversation and call:
            await self._database.run(self._charge, conversation, call)

    def _charge(self, conversation: Conversation, call: SideCall) -> None:
        with self._database.write() as db:
            request_events.charge(db, conversation.id, conversation.requests, call)
