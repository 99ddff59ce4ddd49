"""Dreaming: a pass over what memory has not yet seen, when a scope has been idle or on command."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

from tierwise.archive.browse import Archive, Conversation
from tierwise.archive.jobs import Jobs
from tierwise.common.metrics import Metrics
from tierwise.common.scope import Scope
from tierwise.engine.turn import Turn
from tierwise.jobs.background import Background
from tierwise.jobs.side_calls import Line, SideCalls, SideError
from tierwise.memory import record
from tierwise.memory.store import FactStore, owners, personal
from tierwise.settings import Settings
from tierwise_core.common.exact_json import loads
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


class CapReached(SideError):
    pass


class Unusable(SideError):
    pass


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
        self._settings, self._jobs, self._reader, self._side_calls = settings, jobs, reader, side_calls
        self._background, self._metrics, self._clock = background, metrics, clock
        self._database = jobs.database
        self._archive, self._store = Archive(jobs.database), FactStore(jobs.database)
        self._waiting: dict[Scope, tuple[Line, float]] = {}  # with the credential, and when it was last used

    def note(self, turn: Turn) -> None:
        scope = turn.branch.scope
        if self._settings.dream_tokens_per_day and personal(scope, self._settings.single_user):
            self._waiting.pop(scope, None)
            if len(self._waiting) < _MOST_WAITING:
                self._waiting[scope] = turn.line(), self._clock()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for scope, (line, last) in list(self._waiting.items()):
                if self._clock() - last < self._settings.dream_after:
                    break
                job = partial(self._when_idle, scope, line)
                if self._background.start(f"dream:{scope.key.hex()}", (scope.tenant, "dream"), job, PASS_SECONDS):
                    del self._waiting[scope]

    def unseen(self, scope: Scope | None = None, idle: float = 0) -> list[Conversation]:
        """Oldest first."""
        sql = f"SELECT id FROM conversations WHERE length > dreamed AND updated <= ?{' AND scope = ?' * bool(scope)}"
        with self._database.read() as db:
            rows = db.execute(
                f"{sql} ORDER BY updated", [self._clock() - idle, *([scope.key] if scope else [])]
            ).fetchall()
        return list(filter(None, (self._archive.get(name) for (name,) in rows)))

    async def dream(self, conversation: Conversation, line: Line, dry: bool = False) -> AsyncIterator[Edit]:
        """Raises SideError if the model can't be asked; what was done until then stays."""
        scope = Scope(conversation.tenant, conversation.user, conversation.project)
        if (owner := personal(scope, self._settings.single_user)) is None:
            return
        said, system, length = await asyncio.to_thread(self._unseen_in, conversation)
        chars = min(dreaming.BATCH_CHARS, line.profile.window or dreaming.BATCH_CHARS)
        for batch in await asyncio.to_thread(lambda: list(dreaming.batches(said, chars))):
            # A stretch in which the user says nothing could yield only facts that wait, and they are seldom wanted.
            if any(each.origin == "user" for each in batch):
                for edit in await self.compile(
                    owner, owners(scope, self._settings.single_user), batch, system, line, dry, conversation
                ):
                    yield edit
            if not dry:
                await self._database.run(self._mark, conversation, batch[-1].source.position - 1)
        if not dry:
            await self._database.run(self._mark, conversation, length)

    async def compile(
        self,
        owner: Owner,
        visible: Sequence[Owner],
        batch: Sequence[Said],
        system: str,
        line: Line,
        dry: bool,
        conversation: Conversation | None = None,
    ) -> list[Edit]:
        """One call to the model, and the edits that pass. Its cost goes to the conversation, if there is one."""
        spent = await asyncio.to_thread(self._jobs.spent, owner.tenant, self._clock())
        if spent.get("memory", 0) >= self._settings.dream_tokens_per_day:
            raise CapReached("today's dream_tokens_per_day are spent")
        current = true_at(believed(await asyncio.to_thread(self._store.versions, visible)), self._clock())
        asked = line.say(dreaming.prompt(batch, current))
        reply = await self._side_calls.ask(line, "memory", dreaming.SYSTEM, [asked], dreaming.ANSWER_TOKENS)
        if conversation:
            await self._database.run(self._charge, conversation, reply.cost)

        def apply() -> list[Edit]:
            if conversation and self._archive.get(conversation.id) is None:
                return [Edit("refused", "the conversation has been erased")]
            with self._store.editing(visible, self._clock(), dry) as ledger:
                return dreaming.apply(
                    ledger, owner, dreaming.proposals(reply.text), batch, system, self._settings.memory_sign_off
                )

        try:
            edits = await asyncio.to_thread(apply)
        except Refused as error:
            raise Unusable(str(error)) from None
        for edit in edits:
            self._metrics.memory_edits.labels("dream", edit.outcome).inc()
        return edits

    async def _when_idle(self, scope: Scope, line: Line) -> bool:
        try:
            async with asyncio.timeout(PASS_SECONDS - 10):
                for conversation in await asyncio.to_thread(self.unseen, scope, self._settings.dream_after):
                    try:
                        edits = [edit async for edit in self.dream(conversation, line)]
                    except Unusable as error:  # a conversation that the model won't touch holds up no other
                        log.warning("%s is left for the next dream: %s", conversation.id, error)
                        continue
                    taken = sum(edit.outcome not in ("refused", "known") for edit in edits)
                    log.info("%s dreamed: %d of %d proposed edits taken", conversation.id, taken, len(edits))
        except (SideError, TimeoutError) as error:
            log.warning("Dreaming stopped, and goes on when this user is next idle: %s", str(error) or "time was up")
            return isinstance(error, CapReached | TimeoutError)
        return True

    def _unseen_in(self, conversation: Conversation) -> tuple[list[Said], str, int]:
        """A fork's first messages are those of the conversation that brought them."""
        path = record.path(self._archive, conversation)
        with self._database.read() as db:
            (seen,) = db.execute("SELECT MAX(dreamed) FROM conversations WHERE id = ?", [conversation.id]).fetchone()
            own = {
                key
                for (key,) in db.execute("SELECT id FROM nodes WHERE conversation = ?", [conversation.id]).fetchall()
            }
        said = [
            each
            for each in record.said(self._archive, self._reader, conversation, path, seen or 0)
            if each.source.node in own
        ]
        preambles = (loads(self._archive.fields(preamble)) for preamble in self._archive.preambles(conversation)[-5:])
        return said, "\n".join(strings(list(preambles))), len(path)

    def _mark(self, conversation: Conversation, position: int) -> None:
        with self._database.write() as db:
            db.execute(
                "UPDATE conversations SET dreamed = ? WHERE id = ? AND dreamed < ?",
                [position, conversation.id, position],
            )

    def _charge(self, conversation: Conversation, cost: float) -> None:
        with self._database.write() as db:
            sql = "UPDATE requests SET side_cost = side_cost + ? WHERE conversation = ? AND number = ?"
            db.execute(sql, [cost, conversation.id, conversation.requests])
