"""What a conversation gets besides the ladder: tools, notes, automatic recall, and work in the background."""

import contextlib
from collections.abc import Sequence

from tierwise.archive.store import Branch
from tierwise.engine.turn import Turn
from tierwise.jobs.side_calls import SideError
from tierwise.memory.dreamer import Dreamer
from tierwise.memory.service import Memory
from tierwise.recall import search
from tierwise.recall.index import Indexes
from tierwise.settings import Settings
from tierwise.steering.notes_files import NotesFiles
from tierwise.steering.summaries import Summaries
from tierwise_core.conversation.view import View
from tierwise_core.memory import tools as memory_tools
from tierwise_core.recall import tools
from tierwise_core.steering import self_manage
from tierwise_core.steering.notes import Note, Notes


class Features:
    def __init__(
        self,
        settings: Settings,
        indexes: Indexes,
        notes_files: NotesFiles,
        summaries: Summaries,
        memory: Memory | None,
        dreamer: Dreamer,
    ) -> None:
        self._indexes, self._notes_files, self._memory, self._dreamer = indexes, notes_files, memory, dreamer
        self.summaries = summaries
        self.tools: tuple[tools.Definition, ...] = tools.RECALL
        if settings.self_manage:
            self.tools += (
                self_manage.SUMMARIZE,
                self_manage.LOG_TO_FILE if settings.notes_writable else self_manage.LOG,
            )
        if memory:
            self.tools += (memory_tools.SEARCH, memory_tools.WRITE)
        self.tools_at_once = self.tools != tools.RECALL

    def notes(self, branch: Branch) -> Notes | None:
        def lacking(tags: Sequence[str], is_start: bool) -> list[Note]:
            standing = self._notes_files.notes(branch.history, branch.scope.project, tags)
            return standing + (self._memory.notes(branch, tags, is_start) if self._memory else [])

        return lacking if self._memory or self._notes_files.paths(branch.scope.project) else None

    def can_recall(self, view: View) -> bool:
        return bool(view.whole_from or self._memory)

    def recall(self, branch: Branch, view: View, tokens: int) -> list[Note]:
        """For a request without tools: its own history first, and then memory. Blocks."""
        history = branch.history
        own = (
            search.automatic(self._indexes, branch, view, tokens * 2 // 3 if self._memory else tokens)
            if view.whole_from
            else []
        )
        if self._memory is None:
            return own
        tokens -= sum(history.count(note.text) for note in own)
        return own + self._memory.automatic(branch, view.tags, search.visible(history, view), tokens)

    def after(self, turn: Turn) -> None:
        """Sets off what no request waits for."""
        self.summaries.consider(turn)
        if turn.plan.reason:
            self._indexes.prepare(turn.branch)
        if self._memory:
            self._memory.prepare(turn.branch.scope)
            with contextlib.suppress(SideError):  # side_model is closed to this key
                self._dreamer.note(turn)
