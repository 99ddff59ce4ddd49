"""All of the inspector's routes."""

from starlette.routing import Route

from tierwise.archive.browse import Archive
from tierwise.inspector.conversations import Conversations
from tierwise.inspector.memory import Memory
from tierwise.inspector.serving import Pages
from tierwise.memory.store import FactStore
from tierwise.services import Services


def routes(services: Services, prefix: str) -> list[Route]:
    pages = Pages(prefix)
    conversations = Conversations(Archive(services.database), services.reader)
    memory = Memory(FactStore(services.database), services.clock, services.settings.memory)
    return [*pages.assets(), *conversations.routes(pages), *memory.routes(pages)]
