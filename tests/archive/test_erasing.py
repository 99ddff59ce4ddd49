"""An erase takes exactly what nothing else needs, and its work follows the conversation and not the archive."""

import contextlib

import pytest

from tests.support import prose
from tests.support.command_line import archive
from tierwise.archive.databases.sqlite import Sqlite
from tierwise.archive.upkeep.erase import erase
from tierwise.simulator import Answer

pytestmark = pytest.mark.store


class Counting(Sqlite):
    """Counts the steps of SQLite's machine in every transaction, which no load on this one changes."""

    steps = 0
    longest = 0

    @contextlib.contextmanager
    def write(self, *arguments, **options):
        self.steps = 0
        with super().write(*arguments, **options) as db:
            db.set_progress_handler(self._step, 1)
            yield db
        self.longest = max(self.longest, self.steps)

    def _step(self):
        self.steps += 1


def longest_transaction(proxy, conversations):
    with contextlib.closing(Counting(proxy.data_dir)) as database:
        database.longest = 0
        assert erase(database, conversations, at=0) == len(conversations)
    return database.longest


def long_talk(proxy, number):
    agent = proxy.agent(api="responses")
    agent.say(f"Task {number:03}.")
    return agent.work_until_rewritten().conversation


@pytest.mark.sqlite
def test_an_erase_does_no_more_beside_many_conversations_than_beside_one(proxy):
    long_talk(proxy, 0)
    beside_one = longest_transaction(proxy, [long_talk(proxy, 1)])
    others = [long_talk(proxy, number) for number in range(2, 8)]

    assert longest_transaction(proxy, [long_talk(proxy, 8)]) < 1.1 * beside_one
    assert longest_transaction(proxy, others) < 1.1 * beside_one


@pytest.mark.parametrize("erased", [0, 1])
def test_a_text_that_two_unrelated_conversations_have_stays_until_both_are_erased(proxy, erased):
    paste = prose(50)
    conversations = []
    for opening in ("Translate this.", "Shorten this."):
        agent = proxy.agent()
        agent.say(opening)
        conversations.append(agent.say(paste).conversation)

    archive(proxy, "erase", conversations.pop(erased), "--yes")
    assert proxy.archive.copies_of(paste) == 1
    assert "is sound" in archive(proxy, "verify")

    archive(proxy, "erase", *conversations, "--yes")
    assert proxy.archive.sql("SELECT hash FROM blobs") == []


def test_an_answer_stays_if_it_is_the_latest_of_another_conversation(proxy, agent):
    agent.say("Hello.")
    other = agent.fork()
    other.say("One thing.")
    agent.say("Another thing.")
    fork = agent.say("Name a colour.", Answer("Mauve.")).conversation
    [(trunk,)] = proxy.archive.sql("SELECT id FROM conversations WHERE id <> ?", fork)
    proxy.archive.sql("UPDATE nodes SET conversation = ?", trunk)  # as if it had been given that answer first

    archive(proxy, "erase", trunk, "--yes")
    assert proxy.archive.history(fork) == agent.history
    assert proxy.archive.copies_of("One thing.") == 0


def test_a_conversation_whose_view_is_damaged_can_be_erased(proxy, agent):
    conversation = agent.work_until_rewritten().conversation
    proxy.archive.sql("UPDATE blobs SET data = ? WHERE hash IN (SELECT view FROM requests)", b"noise")

    archive(proxy, "erase", conversation, "--yes")
    assert proxy.archive.sql("SELECT hash FROM blobs UNION SELECT view FROM view_buckets") == []
