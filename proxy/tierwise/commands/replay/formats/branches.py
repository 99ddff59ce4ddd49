"""A tree of messages in Anthropic's blocks, as several clients log one. Each branch becomes a trace."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tierwise.commands.replay.traces import Reported, Trace
from tierwise_core.apis.api import Api
from tierwise_core.apis.blocks import kind_of
from tierwise_core.common.exact_json import Json

_NOT_LOGGED = "[not in the log]"


@dataclass(eq=False)
class Node:
    """A message. An answer holds its results too, since those of parallel calls may be siblings in the log."""

    parent: "Node | None"
    role: Literal["user", "system", "assistant"]
    at: float
    blocks: list[Json] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)
    results_at: float = 0.0
    reported: Reported | None = None  # of an answer that was asked for here, and not inherited
    agent: str = ""

    def path(self) -> list["Node"]:
        """Returns the nodes from the root down to this one."""
        nodes = []
        node: Node | None = self
        while node:
            nodes.append(node)
            node = node.parent
        nodes.reverse()
        return nodes

    def handed_to(self, parent: "Node") -> "Node":
        """Returns a copy that follows a compaction's summary."""
        return replace(self, parent=parent, at=parent.at, results_at=parent.at, reported=None, agent=parent.agent)

    @property
    def calls(self) -> list[Json]:
        return [block for block in self.blocks if kind_of(block) == "tool_use"]


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def last_answers(answers: Collection[Node]) -> list[Node]:
    """Returns the last answer that was asked for on each branch."""
    asked = [answer for answer in answers if answer.reported]
    continued: set[Node] = set()
    for answer in asked:
        node = answer.parent
        while node and node not in continued:
            continued.add(node)
            node = node.parent
    return [answer for answer in asked if answer not in continued]


def as_sent(last: Node) -> Iterator[Node]:
    """Yields a branch as a client sends it: before each answer, one user message and at most one system message."""
    waiting: list[Node] = []
    for node in last.path():
        if node.role == "assistant":
            # Each answer was asked for, even if the log begins with it or has lost the line before it.
            yield from _merged_by_role(waiting or [Node(None, "user", node.at, [text_block(_NOT_LOGGED)])])
            yield node
            waiting = []
            if node.calls:
                waiting.append(Node(None, "user", node.results_at or node.at, _all_results(node)))
        elif node.blocks:
            waiting.append(node)


def most_used_model(messages: Sequence[Node]) -> str:
    [(model, _)] = Counter(node.reported.model for node in messages if node.reported).most_common(1)
    return model


def called_tools(messages: Sequence[Node]) -> list[Json]:
    """Returns a stub of each tool that was called, for a log that doesn't say which tools there were."""
    names = {str(call.get("name")) for message in messages for call in message.calls}
    return [{"name": name, "input_schema": {"type": "object"}} for name in sorted(names)]


def as_anthropic(node: Node) -> list[Json]:
    return [{"role": node.role, "content": node.blocks}]


def trace_of(name: str, api: Api, fields: Json, messages: Sequence[Node], spell: Callable[[Node], list[Json]]) -> Trace:
    """Returns a branch's last request. `spell` writes a message as entries of that API's history."""
    entries: list[Json] = []
    times: list[float] = []
    reported = {}
    for node in messages:
        if node.reported:
            reported[len(entries)] = node.reported
        spelled = spell(node)
        entries += spelled
        times += [node.at] * len(spelled)
    body = {"model": most_used_model(messages), **fields, api.history_field: entries}
    return Trace(name, api, body, times, inherited=min(reported), reported=reported)


def _all_results(answer: Node) -> list[Json]:
    answered = {str(result.get("tool_use_id")) for result in answer.results}
    lost = [call.get("id") for call in answer.calls if str(call.get("id")) not in answered]
    return answer.results + [{"type": "tool_result", "tool_use_id": call, "content": _NOT_LOGGED} for call in lost]


def _merged_by_role(nodes: Sequence[Node]) -> Iterator[Node]:
    for role in ("user", "system"):
        own = [node for node in nodes if node.role == role]
        if own:
            blocks = [block for node in own for block in node.blocks]
            sent_at = max(node.at for node in nodes)
            yield replace(own[0], blocks=blocks, at=sent_at)
