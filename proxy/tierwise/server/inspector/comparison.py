"""A request's originals, paired with what stood for them. Only the rows of one page are ever read."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tierwise.archive.browse import Archive, Conversation, Request
from tierwise.archive.text import plain
from tierwise.server.inspector.figures import tier_of
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.view import Bucket, View

_MOST_ORIGINALS = 8  # in one row; a summary may stand for thousands


class Span(NamedTuple):
    """A run of the client's messages, and what was sent in their place."""

    start: int
    end: int
    kind: str = "steps"
    tier: str = "0"
    sent: tuple[bytes, ...] | None = None  # None if the client's own message went out
    joined: tuple["Span", ...] = ()  # whose text ends the last message sent


class Shown(NamedTuple):
    """One message, as a page shows it."""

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
        if len(self.originals) != 1 or self.span.joined:
            return False
        if self.span.sent is None:
            return True
        sent_texts = [message.text for message in self.sent]
        return sent_texts == [self.originals[0].text]

    @property
    def unlisted(self) -> int:
        """The number of originals that the row has no room for."""
        length = self.span.end - self.span.start
        return length - len(self.originals)

    def runs(self, text: str) -> Iterator[tuple[bool, str]]:
        """Cuts an original into runs of lines, and tells of each whether it was sent as it stands."""
        sent_lines = set()
        for message in self.sent:
            for line in message.text.splitlines():
                sent_lines.add(line.strip())

        def was_sent(line: str) -> bool:
            return line.strip() in sent_lines

        lines = text.splitlines(keepends=True)
        for is_kept, run in groupby(lines, was_sent):
            yield is_kept, "".join(run)


def spans(view: View, length: int) -> list[Span]:
    """Returns a span for each row of the comparison, for a history of `length` messages."""
    found: list[Span] = []
    position = 0
    for bucket in view.buckets:
        found += _untouched(position, bucket.start)
        if bucket.is_joined:
            _join(found, bucket)
        else:
            found += _bucket_spans(bucket)
        position = bucket.end
    found += _untouched(position, length)
    return found


def starts(spans: Sequence[Span]) -> dict[str, int]:
    """Finds the row at which each tier's last run begins. The opening request is whole too, but no one looks for it."""
    first_rows = {}
    previous_tier = None
    for row, span in enumerate(spans):
        if span.tier != previous_tier:
            first_rows[span.tier] = row
        previous_tier = span.tier
        for part in span.joined:
            first_rows[part.tier] = row
    return first_rows


def rows(
    archive: Archive, reader: Reader, conversation: Conversation, request: Request, page: Sequence[Span]
) -> list[Row]:
    """Reads the messages on both sides of each span."""
    api = conversation.dialect
    path = archive.history(conversation, request)

    def shown(raw: bytes, position: int = 0) -> Shown:
        info = reader.info(api, raw)
        text = plain.message(api, raw)
        return Shown(position, info.role, text, info.tokens)

    found = []
    for span in page:
        end = min(span.end, span.start + _MOST_ORIGINALS)
        messages = archive.messages(conversation, path[span.start : end])
        originals = [shown(message.raw, message.node.position) for message in messages]
        sent = [shown(raw) for raw in span.sent or ()]
        found.append(Row(span, originals, sent))
    return found


def _join(earlier: list[Span], bucket: Bucket) -> None:
    """Puts a bucket in the row of the last message before it, since its text went out at that message's end."""
    while earlier[-1].sent == ():  # such as a command to us
        earlier.pop()
    host = earlier[-1]
    part = Span(bucket.start, bucket.end, bucket.kind, tier_of(bucket))
    earlier[-1] = host._replace(end=bucket.end, joined=(*host.joined, part))


def _untouched(start: int, end: int) -> Iterator[Span]:
    for index in range(start, end):
        yield Span(index, index + 1)


def _bucket_spans(bucket: Bucket) -> Iterator[Span]:
    """Yields a span for each message if they pair off with their originals, and otherwise one for all."""
    tier = tier_of(bucket)
    length = bucket.end - bucket.start
    if bucket.kind == "steps" and len(bucket.messages) == length:
        for index, raw in enumerate(bucket.messages, bucket.start):
            yield Span(index, index + 1, bucket.kind, tier, (raw,))
    else:
        yield Span(bucket.start, bucket.end, bucket.kind, tier, bucket.messages)
