"""What was said in an archived conversation, as memory may use it."""

from collections.abc import Iterator, Sequence

from tierwise.archive.browse import Archive, Conversation, Node
from tierwise_core import transcript
from tierwise_core.history import Reader
from tierwise_core.memory import evidence
from tierwise_core.memory.evidence import Said
from tierwise_core.memory.facts import Source
from tierwise_core.transcript import Result, Text


def said(
    archive: Archive, reader: Reader, conversation: Conversation, nodes: Sequence[Node], after: int
) -> Iterator[Said]:
    """The messages beyond position `after`. `nodes` are its whole path."""
    dialect, previous = conversation.dialect, None
    for message in archive.messages(conversation, nodes[max(0, after - 1) :]):
        node, facts = message.node, reader.facts(dialect, message.raw)
        is_output = previous is not None and transcript.is_observation([previous, facts], 1)
        previous = facts
        if node.position > after and not facts.is_command and not facts.is_reply:
            parts = dialect.parts(dialect.items(message.raw))
            given = (Result(part.at, part.text, "") if is_output and isinstance(part, Text) else part for part in parts)
            yield from evidence.said_in(facts.role, given, Source(conversation.id, node.position, node.key), node.at)


def path(archive: Archive, conversation: Conversation) -> list[Node]:
    return [node for node in archive.nodes(conversation) if node.on_path]
