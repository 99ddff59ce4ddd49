"""Claude Code's logs: a tree of records, in which one answer is split over several.

A rewind forks the tree. A compaction starts a new root, and so does a sub-agent, which is a conversation of its own.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from msgspec import Struct

from tierwise.commands.replay.records import Record, seconds
from tierwise.commands.replay.traces import Recording, Trace
from tierwise_core.apis import APIS
from tierwise_core.apis.requests import kind_of
from tierwise_core.common.exact_json import Json

_CLIENTS_OWN = "<synthetic>"  # the model of an answer that no model gave


class _Usage(Struct):
    input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation: Json | None = None


class _Message(Struct):
    content: str | list[Json]
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None


class _Preserved(Struct, rename="camel"):
    anchor_uuid: str | None = None
    uuids: list[str] = []


class _Compaction(Struct, rename="camel"):
    preserved_messages: _Preserved | None = None


class _Shape(Struct):
    system: list[Json] = []
    tools: list[Json] = []


class _Line(Struct, rename="camel"):
    type: str
    uuid: str | None = None
    parent_uuid: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    timestamp: datetime | None = None
    request_id: str | None = None
    request_ref: str | None = None
    rendered: list[_Message] | None = None  # what the model was told of an attachment
    rendered_role: str | None = None
    compact_metadata: _Compaction | None = None


class _Said(Struct):
    message: _Message


class _Shaped(Struct):
    shape: _Shape


@dataclass(eq=False)
class _Node:
    """A message. An answer holds its results too, since those of parallel calls are siblings in the log."""

    parent: "_Node | None"
    agent: str
    role: Literal["user", "system", "assistant"]
    at: float
    blocks: list[Json] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)
    results_at: float = 0.0
    message: _Message | None = None
    is_inherited: bool = False

    def path(self) -> list["_Node"]:
        nodes = [self]
        while parent := nodes[-1].parent:
            nodes.append(parent)
        return nodes[::-1]


def recognises(record: Record) -> bool:
    return record.get("type") in ("user", "assistant") and "parentUuid" in record.value


def read(name: str, records: Sequence[Record]) -> list[Recording]:
    tree = _Tree()
    for record in records:
        tree.add(record)
    agents: dict[str, list[Trace]] = {}
    for last in tree.last_answers():
        agents.setdefault(last.agent, []).append(_trace(name, last.path(), tree.shapes.get(last.agent)))
    return [
        Recording(f"{name} (sub-agent {agent[:8]})" if agent and len(agents) > 1 else name, traces)
        for agent, traces in agents.items()
    ]


class _Tree:
    def __init__(self) -> None:
        self.shapes: dict[str, _Shape] = {}  # by agent; the main one is ""
        self._nodes: dict[str, _Node] = {}  # by uuid
        self._answers: dict[object, _Node] = {}
        self._callers: dict[str, _Node] = {}  # by the call's id
        self._preserved: dict[str | None, list[str]] = {}  # by the uuid that they follow
        self._newest: dict[tuple[bool, str | None], _Node] = {}
        self._at = 0.0

    def add(self, record: Record) -> None:
        line = record.read(_Line)
        self._at = seconds(line.timestamp) if line.timestamp else self._at
        if line.type == "api-request-shape" and (shape := record.read(_Shaped).shape).tools:
            self.shapes.setdefault(line.agent_id or "", shape)
        if line.uuid and isinstance(record.get("message"), dict) and line.type not in ("user", "assistant", "system"):
            raise record.error("a message's `type` must be user, assistant or system")
        if line.type in ("user", "assistant") and line.uuid is None:
            raise record.error("a message needs a `uuid`")
        if line.uuid is None or line.uuid in self._nodes:  # a resumed session may write its records again
            return
        side = bool(line.is_sidechain), line.agent_id
        # A parent that the file lacks was most likely the record before.
        parent = self._nodes.get(line.parent_uuid, self._newest.get(side)) if line.parent_uuid else None
        agent = parent.agent if parent else (line.agent_id or line.uuid) if line.is_sidechain else ""
        node = _Node(parent, agent, "system" if line.rendered_role == "system" else "user", self._at)
        if line.type == "assistant":
            node = self._answer(node, line, record.read(_Said).message)
        elif line.type == "user":
            node = self._said(node, _blocks(record.read(_Said).message))
        else:
            node.blocks = [block for message in line.rendered or () for block in _blocks(message)]
        if line.compact_metadata and (preserved := line.compact_metadata.preserved_messages):
            self._preserved[preserved.anchor_uuid] = preserved.uuids
        for kept in dict.fromkeys(filter(None, map(self._nodes.get, self._preserved.pop(line.uuid, ())))):
            node = replace(kept, parent=node, at=self._at, results_at=self._at, is_inherited=True)
        self._nodes[line.uuid] = self._newest[side] = node

    def last_answers(self) -> list[_Node]:
        """One for each branch, in the order written."""
        continued: set[_Node] = set()
        for answer in self._answers.values():
            node = answer.parent
            while node and node not in continued:
                continued.add(node)
                node = node.parent
        return [answer for answer in self._answers.values() if answer not in continued]

    def _answer(self, node: _Node, line: _Line, message: _Message) -> _Node:
        if message.model == _CLIENTS_OWN:
            return node
        key = message.id or line.uuid, line.request_id, line.request_ref
        answer = self._answers.setdefault(key, replace(node, role="assistant", message=message))
        answer.blocks += (blocks := _blocks(message))
        self._callers |= {str(block.get("id")): answer for block in blocks if kind_of(block) == "tool_use"}
        return answer

    def _said(self, node: _Node, blocks: list[Json]) -> _Node:
        for block in blocks:
            if caller := self._callers.get(str(block.get("tool_use_id"))):
                caller.results.append(block)
                caller.results_at = node.at
            else:
                node.blocks.append(block)
        return node


def _blocks(message: _Message) -> list[Json]:
    return [{"type": "text", "text": message.content}] if isinstance(message.content, str) else message.content


def _messages(path: Sequence[_Node]) -> Iterator[_Node]:
    """As the client sends them: between two answers, one user message and at most one system message."""
    waiting: list[_Node] = []
    for node in path:
        if node.role != "assistant":
            waiting += [node] if node.blocks else []
            continue
        for role in ("user", "system"):
            if own := [each for each in waiting if each.role == role]:
                blocks = [block for each in own for block in each.blocks]
                yield replace(own[0], blocks=blocks, at=max(each.at for each in waiting))
        yield node
        waiting = [_Node(None, node.agent, "user", node.results_at, node.results)] if node.results else []


def _trace(name: str, path: Sequence[_Node], shape: _Shape | None) -> Trace:
    messages = list(_messages(path))
    answers = {index: node.message for index, node in enumerate(messages) if node.message and not node.is_inherited}
    usages = {index: answer.usage for index, answer in answers.items() if answer.usage}
    called = {str(block.get("name")) for node in messages for block in node.blocks if kind_of(block) == "tool_use"}
    shape = shape or _Shape(tools=[{"name": tool, "input_schema": {"type": "object"}} for tool in sorted(called)])
    system = "\n".join(str(block.get("text")) for block in shape.system)
    # The log has no cache markers, but Claude Code sets one here, and the usage shows its lifetime.
    is_long = any((usage.cache_creation or {}).get("ephemeral_1h_input_tokens") for usage in usages.values())
    marker = {"type": "ephemeral", "ttl": "1h" if is_long else "5m"}
    body = {
        "model": Counter(answer.model for answer in answers.values()).most_common(1)[0][0],
        "system": [{"type": "text", "text": system, "cache_control": marker}],
        "tools": shape.tools,
        "messages": [{"role": node.role, "content": node.blocks} for node in messages],
    }
    return Trace(
        name,
        APIS["anthropic"],
        body,
        [node.at for node in messages],
        inherited=min(answers),
        sizes={index: size for index, usage in usages.items() if (size := _prompt_tokens(usage))},
    )


def _prompt_tokens(usage: _Usage) -> int:
    return sum(filter(None, (usage.input_tokens, usage.cache_creation_input_tokens, usage.cache_read_input_tokens)))
