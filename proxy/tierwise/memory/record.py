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
    archive: Archive,
    reader: Reader,
    conversation: Conversation,
    nodes: Sequence[Node],
    after: int,
) -> Iterator[Said]:
    """Yields what was said in the messages beyond position `after`. `nodes` are the conversation's whole path."""
    api = conversation.dialect
    first = max(0, after - 1)  # one more is read, since it tells whether the next is a tool's output
    previous = None
    for message in archive.messages(conversation, nodes[first:]):
        node = message.node
        info = reader.info(api, message.raw)
        if node.position > after:
            source = Source(conversation.id, node.position, node.key)
            parts = api.parts(api.items(message.raw))
            yield from _said_in(previous, info, parts, source, node.at)
        previous = info


def said_so_far(archive: Archive, conversation: Conversation, branch: Branch, now: float) -> Iterator[Said]:
    """Yields what was said in the messages of a request."""
    history = branch.history
    times = {node.key: node.at for node in archive.nodes(conversation)}
    previous = None
    for index, node in enumerate(branch.nodes):
        info = history.info[index]
        source = Source(conversation.id, branch.position(index + 1), node)
        at = times.get(node, now)
        yield from _said_in(previous, info, history.parts(index), source, at)
        previous = info


def path(archive: Archive, conversation: Conversation) -> list[Node]:
    """Returns a conversation's messages without those that retries and edits have left behind."""
    return [node for node in archive.nodes(conversation) if node.on_path]


def _said_in(
    previous: MessageInfo | None,
    info: MessageInfo,
    parts: Iterable[Part],
    source: Source,
    at: float,
) -> Iterator[Said]:
    if info.is_command or info.is_reply:
        return
    if previous is not None and transcript.is_observation([previous, info], 1):
        parts = map(_as_result, parts)
    yield from evidence.said_in(info.role, parts, source, at)


def _as_result(part: Part) -> Part:
    """Treats text as a tool's output, which some agents send in the user's name."""
    if isinstance(part, Text):
        return Result(part.at, part.text, "")
    return part
