"""Works out from a recorded history what its agent needed in view at each request.

It shares the planner's knowledge of clients' tools, but has its own idea of how long each thing is needed.
"""

import math
import re
from collections import deque
from pathlib import PureWindowsPath
from typing import NamedTuple

from tierwise.commands.replay.replaced import replaced_texts
from tierwise.commands.replay.searching import Need, need_for_change, need_for_texts
from tierwise_core.agents import endings, envelopes, words
from tierwise_core.agents.actions import Action, action_of
from tierwise_core.agents.calls import Exchange, exchanges
from tierwise_core.common.tool_roles import Vocabulary
from tierwise_core.common.transcript import Step, Text, steps, strings
from tierwise_core.conversation.history import History

KINDS = {
    "user": "The user's words",
    "plan": "The plan",
    "todos": "Todos",
    "instructions": "Instructions",
    "reports": "Sub-agents' reports",
    "failures": "Failing checks",
    "changed": "Which files changed",
    "edit": "Text that the next edit replaces",
    "read": "Files just read",
    "names": "Names that the next action uses",
}

# How long a thing is needed, in the model's answers.
_ALWAYS = math.inf
_LONG = 60
_A_WHILE = 30
_BRIEFLY = 10

_NEEDS_OF_WORDS = {
    "typed": ("user", _ALWAYS),
    "paste": ("user", _A_WHILE),
    "plan": ("plan", _LONG),
    "skill": ("instructions", _A_WHILE),
    "report": ("reports", _A_WHILE),
}
_SHORTEST_EDIT = 30  # characters; a shorter text may stand anywhere by chance
_SHORTEST_RESULT = 300  # characters; a shorter one only says that something was started
_MOST_ERRORS = 5
_ERROR_LINE = re.compile(r"^.{0,200}\b(?:FAIL|FAILED|ERROR|[Ee]rror|panic)\b.*", re.MULTILINE)
_CLIENTS_REMARK = "<system-reminder>"


class _Standing(NamedTuple):
    need: Need
    until: float  # the number of answers at which it ends


class Needs:
    """Follows one history. Its requests must be asked about in order."""

    def __init__(self, history: History, vocabulary: Vocabulary) -> None:
        self._history = history
        self._vocabulary = vocabulary
        self._unread = deque(steps(history.info, 0, len(history)))
        self._answers = 0
        self._standing: dict[object, _Standing] = {}  # by subject, so that a newer need replaces an older one

    def at(self, length: int) -> list[Need]:
        """Returns the needs of the request that holds this many messages."""
        while self._unread and self._unread[0].end <= length:
            self._read(self._unread.popleft())
        live = [need for need, until in self._standing.values() if self._answers < until]
        return live + self._of_next_edits(length)

    def _of_next_edits(self, length: int) -> list[Need]:
        if not self._unread or self._unread[0].start != length:
            return []
        needs = []
        for exchange in exchanges(self._history, self._unread[0]):
            for text in replaced_texts(exchange.arguments):
                if len(text.strip()) >= _SHORTEST_EDIT:
                    needs.append(need_for_texts("edit", text))
        return needs

    def _read(self, step: Step) -> None:
        if step.role == "assistant":
            self._answers += 1
        for exchange in exchanges(self._history, step):
            action = action_of(exchange, self._vocabulary)
            if action.changes_files:
                self._note_changes(action, step)
            else:
                self._read_call(exchange, action)
        for index in range(step.start, step.end):
            if self._history.info[index].role in ("user", "tool"):
                self._read_words(index)

    def _read_words(self, index: int) -> None:
        for part in self._history.parts(index):
            if not isinstance(part, Text):
                continue
            found = _NEEDS_OF_WORDS.get(words.kind_of(part.text))
            if found:
                kind, life = found
                self._add(kind, life, part.text)

    def _read_call(self, exchange: Exchange, action: Action) -> None:
        output = _output(exchange)
        if action.role == "ask" or action.ending == endings.REFUSED:
            self._add("user", _ALWAYS, output)
        elif action.check:
            self._note_check(action, output)
        elif not action.ending.failed:
            self._note_intentions(action, list(strings(exchange.arguments)))
            self._note_result(action, output)

    def _note_changes(self, action: Action, step: Step) -> None:
        """Needs a sign that each file was changed. The call itself is one."""
        for path in action.paths:
            name = PureWindowsPath(path).name  # which takes either kind of slash
            subject = "changed", name
            if subject not in self._standing:
                self._put(subject, need_for_change("changed", name), _ALWAYS)
            self._standing[subject].need.note_holder(self._history.info[step.start].content)

    def _note_check(self, action: Action, output: str) -> None:
        """Needs the first errors of a check until it is run again."""
        subject = "check", action.check
        self._standing.pop(subject, None)
        errors = _ERROR_LINE.findall(output)[:_MOST_ERRORS]
        if action.check_failed and errors:
            self._put(subject, need_for_texts("failures", *errors), _A_WHILE)

    def _note_intentions(self, action: Action, arguments: list[str]) -> None:
        """Needs the newest plan, the newest todo list, and each single todo until it is finished."""
        if action.role == "plan":
            self._add("plan", _LONG, max(arguments, key=len, default=""))
        elif action.role == "todo":
            self._put("todos", need_for_texts("todos", *arguments), _LONG)
        elif action.role == "task":
            subject = "todo", action.task
            if action.is_finished:
                self._standing.pop(subject, None)
            elif subject not in self._standing:
                self._put(subject, need_for_texts("todos", *arguments), _LONG)

    def _note_result(self, action: Action, output: str) -> None:
        if len(output) < _SHORTEST_RESULT:
            return
        reads_instructions = any(map(words.holds_instructions, action.paths))
        if action.role == "skill" or reads_instructions:
            self._add("instructions", _A_WHILE, output)
        elif action.role == "report":
            self._add("reports", _A_WHILE, output)
        elif action.role == "read":
            self._add("read", _BRIEFLY, output)

    def _add(self, kind: str, life: float, text: str) -> None:
        if not text.strip():
            return
        subject = "plan" if kind == "plan" else (kind, text)
        self._put(subject, need_for_texts(kind, text), life)

    def _put(self, subject: object, need: Need, life: float) -> None:
        self._standing[subject] = _Standing(need, self._answers + life)


def _output(exchange: Exchange) -> str:
    """Returns what a tool gave back, without what its client put around that."""
    output = envelopes.unwrapped(exchange.result or "").output
    return output.partition(_CLIENTS_REMARK)[0]
