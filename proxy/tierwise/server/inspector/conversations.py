"""The pages about the archive."""

from collections.abc import Iterable

from starlette.requests import Request
from starlette.routing import Route

from tierwise.archive.browse import Archive, Conversation, Hit, NotFound
from tierwise.archive.reports import listing, totals
from tierwise.archive.tables import request_events
from tierwise.server.inspector import figures
from tierwise.server.inspector.chart import chart
from tierwise.server.inspector.falls import falls
from tierwise.server.inspector.pages import Page, Pages
from tierwise.server.inspector.paging import number, paged, whose

_CHARTED = 200  # requests


class Conversations:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._database = archive.database

    def routes(self, pages: Pages) -> list[Route]:
        return [
            pages.route("/search", self.search),
            pages.route("/conversations/{id}", self.conversation),
            pages.route("/conversations/{id}/messages", self.messages),
            pages.route("/conversations/{id}/messages/{message}", self.message),
        ]

    def search(self, request: Request) -> Page:
        words = _words(request)
        hits: Iterable[Hit] = ()
        if words:
            hits = self._archive.search(words, whose(request, self._database))
        return Page("search.html", words=words, page=paged(request, hits))

    def conversation(self, request: Request) -> Page:
        """Shows the totals of a conversation, and charts its requests up to the one in `?to=`."""
        conversation = self._find(request)
        wanted = number(request, "to", default=conversation.requests)
        last = min(wanted, conversation.requests)
        first = last - _CHARTED + 1
        shown = figures.sized_requests(self._database, conversation, first, last)
        with self._database.read() as db:
            events = request_events.of(db, conversation.id)
        return Page(
            "conversation.html",
            conversation=conversation,
            totals=totals.of_conversation(self._database, conversation.id),
            session=listing.session_of(self._database, conversation.id),
            requests=shown,
            request_totals=totals.of_requests(self._database, conversation.id, first, last),
            events=events,
            failures={at: its.failure for at, its in events.items() if its.failure and first <= at <= last},
            falls=falls(self._archive, conversation, events),
            chart=chart(shown),
            last=last,
            stride=_CHARTED,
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


def _words(request: Request) -> list[str]:
    return request.query_params.get("q", "").split()
