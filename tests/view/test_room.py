"""A rewritten view has room to grow, and holds no turn that the model never took."""

import pytest

from tests.support.material import prose
from tests.support.variants import each_api
from tests.view.talk import Talk


@each_api
@pytest.mark.parametrize("budget", [2400, 8000])
def test_a_long_chat_is_mostly_appended_to(api, budget):
    talk = Talk(api, task="Let us talk about tides.", budget=budget)
    reasons = []
    for turn in range(200):
        talk.say(f"{prose(turn)} {prose(turn + 1000)}")
        talk.user(prose(turn + 2000))
        talk.send()
        reasons.append(talk.decision.reason)
    rewrites = [reason for reason in reasons[100:] if reason]
    assert 0 < len(rewrites) <= 34


def test_no_turn_is_made_up_after_an_opening_that_ends_in_a_system_message():
    talk = Talk("anthropic", task="Look at the tide tables.")
    talk.items.append({"role": "system", "content": "These skills are available: tides."})
    talk.run("pwd", "/work")
    prompt = talk.work()
    assert talk.decision.reason
    assert prompt.said_by("assistant") == []
