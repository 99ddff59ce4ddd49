"""Puts a stored request together again."""

from msgspec import Raw

from tierwise.archive.browse import Archive, Conversation, Preamble, Request
from tierwise.archive.tables import views
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import dumps, loads
from tierwise_core.conversation.history import History
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.view import View


def restored(archive: Archive, reader: Reader, conversation: Conversation, request: Request) -> tuple[History, View]:
    """Returns a request's history and view. Answers are as the model gave them, which may be more than was echoed."""
    history = reader.read(_body(archive, conversation, request))
    if request.view is None:
        return history, View()
    with archive.database.read() as db:
        return history, views.get(db, request.view)


def _body(archive: Archive, conversation: Conversation, request: Request) -> Body:
    preamble = Preamble(request.preamble, request.number)
    fields = loads(archive.fields(preamble))
    messages = fields.pop("head")

    for message in archive.messages(conversation, archive.history(conversation, request)):
        messages.append(Raw(message.raw))

    api = conversation.dialect
    fields[api.history_field] = messages
    return Body(api, dumps(fields))
