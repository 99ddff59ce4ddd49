"""Picks the calls that the app must not see: those to our tools, and those that would copy our marks into its work.

It also knows the app's numbers for the documents that an answer cites.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from tierwise_core.common.exact_json import BadJson, loads
from tierwise_core.common.transcript import strings
from tierwise_core.conversation.citations import Numbering
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View
from tierwise_core.tiers.placeholders import MARK

_ID = re.compile(r"m\d+(-m\d+)?$")


class Guard:
    """Judges the calls in the answer to one request."""

    def __init__(self, history: History, view: View, rounds: Sequence[bytes] = ()) -> None:
        self._history = history
        self._view = view
        self._rounds = rounds  # the messages of this request's hidden rounds so far
        offered = {tool.name for tool in view.tools}
        self._ours = offered - history.preamble.tool_names

    def is_ours(self, tool_name: str) -> bool:
        return tool_name in self._ours

    def hides(self, name: str, arguments: str) -> bool:
        return self.is_ours(name) or bool(self.marks_in(arguments))

    def cited(self, kind: str, number: int) -> int:
        if not self._history.has_sources:
            return number
        return self._numbering.for_client(kind, number)

    @cached_property
    def _numbering(self) -> Numbering:
        return Numbering(self._history, self._view, self._rounds)

    def marks_in(self, arguments: str) -> list[str]:
        """Lists the marks of ours that a call's arguments hold, each once."""
        may_hold_mark = "tierwise" in arguments or "\\u00" in arguments  # JSON can spell any letter as an escape
        if not may_hold_mark:
            return []
        try:
            text = "\n".join(strings(loads(arguments)))
        except BadJson:
            text = arguments
        marks = dict.fromkeys(MARK.findall(text))
        return [mark for mark in marks if not self._is_in_originals(mark)]

    def complaint(self, arguments: str) -> tuple[str, list[str]]:
        """Returns what to tell a model that copied marks into a call, and the ids of the originals that it needs."""
        ids: list[str] = []
        for mark in self.marks_in(arguments):
            found = _ID.search(mark)
            if found and found[0] not in ids:
                ids.append(found[0])
        remedy = "Get the original"
        if ids and self.is_ours("context_read"):
            remedy += " with context_read " + ", ".join(ids)
        text = (
            "This call was not run. Its arguments contain a tierwise mark, which stands for text that was left out of"
            f" your context and is in no real file. {remedy}, then make the call again with the real text."
        )
        return text, ids

    def _is_in_originals(self, mark: str) -> bool:
        """Says whether a text only looks like a mark of ours, because the user typed it or a tool returned it."""
        history = self._history
        for index, raw in enumerate(history.messages):
            if history.info[index].role == "assistant":
                continue
            if b"tierwise" not in bytes(raw):
                continue
            for part in history.parts(index):
                if mark in part.text:
                    return True
        return False
