"""Each rule refuses what it should: a valid history is damaged in one way, and sent again."""

import pytest

from tierwise.simulator import flavours

EPHEMERAL = {"type": "ephemeral"}
USER = {"role": "user", "content": "Also this."}
ASSISTANT = {"role": "assistant", "content": "Hm."}


def marked(**marker):
    return {"type": "text", "text": "Note.", "cache_control": EPHEMERAL | marker}


def call(history):
    return history[1]["tool_calls"][0]


CHAT = [
    (flavours.OPENAI, lambda h: h.pop(2), "must be followed by tool messages"),
    (flavours.OPENAI, lambda h: h.pop(1), "must be a response to a preceding message"),
    (flavours.OPENAI, lambda h: h[0].update(content=None), "expected a string, got null"),
    (flavours.LOCAL, lambda h: call(h)["function"].update(arguments='{"a'), "invalid tool call arguments"),
    (flavours.LOCAL, lambda h: h.insert(0, USER), "'user' follows 'user'"),
    (flavours.LOCAL, lambda h: h.insert(3, USER), "'user' follows 'tool'"),
    (flavours.DEEPSEEK, lambda h: h.insert(1, ASSISTANT), "must be passed back"),
    (flavours.KIMI, lambda h: h[1].update(reasoning_content=""), "reasoning_content is missing"),
    (flavours.GEMINI, lambda h: call(h).pop("extra_content"), "missing a thought_signature"),
    (flavours.GEMINI, lambda h: call(h)["extra_content"]["google"].update(thought_signature="x"), "Corrupted"),
    (flavours.GEMINI, lambda h: h.insert(1, ASSISTANT), "immediately after a user turn"),
    (flavours.ANTHROPIC, lambda h: h[0].update(content=[marked()] * 5), "maximum of 4"),
]
ANTHROPIC = [
    (flavours.ANTHROPIC, lambda h: h[2]["content"].insert(0, marked()), "without `tool_result` blocks immediately"),
    (flavours.ANTHROPIC, lambda h: h[1]["content"].pop(), "unexpected `tool_use_id`"),
    (flavours.ANTHROPIC, lambda h: h.extend(h[1:3]), "must be unique"),
    (flavours.ANTHROPIC, lambda h: h[0].update(content=" "), "must be non-empty"),
    (flavours.ANTHROPIC, lambda h: h.append(ASSISTANT), "prefill"),
    (flavours.ANTHROPIC, lambda h: h.insert(0, {"role": "system", "content": "Hi"}), "must follow a user message"),
    (flavours.ANTHROPIC, lambda h: h[0].update(content=[marked(), marked(ttl="1h")]), "must not come after"),
    (flavours.ANTHROPIC, lambda h: h[1]["content"][0].update(thinking="Less."), "Invalid `signature`"),
    (flavours.ANTHROPIC_BOUND_THINKING, lambda h: h[2]["content"][0].update(content="Less."), "is bound to"),
    (flavours.ANTHROPIC_BOUND_THINKING, lambda h: h[3]["content"].pop(0), "is bound to"),
]
RESPONSES = [
    (flavours.OPENAI, lambda h: h.pop(3), "No tool call found"),
    (flavours.OPENAI, lambda h: h.pop(4), "No tool output found"),
    (flavours.OPENAI, lambda h: h[3].update(id="call"), "begins with 'fc'"),
    (flavours.OPENAI, lambda h: h.pop(1), "without its required 'reasoning' item"),
    (flavours.OPENAI, lambda h: h.insert(2, USER), "without its required following item"),
    (flavours.OPENAI, lambda h: h[1].update(encrypted_content="x"), "invalid_encrypted_content"),
    (flavours.OPENAI, lambda h: h[1].pop("encrypted_content"), "not persisted"),
]
CASES = {"chat": CHAT, "anthropic": ANTHROPIC, "responses": RESPONSES}


@pytest.mark.parametrize(
    ("api", "flavour", "damage", "words"),
    [pytest.param(api, *case, id=f"{api}: {case[-1]}") for api, cases in CASES.items() for case in cases],
)
def test_a_damaged_history_is_refused(direct, provider, api, flavour, damage, words):
    provider.flavour = flavour
    agent = direct(api=api)
    agent.work(3, tokens=20, thinking=True)
    agent.add_results("ok")
    damage(agent.history)
    assert words in agent.send(status=400).sent.refusal


@pytest.mark.parametrize("dropped", [[1], [5], [1, 3, 5]], ids=["oldest", "newest", "all"])
def test_bound_thinking_may_be_dropped_from_either_end(direct, provider, dropped):
    provider.flavour = flavours.ANTHROPIC_BOUND_THINKING
    agent = direct(api="anthropic")
    agent.work(3, tokens=20, thinking=True)
    for index in dropped:
        del agent.history[index]["content"][0]
    assert all(exchange.sent.refusal is None for exchange in agent.work(2, tokens=20, thinking=True))
