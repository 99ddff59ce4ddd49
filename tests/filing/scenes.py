"""People who say and hear the same, under different system text."""

from tests.filing.checks import conversations
from tierwise.simulator import Answer

APIS = ["chat", "anthropic", "responses", "gemini", "converse"]
ANN = "You serve a library's readers. This is Ann, who has lost a book."
BEN = "You serve a library's readers. This is Ben, who wants a card."
GREETING = "Good morning, and welcome to the library. I can find books, renew loans and answer what you wish to know."


def take_turns(people, turns, before=lambda person, turn: None):
    """All say the same and hear the same, in an order that changes."""
    for turn in range(turns):
        for person in people[:: -1 if turn % 2 else 1]:
            before(person, turn)
            person.say("Hi" if turn == 0 else "Go on.", Answer(f"{GREETING} ({turn})"))


def assert_apart(*people):
    each = [conversations(person.exchanges) for person in people]
    assert [len(ids) for ids in each] == [1] * len(people)
    assert len(set.union(*each)) == len(people)
