"""The pages about the archive."""

from collections.abc import Iterable

from starlette.requests import Request
from starlette.routing import Route

from tierwise.archive import listing, plain, totals
from tierwise.archive.browse import Archive, Conversation, Hit, NotFound, Preamble
from tierwise.server.inspector import comparison, figures
from tierwise.server.inspector.chart import chart
from tierwise.server.inspector.paging import number, paged, whose
from tierwise.server.inspector.serving import Page, Pages
from tierwise_core.conversation.reader import Reader

_CHARTED = 200  # requests


class Conversations:
    def __init__(self, archive: Archive, reader: Reader) -> None:
        self._archive = archive
        self._database = archive.database
        self._reader = reader

    def routes(self, pages: Pages) -> list[Route]:
        return [
            pages.route("/search", self.search),
            pages.route("/conversations/{id}", self.conversation),
            pages.route("/conversations/{id}/requests/{request}", self.request),
            pages.route("/conversations/{id}/messages", self.messages),
            pages.route("/conversations/{id}/messages/{message}", self.message),
        ]

    def search(self, request: Request) -> Page:
        words = _words(request)
        hits: Iterable[Hit] = ()
        if words:
            hits = self._archive.search(words, whose(request))
        return Page("search.html", words=words, page=paged(request, hits))

    def conversation(self, request: Request) -> Page:
        """Shows the totals of a conversation, and charts its requests up to the one in `?to=`."""
        conversation = self._find(request)
        wanted = number(request, "to", default=conversation.requests)
        last = min(wanted, conversation.requests)
        first = last - _CHARTED + 1
        shown = figures.sized_requests(self._database, conversation, first, last)
        return Page(
            "conversation.html",
            conversation=conversation,
            totals=totals.of_conversation(self._database, conversation.id),
            session=listing.session_of(self._database, conversation.id),
            requests=shown,
            chart=chart(shown),
            last=last,
            stride=_CHARTED,
        )

    def request(self, request: Request) -> Page:
        """Shows one request's originals beside what the model saw."""
        conversation = self._find(request)
        sized = self._sized_request(conversation, number(request, "request"))
        stored = sized.request
        view_key = None if stored.action == "off" else stored.view
        view = figures.view(self._database, view_key)
        spans = comparison.spans(view, stored.position)
        page = paged(request, spans)
        preamble = self._archive.fields(Preamble(stored.preamble, stored.number))
        return Page(
            "request.html",
            conversation=conversation,
            sized=sized,
            dropped=self._archive.dropped(conversation).get(stored.number, range(0)),
            page=page,
            starts=comparison.starts(spans),
            preamble=plain.preamble(conversation.dialect, preamble),
            rows=comparison.rows(self._archive, self._reader, conversation, stored, page.items),
            tools=[(tool.name, tool.wire.decode()) for tool in view.tools],
            is_scrubbed=view.is_scrubbed,
        )

    def messages(self, request: Request) -> Page:
        conversation = self._find(request)
        nodes = self._archive.nodes(conversation)
        page = paged(request, nodes)
        messages = self._archive.messages(conversation, page.items)
        return Page(
            "messages.html",
            conversation=conversation,
            messages=list(messages),
            page=page,
        )

    def message(self, request: Request) -> Page:
        """Shows the message at one position, and those that stood there before a retry or an edit."""
        conversation = self._find(request)
        position = number(request, "message")
        every_node = self._archive.nodes(conversation)
        nodes = [node for node in every_node if node.position == position]
        if not nodes:
            raise NotFound(f"there is no message m{position}; this conversation has m1 to m{conversation.length}")
        nodes.reverse()
        messages = self._archive.messages(conversation, nodes)
        return Page(
            "message.html",
            conversation=conversation,
            position=position,
            messages=list(messages),
            words=_words(request),
        )

    def _find(self, request: Request) -> Conversation:
        return self._archive.find(request.path_params["id"])

    def _sized_request(self, conversation: Conversation, wanted: int) -> figures.SizedRequest:
        found = figures.sized_requests(self._database, conversation, wanted, wanted)
        if not found:
            raise NotFound(f"there is no request {wanted}; this conversation has {conversation.requests}")
        return found[0]


def _words(request: Request) -> list[str]:
    return request.query_params.get("q", "").split()
