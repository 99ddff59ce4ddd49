"""Ann tells her agent things, and we look at what later conversations are told."""

import contextlib
import json
import re

import zstandard

from tests.recall.scenes import results
from tests.steering.scenes import seen
from tests.support import CLIENT_HEADER, eventually, tool
from tierwise.archive.opening import open_database
from tierwise.memory import forgetting
from tierwise.memory.store import FactStore
from tierwise.settings import Settings
from tierwise.simulator import Answer
from tierwise_core.memory.facts import believed, moment

ACME = {"subject": "Acme renewal", "attribute": "owner"}
PRIYA = ACME | {"value": "Priya", "quote": "Priya owns the Acme renewal."}
DANIEL = ACME | {"value": "Daniel", "quote": "From today Daniel owns the Acme renewal."}


def fact(subject, attribute, value, quote=None):
    quote = quote or f"The {attribute} of {subject} is {value}."
    return {"subject": subject, "attribute": attribute, "value": value, "quote": quote}


def chat(proxy, user="ann", project=None, **options):
    named = {"x-tierwise-user": user, "x-tierwise-project": project}
    return proxy.agent(headers={name: value for name, value in named.items() if value}, **options)


def on(proxy, date):
    proxy.clock.now = moment(f"{date}T12:00")


def calling(name, arguments, then="Noted."):
    return Answer(calls=[tool(name, **arguments)]), Answer(then)


def write(agent, given, saying=None):
    """The user says the quote and the model writes the fact. Returns what the model is told."""
    return results(agent.say(saying or given["quote"], *calling("memory_write", given)).sent)[-1]


def tell(proxy, given, saying=None, **who):
    return write(chat(proxy, **who), given, saying)


def read_file(agent, text, *replies, asking="Please read the handover notes."):
    agent.say(asking, Answer(calls=[tool("read", path="notes.txt")]))
    agent.add_results(text)
    return agent.send(*replies)


def search(proxy, query, as_of=None, **who):
    arguments = {"query": query} | ({"as_of": as_of} if as_of else {})
    return results(chat(proxy, **who).say("Look it up.", *calling("memory_search", arguments)).sent)[-1]


def brief_in(exchange):
    found = re.search(r"\[tierwise: memory from.*?\[tierwise: end of memory[^\]]*\]", seen(exchange), re.S)
    return found[0] if found else ""


def brief(proxy, **who):
    """What a new conversation starts with."""
    return brief_in(chat(proxy, **who).say(f"Good morning, it is {len(proxy.provider.requests)} o'clock."))


@contextlib.contextmanager
def store(proxy):
    """As the operator opens it, beside the running proxy."""
    with contextlib.closing(open_database(Settings(**proxy.settings))) as database:
        yield FactStore(database)


@contextlib.contextmanager
def ledger(proxy):
    with store(proxy) as opened, opened.editing(opened.all_owners(), proxy.clock()) as editing:
        yield editing


@contextlib.contextmanager
def writing(proxy):
    with store(proxy) as opened, opened.database.write() as db:
        yield db


def versions(proxy):
    with store(proxy) as opened:
        return opened.versions(opened.all_owners())


def states(proxy):
    return {each.value: each.state for each in believed(versions(proxy))}


class Dreams:
    """A model that proposes whatever it is given."""

    def __init__(self, proxy):
        self.proxy, self.answer = proxy, lambda request: "{}"

    def __call__(self, request):
        return Answer("OK." if CLIENT_HEADER in request.headers else self.answer(request))

    def propose(self, **edits):
        self.answer = lambda request: f"Here you are:\n```json\n{json.dumps(edits)}\n```"

    def idle(self, **edits):
        """Everyone falls silent until every conversation has been dreamed of."""
        self.propose(**edits)
        self.pass_time()
        eventually(lambda: not self.proxy.archive.sql("SELECT id FROM conversations WHERE dreamed < length"))
        self.proxy.settle()

    def pass_time(self):
        eventually(lambda: not self.proxy.archive.sql("SELECT id FROM conversations WHERE length % 2 = 1"))
        self.proxy.clock.advance(minutes=11)


def forget(proxy, number=1):
    with store(proxy) as opened:
        forgetting.forget(opened.database, [number])


def traces(proxy, word="priya"):
    rows = proxy.archive.sql("SELECT data FROM blobs UNION ALL SELECT data FROM attachments")
    stored = [zstandard.decompress(data) for (data,) in rows]
    files = [path for path in proxy.data_dir.parent.rglob("*") if path.is_file() and path.name != ".partial"]
    return [data for data in stored if word.encode() in data.lower()] + [
        path for path in files if word.encode() in path.read_bytes().lower()
    ]
