"""The page of one request: how it went, what it cost, and what the model saw."""

from starlette.requests import Request
from starlette.routing import Route

from tierwise.archive import browse
from tierwise.archive.browse import Archive, Conversation, NotFound, Preamble
from tierwise.archive.reports import totals
from tierwise.archive.tables import request_events
from tierwise.archive.tables.request_events import Events
from tierwise.archive.text import plain
from tierwise.server.inspector import comparison, figures
from tierwise.server.inspector.changes import changes
from tierwise.server.inspector.falls import falls
from tierwise.server.inspector.pages import Page, Pages
from tierwise.server.inspector.paging import number, paged
from tierwise_core.agents.working_state import Topic
from tierwise_core.apis.body import Body
from tierwise_core.common.tool_roles import Vocabulary
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.view import View
from tierwise_core.tiers.held import Held, held

_MOST_STUDIED = 2_000_000  # tokens; the working state is the one thing for which the whole history is read


class RequestPage:
    def __init__(self, archive: Archive, reader: Reader, vocabulary: Vocabulary) -> None:
        self._archive = archive
        self._database = archive.database
        self._reader = reader
        self._vocabulary = vocabulary

    def routes(self, pages: Pages) -> list[Route]:
        return [pages.route("/conversations/{id}/requests/{request}", self.request)]

    def request(self, request: Request) -> Page:
        conversation = self._archive.find(request.path_params["id"])
        sized = self._sized_request(conversation, number(request, "request"))
        stored = sized.request
        view = figures.view(self._database, None if stored.action == "off" else stored.view)
        spans = comparison.spans(view, stored.position)
        page = paged(request, spans)
        preamble = self._archive.fields(Preamble(stored.preamble, stored.number))
        with self._database.read() as db:
            events = request_events.of(db, conversation.id)
        fall = falls(self._archive, conversation, events).get(stored.number)
        shows_state = page.number == 1 and bool(view.whole_from or view.chosen)
        is_studied = shows_state and sized.received <= _MOST_STUDIED
        return Page(
            "request.html",
            conversation=conversation,
            sized=sized,
            events=events.get(stored.number, Events()),
            totals=totals.of_requests(self._database, conversation.id, stored.number, stored.number)[stored.number],
            fall=fall,
            changes=changes(self._archive, fall.before, fall.after) if fall else [],
            shows_state=shows_state,
            working_state=self._working_state(conversation, stored, view) if is_studied else None,
            dropped=self._archive.dropped(conversation).get(stored.number, range(0)),
            page=page,
            starts=comparison.starts(spans),
            preamble=plain.preamble(conversation.dialect, preamble),
            rows=comparison.rows(self._archive, self._reader, conversation, stored, page.items),
            tools=[(tool.name, tool.wire.decode()) for tool in view.tools],
            is_scrubbed=view.is_scrubbed,
        )

    def _working_state(
        self, conversation: Conversation, stored: browse.Request, view: View
    ) -> dict[Topic, list[Held]] | None:
        """Returns None if the stored messages don't group as the client's did, so that the view would not fit them."""
        api = conversation.dialect
        messages = self._archive.messages(conversation, self._archive.history(conversation, stored))
        raw = b'{"%b":[%b]}' % (api.history_field.encode(), b",".join(message.raw for message in messages))
        history = self._reader.read(Body(api, raw))
        return held(history, view, self._vocabulary) if len(history) == stored.position else None

    def _sized_request(self, conversation: Conversation, wanted: int) -> figures.SizedRequest:
        found = figures.sized_requests(self._database, conversation, wanted, wanted)
        if not found:
            raise NotFound(f"there is no request {wanted}; this conversation has {conversation.requests}")
        return found[0]
