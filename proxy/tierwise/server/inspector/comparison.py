"""A request's originals, paired with what stood for them. Only the rows of one page are ever read."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tierwise.archive import plain
from tierwise.archive.browse import Archive, Conversation, Node
from tierwise.server.inspector.figures import tier_of
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.view import View

_MOST_ORIGINALS = 8  # in one row; a summary may stand for thousands


class Span(NamedTuple):
    start: int
    end: int
    kind: str = "steps"
    tier: str = "0"
    sent: tuple[bytes, ...] | None = None  # None if the client's own message went out


class Shown(NamedTuple):
    position: int  # 0 for a message of ours
    role: str
    text: str
    tokens: int


class Row(NamedTuple):
    span: Span
    originals: list[Shown]
    sent: list[Shown]

    @property
    def is_unchanged(self) -> bool:
        texts = [each.text for each in self.originals]
        return len(texts) == 1 and (self.span.sent is None or texts == [each.text for each in self.sent])

    @property
    def unlisted(self) -> int:
        return self.span.end - self.span.start - len(self.originals)

    def runs(self, text: str) -> list[tuple[bool, str]]:
        """An original's lines, in runs that were or were not sent as they stand."""
        kept = {line.strip() for each in self.sent for line in each.text.splitlines()}
        lines = text.splitlines(keepends=True)
        return [(is_kept, "".join(run)) for is_kept, run in groupby(lines, lambda line: line.strip() in kept)]


def spans(view: View, length: int) -> Iterator[Span]:
    position = 0
    for bucket in view.buckets:
        yield from (Span(index, index + 1) for index in range(position, bucket.start))
        position, tier = bucket.end, tier_of(bucket)
        if bucket.kind == "steps" and len(bucket.messages) == bucket.end - bucket.start:
            for index, raw in enumerate(bucket.messages, bucket.start):
                yield Span(index, index + 1, bucket.kind, tier, (raw,))
        else:
            yield Span(bucket.start, bucket.end, bucket.kind, tier, bucket.messages)
    yield from (Span(index, index + 1) for index in range(position, length))


def starts(every: Sequence[Span]) -> dict[str, int]:
    """The row at which each tier's last run begins. The opening request is whole too, but no one looks for it."""
    return {span.tier: row for row, span in enumerate(every) if not row or every[row - 1].tier != span.tier}


def rows(archive: Archive, reader: Reader, conversation: Conversation, page: Sequence[Span]) -> list[Row]:
    api = conversation.dialect
    path = [node for node in archive.nodes(conversation) if node.on_path]

    def shown(raw: bytes, node: Node | None = None) -> Shown:
        facts = reader.info(api, raw)
        return Shown(node.position if node else 0, facts.role, plain.message(api, raw), facts.tokens)

    def row(span: Span) -> Row:
        nodes = path[span.start : min(span.end, span.start + _MOST_ORIGINALS)]
        originals = [shown(message.raw, message.node) for message in archive.messages(conversation, nodes)]
        return Row(span, originals, [shown(raw) for raw in span.sent or ()])

    return [row(span) for span in page]
