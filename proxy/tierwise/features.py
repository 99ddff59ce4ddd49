"""What the settings add to a conversation: tools and notes."""

from collections.abc import Sequence

from tierwise.archive.store import Branch
from tierwise.settings import Settings
from tierwise.steering.notes_files import NotesFiles
from tierwise_core.recall import tools
from tierwise_core.steering import self_manage
from tierwise_core.steering.notes import Note, Notes


class Features:
    def __init__(self, settings: Settings, notes_files: NotesFiles) -> None:
        self._notes_files = notes_files
        self.tools: tuple[tools.Definition, ...] = tools.RECALL
        if settings.self_manage:
            self.tools += (
                self_manage.SUMMARIZE,
                self_manage.LOG_TO_FILE if settings.notes_writable else self_manage.LOG,
            )
        self.tools_at_once = self.tools != tools.RECALL

    def notes(self, branch: Branch) -> Notes | None:
        def lacking(tags: Sequence[str]) -> list[Note]:
            return self._notes_files.notes(branch.history, branch.scope.project, tags)

        return lacking if self._notes_files.paths(branch.scope.project) else None
