"""A citation names a document by its number in the request, and a view may have fewer documents than its history.

All that we keep or show has the client's numbers. They are changed on the way to the provider, and back.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from tierwise_core.common.exact_json import Bytes
from tierwise_core.common.transcript import Source
from tierwise_core.conversation.history import History
from tierwise_core.conversation.view import Piece, View


class _Numbered:
    """The sources of one request, as far as it has been read."""

    def __init__(self) -> None:
        self.of_kind: defaultdict[str, list[Source]] = defaultdict(list)
        self._latest_numbers: dict[Source, int] = {}

    def add(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self._latest_numbers[source] = len(self.of_kind[source.kind])
            self.of_kind[source.kind].append(source)

    def number_of(self, other: "_Numbered", kind: str, number: int) -> int | None:
        """Finds a source that has this number in another request. Of several copies, one with that number is best."""
        theirs = other.of_kind[kind]
        if number >= len(theirs):
            return None
        if self.of_kind[kind][number : number + 1] == [theirs[number]]:
            return number
        return self._latest_numbers.get(theirs[number])


class Numbering:
    """Relates the sources of a history to those that are sent for it: its view's, and then those in hidden rounds."""

    def __init__(self, history: History, view: View, rounds: Sequence[bytes]) -> None:
        self._history = history
        self._api = history.api
        self._sent_by_message = [self._in_piece(piece) for piece in view.pieces(history)]
        self._clients = _Numbered()
        for message in history.info:
            self._clients.add(message.sources)
        for raw in rounds:
            sources = self._in_message(raw)
            self._sent_by_message.append(sources)
            if sources and self._api.role(self._api.items(raw)) == "assistant":  # the client never sees our results
                self._clients.add(sources)
        self._sent = _Numbered()
        for sources in self._sent_by_message:
            self._sent.add(sources)

    def for_client(self, kind: str, number: int) -> int:
        """Returns the client's number for one in an answer. A number past the end is of a source in the answer."""
        found = self._clients.number_of(self._sent, kind, number)
        if found is not None:
            return found
        past_the_end = max(0, number - len(self._sent.of_kind[kind]))
        return len(self._clients.of_kind[kind]) + past_the_end

    def for_provider(self, messages: Sequence[Bytes]) -> list[Bytes]:
        """Returns the outgoing messages with the provider's numbers, and no citation of a source that is gone.

        A message's numbers depend only on what stands before it, so a longer request still extends a shorter one.
        """
        citations = self._api.citations
        if citations is None or self._sent.of_kind == self._clients.of_kind:
            return list(messages)
        so_far = _Numbered()
        renumber = partial(so_far.number_of, self._clients)
        result = []
        for raw, sources in zip(messages, self._sent_by_message, strict=True):
            so_far.add(sources)
            if citations.citation_sign.search(memoryview(raw)):
                items = self._api.items(raw)
                changed = [citations.renumbered(item, renumber) for item in items]
                if changed != items:
                    raw = self._api.pack(changed)
            result.append(raw)
        return result

    def _in_piece(self, piece: Piece) -> Sequence[Source]:
        if piece.bucket is None:
            return self._history.info[piece.end - 1].sources
        return self._in_message(bytes(piece.raw))

    def _in_message(self, raw: bytes) -> Sequence[Source]:
        citations = self._api.citations
        if citations is None or not citations.source_sign.search(raw):
            return ()
        return citations.sources(self._api.items(raw))
