"""All of the inspector's routes."""

from starlette.routing import Route

from tierwise.archive.browse import Archive
from tierwise.engine.services import Services
from tierwise.memory.store import FactStore
from tierwise.server.inspector.conversations import Conversations
from tierwise.server.inspector.memory import Memory
from tierwise.server.inspector.serving import Pages


def routes(services: Services, prefix: str) -> list[Route]:
    pages = Pages(prefix)
    conversations = Conversations(Archive(services.database), services.reader)
    memory = Memory(FactStore(services.database), services.clock, services.settings.memory)
    return [*pages.assets(), *conversations.routes(pages), *memory.routes(pages)]
