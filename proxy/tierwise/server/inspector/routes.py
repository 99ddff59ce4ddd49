"""All of the inspector's routes."""

from starlette.routing import Route

from tierwise.archive.browse import Archive
from tierwise.engine.parts import Parts
from tierwise.engine.policy import vocabulary_of
from tierwise.server.inspector.conversations import Conversations
from tierwise.server.inspector.listing import Listing
from tierwise.server.inspector.memory import Memory
from tierwise.server.inspector.memory_edits import MemoryEdits
from tierwise.server.inspector.memory_removals import MemoryRemovals
from tierwise.server.inspector.pages import Pages
from tierwise.server.inspector.request import RequestPage


def routes(parts: Parts, prefix: str) -> list[Route]:
    pages = Pages(prefix, keeps_nothing=parts.settings.stores_in_memory)
    listing = Listing(parts.database, parts.clock)
    conversations = Conversations(Archive(parts.database))
    request_page = RequestPage(Archive(parts.database), parts.reader, vocabulary_of(parts.settings))
    memory = Memory(parts)
    return [
        *pages.assets(),
        *listing.routes(pages),
        *conversations.routes(pages),
        *request_page.routes(pages),
        *memory.routes(pages),
        *MemoryEdits(memory).routes(pages),
        *MemoryRemovals(memory, parts).routes(pages),
    ]
