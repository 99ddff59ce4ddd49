"""Reading pages, and filling memory."""

import contextlib

from tierwise.archive.opening import open_database
from tierwise.memory.store import FactStore
from tierwise.settings import Settings
from tierwise_core.memory.facts import Fact, Owner, Source

ANA = Owner("local", "user", "ana")


def texts(page, selector):
    return [" ".join(found.get_text().split()) for found in page.select(selector)]


def figures(page):
    return dict(zip(texts(page, ".tiles dt"), texts(page, ".tiles .figure"), strict=True))


def place(agent, rest=""):
    return f"conversations/{agent.exchanges[-1].conversation}{rest}"


def remember(proxy, subject, attribute, value, *, origin="user", conversation="", owner=ANA):
    """A day after the last fact. One that rests on a tool's text waits for sign-off."""
    proxy.clock.advance(hours=24)
    source = Source(conversation, 1) if conversation else Source(document="notes.md", position=3)
    fact = Fact(owner, subject, attribute, value, f"It is {value}.", origin, source, proxy.clock())
    with (
        contextlib.closing(open_database(Settings(**proxy.settings))) as database,
        FactStore(database).editing([owner], proxy.clock()) as ledger,
    ):
        return ledger.propose(fact).fact


def last_request(agent):
    """The address of the agent's newest request."""
    conversation = agent.exchanges[-1].conversation
    return place(agent, f"/requests/{sum(each.conversation == conversation for each in agent.exchanges)}")
