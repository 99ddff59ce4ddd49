"""An archive with known words in it, and a search for them on disk."""

from tests.memory.scenes import PRIYA, tell
from tests.recall.scenes import go_on
from tests.support import assert_append_only, prose
from tierwise.archive.databases.keys import key_in
from tierwise.archive.databases.sqlite import Sqlite

KEY = """ sesame'"; DROP TABLE meta; -- ключ x'00'\n"""
PLANTED = ["Quillfeather", "ottoline", "Priya", "CREATE TABLE"]  # a title, a user, a fact and the schema
SETTINGS = {"memory": True, "summaries": False, "dream_tokens_per_day": 0}


def plant(proxy):
    tell(proxy, PRIYA)
    agent = proxy.agent(user="ottoline")
    agent.say("Quillfeather is the code name.")
    agent.say(prose("long enough for its count to be kept", 5000))
    proxy.settle()
    return agent


def make(data, key="THE_KEY"):
    Sqlite(data, key=key and key_in(key)).close()


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def legible(folder):
    return [word for word in PLANTED if any(word.encode() in raw for raw in contents(folder).values())]


def carry_on(agent):
    before = agent.exchanges[-1]
    after = go_on(agent)
    assert after.conversation == before.conversation
    assert_append_only([before, after])
