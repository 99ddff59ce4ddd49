"""Clients that don't send their history as they keep it, and what their requests cost."""

import copy

from tests.support.agent import CLIENT_HEADER
from tests.support.material import prose
from tests.support.shapes import objects
from tierwise.simulator import Answer

BLANK = "[cleared]"


def sending(agent, *changes):
    """From now on the agent sends a changed copy of its history, and keeps the history itself as it is."""

    def body():
        history = copy.deepcopy(agent.history)
        for change in changes:
            history = change(history)
        sender = copy.copy(agent)
        sender.history = history
        return type(agent).body(sender)

    agent.body = body
    return agent


def in_template(history):
    """The newest question comes with passages that were retrieved for it."""
    *earlier, last = history
    passages = prose(f"passages {len(history)}", 200)
    return [*earlier, last | {"content": f"Use these passages: {passages}\nQuestion: {last['content']}"}]


def with_status(history):
    return [*history, {"role": "user", "content": f"Status: {len(history)} messages so far."}]


def blanking(kept):
    """All but the last few results are cleared."""

    def change(history):
        results = [each for each in objects(history) if each.keys() & {"tool_call_id", "tool_use_id", "output"}]
        for result in results[:-kept]:
            result["output" if "output" in result else "content"] = BLANK
        return history

    return change


def window(size, pinned=0):
    return lambda history: history[:pinned] + history[pinned:][-size:]


def marking_the_end(history):
    last = history[-1]
    if isinstance(last["content"], str):
        last["content"] = [{"type": "text", "text": last["content"]}]
    last["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return history


def chat(agent, turns, asked=30, answered=400):
    """Has a talk without tools, and returns its exchanges."""
    exchanges = []
    for _ in range(turns):
        seed = f"{agent.name} {len(agent.history)}"
        exchanges.append(agent.say(prose(f"question {seed}", asked), Answer(prose(f"answer {seed}", answered))))
    return exchanges


def share_of_direct(agent, exchanges):
    """What these prompts cost, as a share of sending the client's own. The provider's cache is emptied for that."""
    provider = agent.provider
    ours = sum(_cost(attempt.usage) for exchange in exchanges for attempt in exchange.attempts)
    provider.cache.clear()
    direct = 0
    for exchange in exchanges:
        headers = {CLIENT_HEADER: "direct", **agent.wire.credential(agent.key)}
        agent.http.post(provider.url + agent.wire.path, content=exchange.raw, headers=headers).raise_for_status()
        direct += _cost(provider.requests[-1].usage)
    return ours / direct


def _cost(usage):
    plain = usage.prompt - usage.cached - usage.written
    return plain + 0.1 * usage.cached + 1.25 * usage.written
