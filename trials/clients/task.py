"""The scripted model. It reads one file after another, and goes on only when it has seen the last one's end.

Once, when a line of the first file has left view, it asks the proxy's search tool for it.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path

from tests.support.material import prose, source_file
from tierwise.simulator import Answer, Call, Request
from tierwise.simulator.envelopes import envelope_for
from tierwise.simulator.reading import whole_text
from trials.clients.errands import Errands

FILES = 44
PROMPT = "Read every module in this folder, one at a time."
DONE = "All the modules are read."
SEARCH = Call("context_search", {"query": "lighthouse keeper"})
SOUGHT = "rows out at dawn"


class Task:
    def __init__(self, folder: Path, read: Callable[[Path], Call], errands: Errands | None) -> None:
        self._folder, self._read, self._errands = folder, read, errands
        self.files_read = 0
        self.answers = 0
        self.searched = False
        self.found = False
        self._awaits_hits = False
        folder.mkdir(parents=True)
        for number in range(1, FILES + 1):
            lines = source_file(number, 900).splitlines()
            if number == 1:
                # In the middle, which no excerpt keeps.
                lines.insert(len(lines) // 2, f"    # the lighthouse keeper {SOUGHT}")
            self._file(number).write_text("\n".join(lines) + "\n")

    def reply(self, request: Request) -> Answer:
        if not is_step(request):
            return Answer("Modules were read.")
        self.answers += 1
        self.files_read = max(self.files_read, *map(int, re.findall(rb"# end of file (\d+)", request.raw)), 0)
        if self._awaits_hits:
            self.found, self._awaits_hits = SOUGHT in str(_history(request)[-1]), False
        errand = self._errands.next_call(request, self.files_read) if self._errands else None
        if self.files_read == FILES:
            return Answer(DONE)
        if self.answers > 2 * FILES:
            return Answer("The tool does not work.")
        thought = prose(f"thought {self.answers}", 60)
        if errand:
            return Answer(thinking=thought, calls=[errand])
        has_left_view = self.files_read > 0 and SOUGHT not in whole_text(request)
        if has_left_view and not self.searched and _offers_search(request):
            self.searched = self._awaits_hits = True
            return Answer(thinking=thought, calls=[SEARCH])
        number = self.files_read + 1
        return Answer(prose(number, 20), thinking=thought, calls=[self._read(self._file(number))])

    def _file(self, number: int) -> Path:
        return self._folder / f"module_{number}.py"


def is_step(request: Request) -> bool:
    """Side calls have no tools: neither the proxy's summaries nor a client's titles."""
    envelope = envelope_for(request.path, request.query)
    if request.method != "POST" or envelope is None or envelope.counts:
        return False
    return bool(_tools(request))


def _history(request: Request) -> list[dict]:
    body = request.body
    history = body.get("messages") or body.get("input") or body.get("contents")
    return history if isinstance(history, list) else []


def _tools(request: Request) -> list[dict]:
    """Codex lists the tools of its newer models among the input."""
    holders = [request.body, request.body.get("toolConfig") or {}]
    holders += (item for item in _history(request) if item.get("type") == "additional_tools")
    return [tool for holder in holders for tool in holder.get("tools") or []]


def _offers_search(request: Request) -> bool:
    return f'"name": "{SEARCH.name}"' in json.dumps(_tools(request))
