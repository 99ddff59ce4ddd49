"""The scripted model. It reads one file after another, and goes on only when it has seen the last one's end."""

import re
from collections.abc import Callable
from pathlib import Path

from tests.support.material import prose, source_file
from tierwise.simulator import Answer, Call, Request

FILES = 44
PROMPT = "Read every module in this folder, one at a time."
DONE = "All the modules are read."


class Task:
    def __init__(self, folder: Path, read: Callable[[Path], Call]) -> None:
        self._folder, self._read = folder, read
        self.files_read = 0
        self.answers = 0
        folder.mkdir(parents=True)
        for number in range(1, FILES + 1):
            self._file(number).write_text(source_file(number, 900) + "\n")

    def reply(self, request: Request) -> Answer:
        if not is_step(request):
            return Answer("Modules were read.")
        self.answers += 1
        self.files_read = max(map(int, re.findall(rb"# end of file (\d+)", request.raw)), default=0)
        if self.files_read == FILES:
            return Answer(DONE)
        if self.answers > 2 * FILES:
            return Answer("The tool does not work.")
        return self.step(self.files_read + 1, request)

    def step(self, number: int, request: Request) -> Answer:
        """The place for a detour, such as a call to one of the proxy's own tools."""
        thought = prose(f"thought {number}", 60)
        return Answer(prose(number, 20), thinking=thought, calls=[self._read(self._file(number))])

    def _file(self, number: int) -> Path:
        return self._folder / f"module_{number}.py"


def is_step(request: Request) -> bool:
    """Side calls have no tools: neither the proxy's summaries nor a client's titles."""
    if request.method != "POST" or not request.path.endswith(("/messages", "/responses", "/completions")):
        return False
    return bool(request.body.get("tools")) or b'"additional_tools"' in request.raw
