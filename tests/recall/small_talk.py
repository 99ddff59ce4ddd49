"""A conversation without tools, with one fact that a later question needs."""

from tests.support import prose, text_of
from tierwise.simulator import Answer

FACT = "Your sister Ingrid keeps her sailboat in the harbour at Bergen."
QUESTION = "Where does Ingrid keep her sailboat?"
ASIDES = ["That sounds great.", "I had a good day at work.", "We should write more often.", "It takes a long time."]


def chat(agent):
    """The fact is far into an early answer, where no digest keeps it."""
    agent.tools = ()
    for number in range(40):
        aside = FACT if number == 2 else ASIDES[number % 4] if number < 16 else ""
        agent.say(prose(f"user {number}", 30), Answer(f"{prose(number, 100)} {aside} {prose(-number, 60)}"))
    assert FACT not in text_of(agent.exchanges[-1].messages)
    return agent
