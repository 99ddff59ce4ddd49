"""The pages about the archive."""

from starlette.requests import Request
from starlette.routing import Route

from tierwise.archive import plain
from tierwise.archive.browse import Archive, Conversation, Filter, NotFound, Preamble
from tierwise.server.inspector import comparison, figures
from tierwise.server.inspector.chart import chart
from tierwise.server.inspector.paging import needed, number, paged
from tierwise.server.inspector.serving import Page, Pages
from tierwise_core.conversation.reader import Reader

_CHARTED = 200  # requests


class Conversations:
    def __init__(self, archive: Archive, reader: Reader) -> None:
        self._archive, self._database, self._reader = archive, archive.database, reader

    def routes(self, pages: Pages) -> list[Route]:
        return [
            pages.route("/", self.listing),
            pages.route("/search", self.search),
            pages.route("/conversations/{id}", self.conversation),
            pages.route("/conversations/{id}/requests/{request}", self.request),
            pages.route("/conversations/{id}/messages", self.messages),
            pages.route("/conversations/{id}/messages/{message}", self.message),
        ]

    def listing(self, request: Request) -> Page:
        whose = _whose(request)
        found = paged(request, self._archive.conversations(whose, needed(request)))
        return Page("conversations.html", {"page": found, "totals": figures.totals(self._database, whose)})

    def search(self, request: Request) -> Page:
        words = request.query_params.get("q", "").split()
        hits = paged(request, self._archive.search(words, _whose(request)) if words else ())
        return Page("search.html", {"words": words, "page": hits})

    def conversation(self, request: Request) -> Page:
        conversation = self._find(request)
        last = min(number(request, "to", conversation.requests), conversation.requests)
        shown = figures.sized(self._database, conversation, last - _CHARTED + 1, last)
        values = {"totals": figures.totals(self._database, conversation), "chart": chart(shown), "stride": _CHARTED}
        return Page("conversation.html", {"conversation": conversation, "requests": shown, "last": last} | values)

    def request(self, request: Request) -> Page:
        conversation, wanted = self._find(request), number(request, "request")
        if not (found := figures.sized(self._database, conversation, wanted, wanted)):
            raise NotFound(f"there is no request {wanted}; this conversation has {conversation.requests}")
        stored = found[0].request
        view = figures.view(self._database, None if stored.action == "off" else stored.view)
        spans = list(comparison.spans(view, stored.position))
        page = paged(request, spans)
        values = {
            "starts": comparison.starts(spans),
            "preamble": plain.preamble(conversation.dialect, self._archive.fields(Preamble(stored.preamble, wanted))),
            "rows": comparison.rows(self._archive, self._reader, conversation, page.items),
            "tools": [(tool.name, tool.wire.decode()) for tool in view.tools],
            "is_scrubbed": view.is_scrubbed,
        }
        return Page("request.html", {"conversation": conversation, "sized": found[0], "page": page} | values)

    def messages(self, request: Request) -> Page:
        conversation = self._find(request)
        page = paged(request, self._archive.nodes(conversation))
        found = list(self._archive.messages(conversation, page.items))
        return Page("messages.html", {"conversation": conversation, "messages": found, "page": page})

    def message(self, request: Request) -> Page:
        conversation, position = self._find(request), number(request, "message")
        if not (nodes := [node for node in self._archive.nodes(conversation) if node.position == position]):
            raise NotFound(f"there is no message m{position}; this conversation has m1 to m{conversation.length}")
        values = {
            "messages": list(self._archive.messages(conversation, nodes[::-1])),
            "words": request.query_params.get("q", "").split(),
        }
        return Page("message.html", {"conversation": conversation, "position": position} | values)

    def _find(self, request: Request) -> Conversation:
        return self._archive.find(request.path_params["id"])


def _whose(request: Request) -> Filter:
    return Filter(*(request.query_params.get(name, "").replace("\0", "") or None for name in Filter._fields))
