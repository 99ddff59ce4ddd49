"""A stored request, put together again."""

from msgspec import Raw

from tierwise.archive import views
from tierwise.archive.browse import Archive, Conversation, Preamble, Request
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import dumps, loads
from tierwise_core.conversation.history import History
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.view import View


def restored(archive: Archive, reader: Reader, conversation: Conversation, request: Request) -> tuple[History, View]:
    """Its history and its view. Answers are as the model gave them, which may be more than the client sent back."""
    nodes = [node for node in archive.nodes(conversation) if node.on_path and node.position <= request.position]
    fields = loads(archive.fields(Preamble(request.preamble, request.number)))
    messages = [*fields.pop("head"), *(Raw(message.raw) for message in archive.messages(conversation, nodes))]
    history = reader.read(Body(conversation.dialect, dumps(fields | {conversation.dialect.history_field: messages})))
    with archive.database.read() as db:
        return history, views.get(db, request.view) if request.view else View()
