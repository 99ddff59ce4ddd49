"""What was said in an archived conversation, as memory may use it."""

from collections.abc import Iterable, Iterator, Sequence

from tierwise.archive.browse import Archive, Conversation, Node
from tierwise.archive.store import Branch
from tierwise_core.common import transcript
from tierwise_core.common.transcript import MessageInfo, Part, Result, Text
from tierwise_core.conversation.reader import Reader
from tierwise_core.memory import evidence
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Source


def said(
    archive: Archive, reader: Reader, conversation: Conversation, nodes: Sequence[Node], after: int
) -> Iterator[Said]:
    """The messages beyond position `after`. `nodes` are its whole path."""
    api, previous = conversation.dialect, None
    for message in archive.messages(conversation, nodes[max(0, after - 1) :]):
        node, facts = message.node, reader.info(api, message.raw)
        if node.position > after:
            source = Source(conversation.id, node.position, node.key)
            yield from _said_in(previous, facts, api.parts(api.items(message.raw)), source, node.at)
        previous = facts


def said_so_far(archive: Archive, conversation: Conversation, branch: Branch, now: float) -> Iterator[Said]:
    """The messages of a request."""
    history, times = branch.history, {node.key: node.at for node in archive.nodes(conversation)}
    for index, node in enumerate(branch.nodes):
        previous, source = history.info[index - 1] if index else None, Source(conversation.id, index + 1, node)
        yield from _said_in(previous, history.info[index], history.parts(index), source, times.get(node, now))


def path(archive: Archive, conversation: Conversation) -> list[Node]:
    return [node for node in archive.nodes(conversation) if node.on_path]


def _said_in(
    previous: MessageInfo | None, facts: MessageInfo, parts: Iterable[Part], source: Source, at: float
) -> Iterator[Said]:
    if previous is not None and transcript.is_observation([previous, facts], 1):
        parts = (Result(part.at, part.text, "") if isinstance(part, Text) else part for part in parts)
    if not facts.is_command and not facts.is_reply:
        yield from evidence.said_in(facts.role, parts, source, at)
