"""Tokens that change hourly keep their conversation, and a later side call takes the newest."""

import pytest

from tests.memory.scenes import Dreams, chat
from tests.support import assert_append_only, text_of
from tests.upstream.signing.scenes import ANN, HELLO, send, write_profiles
from tierwise.memory import dreamer
from tierwise.simulator.sigv4 import AwsAccount, AwsUser


@pytest.fixture(autouse=True)
def quick_dreams(monkeypatch):
    monkeypatch.setattr(dreamer, "TICK_SECONDS", 0.01)


@pytest.mark.parametrize("setting", ["single_user", "trust_tenant_header"])
def test_a_new_token_goes_on_with_the_conversation_and_its_view(start_proxy, setting):
    agent = start_proxy(budget=3000, **{setting: True}).agent(key="ya29.first", headers={"x-tierwise-tenant": "team"})
    before = agent.work_until_rewritten()
    agent.key = "ya29.second"
    [after] = agent.work(tokens=10)
    assert (after.action, after.conversation) == ("appended", before.conversation)
    assert_append_only([before, after])


def test_a_dream_takes_the_newest_token_of_its_own_user_and_account(start_proxy, provider):
    proxy = start_proxy(memory=True, single_user=True)
    provider.improvise = Dreams(proxy)
    chat(proxy, key="ya29.first").say("The kiln is hot.")
    chat(proxy, key="sk-lasting").say("The clay is wet.")
    chat(proxy, key="ya29.second").say("The glaze is blue.")
    chat(proxy, user="bob", key="ya29.bobs").say("The wheel is slow.")
    billed_elsewhere = chat(proxy, key="ya29.other")
    billed_elsewhere.headers["x-goog-user-project"] = "other"
    billed_elsewhere.say("The shelf is full.")
    provider.improvise.idle()

    def key_for(words):
        [call] = [call for call in provider.side_calls if words in text_of(call.body)]
        return call.headers["authorization"].removeprefix("Bearer ")

    keys = [key_for(f"The {thing} is") for thing in ("kiln", "clay", "glaze", "wheel", "shelf")]
    assert keys == ["ya29.second", "sk-lasting", "ya29.second", "ya29.bobs", "ya29.other"]


def test_a_dream_is_signed_with_the_newest_aws_session(start_signing, provider, aws_file, clock):
    proxy = start_signing(memory=True, single_user=True)
    provider.improvise = Dreams(proxy)
    send(proxy)
    renewed = AwsUser("ASIAMADEUPNEW", "renewed-secret", "renewed-session")
    write_profiles(aws_file, default=renewed)
    provider.aws = AwsAccount((renewed,))
    clock.advance(minutes=1)
    send(proxy, renewed, body=HELLO | {"messages": [{"role": "user", "content": "Another matter."}]})
    provider.improvise.idle()

    assert [call.refusal for call in provider.side_calls] == [None, None]
    assert not any(ANN.token in call.headers.values() for call in provider.side_calls)
