"""Builds the tree of messages that a Claude Code log describes. One answer is split over several records.

A rewind forks the tree. A compaction starts a new root, and so does a sub-agent, which is a conversation of its own.
"""

from dataclasses import replace
from datetime import datetime
from typing import Any

from msgspec import Struct

from tierwise.commands.replay.formats.branches import Node, text_block
from tierwise.commands.replay.records import Record, seconds
from tierwise.commands.replay.traces import Reported, Tokens
from tierwise_core.apis.blocks import kind_of
from tierwise_core.common.exact_json import Json
from tierwise_core.common.usage import Usage

_CLIENTS_OWN = "<synthetic>"  # the model of an answer that no model gave
_MAIN_AGENT = ""


class _Writes(Struct):
    ephemeral_1h_input_tokens: Tokens | None = None


class _Usage(Struct):
    input_tokens: Tokens | None = None
    cache_creation_input_tokens: Tokens | None = None
    cache_read_input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    cache_creation: _Writes | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None

    def as_ours(self) -> Usage:
        cached = self.cache_read_input_tokens or 0
        written = self.cache_creation_input_tokens or 0
        for_an_hour = (self.cache_creation or _Writes()).ephemeral_1h_input_tokens or 0
        return Usage(
            prompt=(self.input_tokens or 0) + cached + written,
            cached=cached,
            written=written,
            output=self.output_tokens or 0,
            reports_cache=self.cache_read_input_tokens is not None,
            long_share=for_an_hour / max(written, for_an_hour, 1),
            terms=tuple(filter(None, (self.service_tier, self.speed, self.inference_geo))),
        )


class Message(Struct):
    content: str | list[Json]
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None

    @property
    def blocks(self) -> list[Json]:
        if isinstance(self.content, str):
            return [text_block(self.content)]
        return self.content

    def reported(self, request_id: str | None) -> Reported:
        usage = self.usage or _Usage()
        return Reported(usage.as_ours(), self.model or "", f"{request_id} {self.id}" if request_id else "")


class _Preserved(Struct, rename="camel"):
    anchor_uuid: str | None = None
    uuids: list[str] = []


class _Compaction(Struct, rename="camel"):
    preserved_messages: _Preserved | None = None


class Shape(Struct):
    """The system text and tools of an agent's requests, which only some versions log."""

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
    rendered: list[Message] | None = None  # what the model was told of an attachment
    rendered_role: str | None = None
    compact_metadata: _Compaction | None = None
    forked_from: Any = None  # the record is a copy of the parent session's


class _Said(Struct):
    message: Message


class _Shaped(Struct):
    shape: Shape


class Tree:
    """Takes a log's records in the order written."""

    def __init__(self) -> None:
        self.shapes: dict[str, Shape] = {}  # by agent
        self.answers: dict[object, Node] = {}
        self._forks: set[str | None] = set()  # sub-agents that go on from their parent's history
        self._nodes: dict[str, Node] = {}  # by uuid
        self._callers: dict[str, Node] = {}  # by the call's id
        self._preserved: dict[str | None, list[str]] = {}  # by the uuid that they follow
        self._newest: dict[object, Node] = {}  # by the agent that wrote it
        self._now = 0.0

    def add(self, record: Record) -> None:
        line = record.read(_Line)
        if line.timestamp:
            self._now = seconds(line.timestamp)
        if line.type == "api-request-shape":
            self._note_shape(line, record.read(_Shaped).shape)
        if line.type == "fork-context-ref":
            self._forks.add(line.agent_id)
        _check(line, record)
        # A resumed session may write its records again.
        if line.uuid is None or line.uuid in self._nodes:
            return

        node = self._node_of(line, record)
        compaction = line.compact_metadata
        if compaction and compaction.preserved_messages:
            preserved = compaction.preserved_messages
            self._preserved[preserved.anchor_uuid] = preserved.uuids
        node = self._append_preserved(node, line.uuid)
        self._nodes[line.uuid] = node
        self._newest[_writer(line)] = node

    def _note_shape(self, line: _Line, shape: Shape) -> None:
        if shape.tools:
            self.shapes.setdefault(line.agent_id or _MAIN_AGENT, shape)

    def _node_of(self, line: _Line, record: Record) -> Node:
        """Returns the node that a record belongs to, which is new unless the record continues an answer."""
        parent = self._parent_of(line)
        agent = parent.agent if parent else _agent_of_root(line)
        node = Node(parent, "user", self._now, agent=agent)
        if line.rendered_role == "system":
            node.role = "system"

        if line.type == "assistant":
            return self._add_to_answer(node, line, record.read(_Said).message)
        if line.type == "user":
            self._hand_out(node, record.read(_Said).message)
        else:
            for message in line.rendered or ():
                node.blocks += message.blocks
        return node

    def _parent_of(self, line: _Line) -> Node | None:
        if not line.parent_uuid:
            return None
        # A parent that the file lacks was most likely the record before.
        previous = self._newest.get(_writer(line))
        return self._nodes.get(line.parent_uuid, previous)

    def _add_to_answer(self, node: Node, line: _Line, message: Message) -> Node:
        """Adds a record's blocks to the answer that they are part of. `node` becomes that answer if it is new."""
        if message.model == _CLIENTS_OWN:
            return node
        key = message.id or line.uuid, line.request_id, line.request_ref
        if key not in self.answers:
            self.answers[key] = replace(node, role="assistant")
        answer = self.answers[key]
        # A forked sub-agent's log opens with its parent's call for it.
        is_copy = line.forked_from or (answer.parent is None and line.agent_id in self._forks)
        if not is_copy and (message.usage or not answer.reported):  # the last record counts the whole answer
            answer.reported = message.reported(line.request_id)
        answer.blocks += message.blocks
        for block in message.blocks:
            if kind_of(block) == "tool_use":
                call_id = str(block.get("id"))
                self._callers[call_id] = answer
        return answer

    def _hand_out(self, node: Node, message: Message) -> None:
        """Gives each result in a user's message to the answer that called for it, and the other blocks to `node`."""
        for block in message.blocks:
            call_id = str(block.get("tool_use_id"))
            caller = self._callers.get(call_id)
            if caller:
                caller.results.append(block)
                caller.results_at = node.at
            else:
                node.blocks.append(block)

    def _append_preserved(self, node: Node, uuid: str) -> Node:
        """Puts copies of the messages that a compaction preserved after their anchor, and returns the last."""
        copied = set()
        for preserved in self._preserved.pop(uuid, ()):
            original = self._nodes.get(preserved)
            if original is None or original in copied:
                continue
            copied.add(original)
            node = original.handed_to(node)
        return node


def _check(line: _Line, record: Record) -> None:
    if line.type in ("user", "assistant"):
        if line.uuid is None:
            raise record.error("a message needs a `uuid`")
        return
    has_message = isinstance(record.get("message"), dict)
    if line.uuid and has_message and line.type != "system":
        raise record.error("a message's `type` must be user, assistant or system")


def _writer(line: _Line) -> tuple[bool, str | None]:
    return bool(line.is_sidechain), line.agent_id


def _agent_of_root(line: _Line) -> str:
    if not line.is_sidechain:
        return _MAIN_AGENT
    return line.agent_id or line.uuid or _MAIN_AGENT
