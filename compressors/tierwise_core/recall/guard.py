"""What of an answer the app must not see: calls to our tools, and calls that would copy our marks into its work."""

import re

from tierwise_core.common.exact_json import BadJson, loads
from tierwise_core.common.transcript import strings
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import View
from tierwise_core.tiers.placeholders import MARK

_ID = re.compile(r"m\d+(-m\d+)?$")


class Guard:
    def __init__(self, history: History, view: View) -> None:
        self._history = history
        self._ours = {tool.name for tool in view.tools} - history.preamble.tool_names

    def is_ours(self, tool_name: str) -> bool:
        return tool_name in self._ours

    def hides(self, name: str, arguments: str) -> bool:
        return self.is_ours(name) or bool(self.marks_in(arguments))

    def marks_in(self, arguments: str) -> list[str]:
        if "tierwise" not in arguments and "\\u00" not in arguments:
            return []
        try:
            text = "\n".join(strings(loads(arguments)))
        except BadJson:
            text = arguments
        return [mark for mark in dict.fromkeys(MARK.findall(text)) if not self._is_the_users(mark)]

    def complaint(self, arguments: str) -> tuple[str, list[str]]:
        """What to tell the model, and the ids of the originals that it needs."""
        placeholder = self.marks_in(arguments)
        ids = list(dict.fromkeys(found[0] for mark in placeholder if (found := _ID.search(mark))))
        way = f"Get the original with context_read {', '.join(ids)}" if ids else "Get the original"
        return (
            "This call was not run. Its arguments contain a tierwise mark, which stands for text that was left out of"
            f" your context and is in no real file. {way}, then make the call again with the real text.",
            ids,
        )

    def _is_the_users(self, mark: str) -> bool:
        """Text that only looks like a mark of ours: the user typed it, or a tool returned it."""
        history = self._history
        return any(
            mark in part.text
            for index, info in enumerate(history.info)
            if info.role != "assistant" and b"tierwise" in bytes(history.messages[index])
            for part in history.parts(index)
        )
