"""Clients with habits, and the requests that they make. The same habits always make the same requests."""

import copy
import itertools
import random
from dataclasses import dataclass, replace

from tests.support import prose, source_file, tool
from tests.support.wires import WIRES
from tierwise.simulator import Answer, flavours
from tierwise.simulator.prompt import parts_of

PROVIDERS = {
    "chat": ("chat", ("gpt-5.4", "gpt-5.5"), flavours.OPENAI),
    "chat with breakpoints": ("chat", ("gpt-5.6-terra", "gpt-5.6-sol"), flavours.OPENAI_BREAKPOINTS),
    "responses": ("responses", ("gpt-5.4", "gpt-5.5"), flavours.OPENAI),
    "responses with breakpoints": ("responses", ("gpt-5.6-terra", "gpt-5.6-sol"), flavours.OPENAI_BREAKPOINTS),
    "anthropic": ("anthropic", ("claude-sonnet-5", "claude-opus-5"), flavours.ANTHROPIC),
}
PAUSES = (7 * 60, 2 * 3600)  # past Claude's usual lifetime, and past all


@dataclass(frozen=True)
class Habits:
    provider: str = "chat"
    seed: int = 0
    requests: int = 45
    has_tools: bool = True
    system_tokens: int = 20
    step_tokens: int = 600
    marker: str | None = "5m"  # the lifetime of its cache marker, where the provider needs one
    tail: str | None = None  # "note", "template" or "blanked"
    window: int | None = None  # the steps that it keeps
    keys: int = 1
    # The chance of each, before a request.
    edits: float = 0
    forks: float = 0
    retries: float = 0
    model_changes: float = 0
    pauses: float = 0

    @classmethod
    def drawn(cls, seed):
        rng = random.Random(f"habits {seed}")

        def sometimes(usual, *others):
            return rng.choice(others) if rng.random() < 0.3 else usual

        return cls(
            provider=list(PROVIDERS)[seed % len(PROVIDERS)],
            seed=seed,
            requests=rng.randrange(36, 50),
            has_tools=sometimes(True, False),
            system_tokens=sometimes(20, 1500, 4000),
            step_tokens=rng.choice([400, 600, 900]),
            marker=rng.choice(["5m", "5m", "1h", None]),
            tail=sometimes(None, "note", "template", "blanked"),
            window=sometimes(None, None, 6, 24),
            edits=sometimes(0, 0.05, 0.15),
            forks=sometimes(0, 0.05, 0.1),
            retries=sometimes(0, 0.1, 0.3),
            model_changes=sometimes(0, 0.05, 0.3, 1),
            pauses=sometimes(0, 0.05, 0.2, 1),
            keys=sometimes(1, 1, 2, 4),
        )


@dataclass(frozen=True)
class Call:
    """One request of a client, and what the model answers."""

    number: int
    body: dict
    answer: Answer
    key: str
    wait: float  # seconds before it


def calls_of(habits, ask):
    """Plays the client. `ask` takes a call, and returns the provider's response."""
    rng = random.Random(f"calls {habits.seed}")
    api, models, _ = PROVIDERS[habits.provider]
    wire = WIRES[api]
    models = itertools.cycle(models)
    model = next(models)
    steps = [[_user("Find out why the totals are wrong.")]]  # each later one is an answer and what follows it
    branches = []
    calls = []
    for number in range(habits.requests):
        wait = rng.choice(PAUSES) if rng.random() < habits.pauses else 10
        if calls and rng.random() < habits.retries:
            calls.append(replace(calls[-1], wait=wait))
            ask(calls[-1])
            continue
        if rng.random() < habits.model_changes:
            model = next(models)
        if rng.random() < habits.forks:
            branches.append(steps)
            steps = rng.choice(branches)
            steps = _with_another_end(steps[: max(1, len(steps) - rng.randrange(3))], number)
        if rng.random() < habits.edits:
            place = rng.randrange(len(steps))
            steps = _with_another_end(steps[: place + 1], number) + steps[place + 1 :]

        body = {"model": model} | _request(habits, wire, steps, number)
        key = f"key-{number % habits.keys}"
        calls.append(Call(number, body, _answer(habits, number), key, wait))
        answer = wire.whole(ask(calls[-1]))
        results = [(call, source_file(number, habits.step_tokens)) for call in wire.call_ids(answer)]
        steps = [*steps, answer + (wire.results(results) if results else [_user(prose(f"ask {number}", 40))])]
    return calls


def _answer(habits, number):
    if not habits.has_tools:
        return Answer(prose(number, habits.step_tokens))
    if number % 12 == 11:
        return Answer(prose(number, 60))
    return Answer(prose(number, 20), calls=[tool("read", path=f"src/module_{number}.py")])


def _request(habits, wire, steps, number):
    steps = copy.deepcopy(steps)
    if habits.window:
        steps = steps[:1] + steps[1:][-habits.window :]
    if habits.tail == "blanked":
        for step in steps[1:-3]:
            _edit_text(step[-1], lambda text: "[removed]")
    if habits.tail == "template":
        _edit_text(steps[-1][-1], lambda text: f"Sources: {prose(f'sources {number}', 200)}\n{text}")
    history = list(itertools.chain.from_iterable(steps))
    if habits.marker and habits.provider == "anthropic":
        history[-1]["content"] = parts_of(history[-1]["content"])
        history[-1]["content"][-1]["cache_control"] = {"type": "ephemeral", "ttl": habits.marker}
    if habits.tail == "note":
        history.append(_user(f"Status: this is request {number}."))
    tools = {"tools": [wire.tool("read")]} if habits.has_tools else {}
    return tools | wire.request(prose("system", habits.system_tokens), history)


def _with_another_end(steps, number):
    last = copy.deepcopy(steps[-1])
    _edit_text(last[-1], lambda text: f"Version {number}. {text}")
    return [*steps[:-1], last]


def _edit_text(message, change):
    """Changes the text of a user's message or of a tool's result, in any API."""
    holder = message["content"][-1] if isinstance(message.get("content"), list) else message
    field = "output" if "output" in holder else "content"
    holder[field] = change(holder[field])


def _user(text):
    return {"role": "user", "content": text}
