"""Seeded crowds of look-alikes with mixed habits, who take turns in any order on two replicas."""

import random
import re

import pytest

from tests.filing.checks import stored_text
from tests.filing.scenes import assert_apart
from tests.support import CLIENT_HEADER, prose, tool
from tests.support.command_line import archive
from tests.support.habits import in_template, sending, window, with_status
from tierwise.simulator import Answer

pytestmark = pytest.mark.store

NAMES = ["Ann", "Ben", "Cleo"]
HABITS = [[], [window(9)], [window(7, pinned=2)], [in_template], [with_status]]


def names_searched_for(request):
    return set(re.findall(r"the secret of (\w+)", request.raw.decode()))


@pytest.mark.parametrize("seed", range(4))
def test_nobody_is_sent_anothers_rounds_and_each_is_erased_whole(start_proxy, provider, clock, seed):
    rng = random.Random(seed)
    replicas = [start_proxy(budget=2500, summaries=False) for _ in range(2)]
    api = rng.choice(["chat", "anthropic", "responses"])
    people = {name: replicas[0].agent(api=api, system=f"You help {name}.") for name in NAMES}
    for name in NAMES[1:]:  # the first has no habit, and so is surely offered our tools
        sending(people[name], *rng.choice(HABITS))
    by_client = {person.name: name for name, person in people.items()}

    def answer(request):
        """Everyone hears the same, but the model searches for something of each one's own."""
        name = by_client[request.headers[CLIENT_HEADER]]
        if b'"context_search"' in request.raw and rng.random() < 0.3:
            return Answer(calls=[tool("context_search", query=f"the secret of {name}")])
        return Answer(prose(f"answer {len(people[name].exchanges)}", 200))

    provider.improvise = answer
    for name in rng.choices(NAMES, k=45):
        person = people[name]
        person.url = rng.choice(replicas).url
        clock.advance(seconds=1)
        exchange = person.say(prose(f"question {len(person.exchanges)}", 200) if person.exchanges else "Hi")
        assert all(names_searched_for(attempt) <= {name} for attempt in exchange.attempts)

    assert any(map(names_searched_for, provider.requests))
    assert_apart(*people.values())
    for name, person in people.items():
        archive(replicas[0], "erase", person.exchanges[0].conversation, "--yes")
        archive(replicas[0], "verify")
        assert name not in stored_text(replicas[0])
    assert stored_text(replicas[0]) == ""
