"""python -m benchmarks.endurance: does a very long conversation stay within the budget, and keep what matters?

It drives the engine with no server, since posting a history of 20 MB thousands of times would measure only the wire.
The summariser keeps nothing of what it is given, so whatever survives does so without its help.
"""

import argparse
import asyncio
import json
import random
from collections import Counter
from collections.abc import Iterator

from tierwise.commands.offline import SetClock, give_answer, offline_engine, response_with
from tierwise.common.catalog import token_counter
from tierwise.engine.engine import Engine
from tierwise.engine.progress import Send
from tierwise.engine.request import Request
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.conversation.reader import Reader
from tierwise_core.steering import summarising

CHAT = APIS["chat"]
MODEL = "gpt-5.4"
READ_TOOL = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
OPENING = "Move the billing service from the old ledger to the new one, and keep the totals equal."
INSTRUCTION = "From now on, never touch the files under vendor/frozen."
INSTRUCTION_REQUEST = 4  # which makes it the tenth message
LOGGED = {
    20: "The rounding error comes from cents stored as floats.",
    200: "Decided: migrate one tenant at a time.",
    900: "Failed: locking the whole table timed out.",
}  # by the request in which the model calls log_note
EMPTY_WORDS = "Work went on."
STEPS_IN_A_TURN = 20
SECONDS_IN_A_STEP = 10
TOKENS_IN_A_LINE = 10
WORDS = ("account", "batch", "cursor", "driver", "engine", "filter", "invoice", "ledger", "margin", "queue", "socket")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--tokens", type=int, default=5_000_000, help="roughly")
    parser.add_argument("--budget", type=int, default=96_000)
    options = parser.parse_args()

    agent = Agent(options.budget)
    asyncio.run(agent.play(options.requests, options.tokens))
    sizes = agent.sizes
    prompt = agent.last_prompt.decode()
    logged = [note for number, note in LOGGED.items() if number < len(sizes)]
    checks = {
        "never over the budget": max(sizes) <= options.budget,
        "the opening request is in the last prompt": OPENING in prompt,
        "the instruction from the tenth message is in it": INSTRUCTION in prompt,
        "the model's log is in it": all(note in prompt for note in logged),
        "a summary is in it": EMPTY_WORDS in prompt,
    }

    whole = agent.reader.read(agent.body())
    extent = f"{len(sizes):,} requests, {len(whole):,} messages, {whole.tokens():,} tokens"
    mean = sum(sizes) // len(sizes)
    print(f"{extent}; rewrites: {dict(agent.rewrites)}")
    print(f"History sent: mean {mean:,} tokens, most {max(sizes):,}, budget {options.budget:,}")
    for claim, holds in checks.items():
        print("yes" if holds else "NO ", claim)
    if not all(checks.values()):
        raise SystemExit(1)


class Agent:
    """Plays the app, the model and the summariser, and measures each prompt that the engine sends."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.reader = Reader(token_counter())
        system = {"role": "system", "content": "You are a careful engineer."}
        self.preamble = Body(CHAT, encode({"model": MODEL, "tools": [READ_TOOL], "messages": [system]}))
        self.history = [encode({"role": "user", "content": OPENING})]
        self.sizes: list[int] = []
        self.rewrites: Counter[str] = Counter()
        self.last_prompt = b""

    async def play(self, requests: int, tokens: int) -> None:
        clock = SetClock()
        async with offline_engine(clock, budget=self.budget, self_manage=True) as engine:
            for number, answer, follow_up in steps(requests, tokens):
                send = await self.prepare(engine)
                if number in LOGGED:
                    log_call = calling(f"log_{number}", "log_note", note=LOGGED[number])
                    send = await engine.answered(send, response_with(CHAT, [log_call]))
                await give_answer(engine, send, response_with(CHAT, [answer]))
                self.history += [encode(answer), encode(follow_up)]
                clock.now += SECONDS_IN_A_STEP
            await self.prepare(engine)

    def body(self) -> Body:
        return self.preamble.with_messages(list(self.history))

    async def prepare(self, engine: Engine) -> Send:
        send = await engine.prepare(Request("chat", self.body(), ask_model=self.summarise))
        sent = self.reader.read(Body(CHAT, send.body))
        self.sizes.append(sent.tokens())
        self.last_prompt = send.body
        if send.decision.reason:
            self.rewrites[send.decision.reason] += 1
        return send

    async def summarise(self, request: bytes) -> bytes:
        """Returns a summary that says nothing, nearly as long as one may be and with as many lines for the log."""
        lines = [f"{EMPTY_WORDS} " * (summarising.cap(self.budget) // 5)]
        for number in range(3):
            lines.append(f"LOG: Finding {number} before m{len(self.history)}, of no great worth.")
        answer = {"role": "assistant", "content": "\n".join(lines)}
        return encode(response_with(CHAT, [answer]))


def steps(requests: int, tokens: int) -> Iterator[tuple[int, dict, dict]]:
    """Yields the number of each request but the last, its answer, and the message that follows the answer.

    The user gives many later rules, which compete with the instruction.
    """
    rng = random.Random(0)
    mean_lines = tokens / requests / TOKENS_IN_A_LINE
    for number in range(1, requests):
        word = rng.choice(WORDS)
        if number == INSTRUCTION_REQUEST or number % STEPS_IN_A_TURN == 0:
            said = rng.choice([f"Now do part {number}.", f"Go on, and always check {word}_{number} first."])
            if number == INSTRUCTION_REQUEST:
                said = INSTRUCTION
            answer = {"role": "assistant", "content": f"The {word} part is done."}
            follow_up = {"role": "user", "content": said}
        else:
            call_id = f"call_{number}"
            answer = calling(call_id, "read", path=f"src/{word}_{number}.py")
            answer["content"] = f"Next I look at the {word}."
            lines = int(rng.uniform(0.1, 2.1) * mean_lines)
            follow_up = {"role": "tool", "tool_call_id": call_id, "content": source(rng, lines)}
        yield number, answer, follow_up


def calling(call_id: str, tool: str, **arguments: str) -> dict:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def source(rng: random.Random, length: int) -> str:
    lines = []
    for _ in range(length):
        words = rng.choices(WORDS, k=6)
        lines.append("    {}_{} = {}({}, {}.{})".format(*words))
    return "\n".join(lines)


def encode(value: object) -> bytes:
    return json.dumps(value).encode()


if __name__ == "__main__":
    main()
