"""Memory as a request meets it: its facts and matches for the planner, and the two tools."""

import asyncio
import threading
from collections.abc import Callable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor

from msgspec import structs

from tierwise.archive.browse import Archive
from tierwise.archive.databases.database import Database, StoreError
from tierwise.archive.databases.read_ahead import Questions
from tierwise.archive.store import Branch, Entry
from tierwise.common.metrics import Metrics
from tierwise.common.scope import Scope
from tierwise.memory import record, search
from tierwise.memory.embeddings import Embedder
from tierwise.memory.passages import MOST_CHARS, Passages, Ranked
from tierwise.memory.store import FactStore, owners, personal
from tierwise.settings import Settings
from tierwise_core.common.caches import BoundedCache
from tierwise_core.common.transcript import Outcome
from tierwise_core.conversation.history import system_text
from tierwise_core.conversation.reader import Reader
from tierwise_core.memory import brief, evidence
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Owner, Refused, believed, moment, number_of, true_at
from tierwise_core.memory.ledger import Verdict
from tierwise_core.memory.notes import MemoryMatches, Remembered
from tierwise_core.memory.results import Snapshot, result_lines
from tierwise_core.recall.arguments import ToolError
from tierwise_core.recall.passages import QUERY_CHARS, newest_as_query

SEARCH_TOKENS = 2000
_EMBEDDING_TIMEOUT = 5.0  # seconds
_INDEX_OVERHEAD_CHARS = 200_000
_REPLIES = {
    "current": "Remembered: {line}",
    "future": "Remembered, for when it begins: {line}",
    "past": "Kept as history, since it has ended or a newer value stands: {line}",
    "known": "Already recorded ({fact.state}): {line}",
    "pending": "{fact.id} {fact.why}. Until then it is not in memory.",
}


class Memory:
    def __init__(
        self,
        settings: Settings,
        database: Database,
        reader: Reader,
        metrics: Metrics,
        clock: Callable[[], float],
    ) -> None:
        self._settings = settings
        self._reader = reader
        self._metrics = metrics
        self._clock = clock
        self.store = FactStore(database)
        self._archive = Archive(database)
        self._embedder = Embedder(settings.embeddings) if settings.embeddings else None
        self._snapshots: BoundedCache[Scope, Snapshot] = BoundedCache(50_000)  # facts
        self._indexes: dict[Scope, Passages] = {}  # the least recently used first
        self._lock = threading.Lock()
        self._worker = ThreadPoolExecutor(1, "memory")
        self._preparing: set[Scope] = set()

    def remembered(self, branch: Branch) -> Remembered:
        return Remembered(self.snapshot(branch.scope), branch.nodes, self._settings.brief_tokens)

    def matches(self, branch: Branch) -> MemoryMatches:
        """Finds what bears on the newest message. Tool output is left out, since no one has asked for it. Blocks."""
        query = newest_as_query(branch.history)
        own = set(branch.nodes)

        def is_wanted(said: Said) -> bool:
            return said.source.node not in own and said.origin != "tool"

        current = true_at(self.snapshot(branch.scope).facts, self._clock())
        from_elsewhere = [fact for fact in current if fact.source.node not in own]
        facts = search.matching(from_elsewhere, query, on_subject=True)
        return MemoryMatches(facts, self._passages(branch.scope, query, is_wanted, 0).on_subject)

    def foresee(self, questions: Questions, scope: Scope, searches: bool) -> None:
        """Foresees `remembered`, and `matches` if the request searches."""
        known = self._snapshots.get(scope)
        self.store.foresee(questions, owners(scope, self._settings.single_user), known.revision if known else None)
        if searches and self._personal(scope):
            self._index(scope).foresee(questions)

    def prepare(self, scope: Scope) -> None:
        """Indexes the scope's conversations in the background, so that its first search needn't."""
        if scope in self._indexes or scope in self._preparing or not self._personal(scope):
            return
        self._preparing.add(scope)
        work = self._worker.submit(lambda: self._index(scope).prepare())
        work.add_done_callback(lambda _: self._preparing.discard(scope))

    def search(
        self,
        scope: Scope,
        query: str,
        at: float | None = None,
        own: Sequence[bytes] = (),
        tokens: int = SEARCH_TOKENS,
    ) -> list[str]:
        """Searches memory as it stood `at` some time, without the searcher's `own` messages. Blocks."""
        snapshot = self.snapshot(scope)
        now = self._clock()
        query = query[:QUERY_CHARS]
        nodes = set(own)

        def is_wanted(said: Said) -> bool:
            return said.source.node not in nodes and (at is None or said.at <= at)

        facts = search.page_lines(snapshot.facts, query, now if at is None else at)
        found = self._passages(scope, query, is_wanted, _EMBEDDING_TIMEOUT)
        return result_lines(snapshot, facts, found.passages, now, tokens, self._reader.count)

    async def search_tool(self, branch: Branch, cap: int, query: str, as_of: str = "") -> Outcome:
        try:
            at = moment(as_of, end_of_day=True) if as_of else None
        except Refused as error:
            raise ToolError(f"as_of: {error}.") from None
        tokens = min(cap, SEARCH_TOKENS)
        lines = await asyncio.to_thread(self.search, branch.scope, query, at, branch.nodes, tokens)
        if not lines:
            return Outcome("Nothing is remembered of that.", empty=True)
        return Outcome("\n".join(lines))

    async def write_tool(self, branch: Branch, entry: Entry | None, **given: str) -> Outcome:
        try:
            outcome, fact = await asyncio.to_thread(self._write, branch, entry, given)
        except (Refused, StoreError) as error:
            self._metrics.memory_edits.labels("tool", "refused").inc()
            # Only its text, since an error that its own frame holds is a cycle, and would keep the request alive.
            why = str(error) if isinstance(error, Refused) else "the store is unavailable"
            raise ToolError(f"Not remembered: {why}.") from None
        self._metrics.memory_edits.labels("tool", outcome).inc()
        return Outcome(_REPLIES[outcome].format(line=brief.line(fact), fact=fact))

    def snapshot(self, scope: Scope) -> Snapshot:
        revision = self.store.revision(scope.tenant)
        known = self._snapshots.get(scope)
        if known and known.revision == revision:
            return known
        whose = owners(scope, self._settings.single_user)
        facts = believed(self.store.versions(whose))
        snapshot = Snapshot(revision, facts, self.store.forgotten(whose))
        return self._snapshots.put(scope, snapshot, 10 + len(facts))

    def release(self, erased: Set[Scope]) -> None:
        """Lets go of these scopes' passages, and of all snapshots, since any may hold a fact that they had shared."""
        self._snapshots.clear()
        with self._lock:
            for scope in erased:
                self._indexes.pop(scope, None)

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)

    def _write(self, branch: Branch, entry: Entry | None, given: dict[str, str]) -> Verdict:
        conversation = entry and self._archive.get(entry.conversation)
        if not conversation:
            raise StoreError("the request was not stored")
        scope = branch.scope
        said = list(record.said_so_far(self._archive, conversation, branch, self._clock()))
        owner = self._owner(scope, given.get("share"))
        claim = evidence.claim(owner, given, said, system_text(branch.history), self.snapshot(scope).facts)
        claim = structs.replace(claim, speaker=_speaker(scope))
        corrects = number_of(given["corrects"]) if "corrects" in given else None
        with self.store.editing(owners(scope, self._settings.single_user), self._clock()) as ledger:
            return ledger.propose(claim, self._settings.memory_sign_off, corrects)

    def _owner(self, scope: Scope, share: str | None) -> Owner:
        own = self._personal(scope)
        if share is None:
            if own is None:
                raise Refused("the app names no user, so nothing personal can be kept")
            return own
        if share not in ("project", "tenant"):
            raise Refused("share must be project or tenant, or left out")
        return _speaker(scope).widened("project" if share == "project" else "tenant")

    def _personal(self, scope: Scope) -> Owner | None:
        return personal(scope, self._settings.single_user)

    def _passages(self, scope: Scope, query: str, is_wanted: Callable[[Said], bool], timeout: float) -> Ranked:
        if self._personal(scope) is None:
            return Ranked([], [])
        return self._index(scope).search(query, is_wanted, timeout)

    def _index(self, scope: Scope) -> Passages:
        with self._lock:
            index = self._indexes.pop(scope, None) or Passages(self._archive, self._reader, self._embedder, scope)
            while self._indexed_chars() > 2 * MOST_CHARS:
                del self._indexes[next(iter(self._indexes))]
            self._indexes[scope] = index
        return index

    def _indexed_chars(self) -> int:
        return sum(index.chars + _INDEX_OVERHEAD_CHARS for index in self._indexes.values())


def _speaker(scope: Scope) -> Owner:
    return Owner(scope.tenant, "user", scope.user, scope.project)
