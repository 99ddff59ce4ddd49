"""Reads pi's sessions: a header, and entries that form a tree. In the first version they are a plain list.

A compaction stays on its branch, but from there on the model is sent its summary and the entries that it kept.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from tierwise.commands.replay.formats import branches
from tierwise.commands.replay.formats.branches import Node, text_block
from tierwise.commands.replay.formats.pi_messages import Message, as_chat
from tierwise.commands.replay.records import Log, Record, seconds
from tierwise.commands.replay.traces import Recording, Trace
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import Json

_SUBSCRIPTIONS = ("openai-codex", "github-copilot")  # providers that take no other payment


class _Entry(Struct, rename="camel"):
    type: str
    id: str | None = None
    parent_id: str | UnsetType | None = UNSET  # the first version has none
    timestamp: datetime | None = None
    message: Message | None = None
    content: str | list[Json] = ""  # of an extension's message
    summary: str = ""
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None  # in the first version


class _Header(Struct, rename="camel"):
    type: Literal["session"]
    timestamp: datetime | None = None
    parent_session: str | None = None
    branched_from: str | None = None  # in the first version


def recognises(record: Record) -> bool:
    if record.get("type") == "session":
        return "cwd" in record.value
    return record.get("type") == "message" and isinstance(record.get("message"), dict)


def read(log: Log, records: Sequence[Record]) -> list[Recording]:
    session = _Session()
    log.each(records, session.add)
    traces = [_trace(log.name, answer) for answer in branches.last_answers(session.answers)]
    return [Recording(log.name, traces, client="pi", is_subscription=session.is_subscription)]


def _trace(name: str, last: Node) -> Trace:
    """pi speaks many APIs. Claude's is kept for its cache markers, and Chat stands for the others."""
    messages = list(branches.as_sent(last))
    tools = branches.called_tools(messages)
    if "claude" in branches.most_used_model(messages):
        system = [text_block("") | {"cache_control": {"type": "ephemeral"}}]
        return branches.trace_of(
            name, APIS["anthropic"], {"system": system, "tools": tools}, messages, branches.as_anthropic
        )
    functions = [{"type": "function", "function": {"name": tool["name"]}} for tool in tools]
    return branches.trace_of(name, APIS["chat"], {"tools": functions}, messages, as_chat)


class _Session:
    """Takes a session's records in the order written."""

    def __init__(self) -> None:
        self.answers: list[Node] = []
        self.is_subscription = False
        self._nodes: dict[str | int, Node] = {}  # by the entry's id, or else by its index
        self._originals: dict[Node, Node] = {}  # of the copies that compactions made
        self._callers: dict[str, Node] = {}  # by the call's id
        self._newest: Node | None = None
        self._now = 0.0
        self._forked_at = 0.0  # a fork begins with copies of its parent's entries, which keep their times

    def add(self, record: Record) -> None:
        if record.get("type") == "session":
            header = record.read(_Header)
            if header.timestamp and (header.parent_session or header.branched_from):
                self._forked_at = seconds(header.timestamp)
            return
        entry = record.read(_Entry)
        key = entry.id or record.line - 1
        if key in self._nodes:
            return
        if entry.timestamp:
            self._now = seconds(entry.timestamp)
        self._nodes[key] = self._newest = self._node_of(entry)

    def _node_of(self, entry: _Entry) -> Node:
        """Returns the last node that the model is sent once it has come to this entry."""
        node = Node(self._parent_of(entry), "user", self._now)
        if entry.type == "compaction":
            return self._compacted(entry, node)
        if entry.type == "message" and entry.message:
            return self._with_message(node, entry.message)
        if entry.type == "branch_summary":
            node.blocks = [text_block(entry.summary)]
        elif entry.type == "custom_message":
            node.blocks = Message("custom", entry.content).blocks()
        return node

    def _parent_of(self, entry: _Entry) -> Node | None:
        if entry.parent_id is None:
            return None
        # A parent that the file lacks was most likely the entry before.
        return self._nodes.get(entry.parent_id or "", self._newest)

    def _with_message(self, node: Node, message: Message) -> Node:
        if message.role == "assistant":
            return self._with_answer(node, message)
        caller = self._callers.get(message.tool_call_id)
        if message.role == "toolResult" and caller:
            caller.results.append(message.result())
            caller.results_at = node.at
        else:
            node.blocks = message.blocks()
        return node

    def _with_answer(self, node: Node, message: Message) -> Node:
        """An answer that broke off is never sent again, so it ends a branch of its own, if it was billed at all."""
        answer = Node(node.parent, "assistant", node.at, message.blocks() or [text_block("")])
        is_billed = not message.broke_off or message.reported().usage.prompt > 0
        if is_billed and node.at >= self._forked_at:
            answer.reported = message.reported()
            self.answers.append(answer)
            self.is_subscription |= message.provider in _SUBSCRIPTIONS
        self._callers |= {str(call["id"]): answer for call in answer.calls}
        return node if message.broke_off else answer

    def _compacted(self, entry: _Entry, here: Node) -> Node:
        first_kept = self._nodes.get(entry.first_kept_entry_id or entry.first_kept_entry_index or "")
        node = Node(None, "user", self._now, [text_block(entry.summary)])
        is_kept = False
        for earlier in here.path():
            original = self._originals.get(earlier, earlier)
            is_kept |= original is first_kept
            if is_kept:
                node = earlier.handed_to(node)
                self._originals[node] = original
        return node
