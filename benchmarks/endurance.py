"""python -m benchmarks.endurance: does a very long conversation stay within the budget, and keep what matters?

It drives the planner directly, since sending a history of 20 MB thousands of times would measure only the wire.
The summariser keeps nothing of what it is given, so whatever survives does so without its help.
"""

import argparse
import copy
import json
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from msgspec import structs
from tierwise_core.planner.situation import Situation

from tierwise.common.catalog import Catalog, token_counter
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.conversation.history import History
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import Summary, View
from tierwise_core.planner import outgoing, planner
from tierwise_core.recall import tools
from tierwise_core.steering import rounds, self_manage, summarising

MODEL = "gpt-5.4"
OPENING = "Move the billing service from the old ledger to the new one, and keep the totals equal."
INSTRUCTION = "From now on, never touch the files under vendor/frozen."
LOGGED = {
    20: "The rounding error comes from cents stored as floats.",
    200: "Decided: migrate one tenant at a time.",
    900: "Failed: locking the whole table timed out.",
}  # by the request in which the model calls log_note
STEPS_IN_A_TURN = 20
WORDS = ("account", "batch", "cursor", "driver", "engine", "filter", "invoice", "ledger", "margin", "queue", "socket")


def messages(requests: int, tokens: int) -> Iterator[dict]:
    """Two for each request. The instruction is the tenth, and the user gives many later rules that compete with it."""
    rng = random.Random(0)
    yield {"role": "system", "content": "You are a careful engineer."}
    yield {"role": "user", "content": OPENING}
    for number in range(1, requests):
        word = rng.choice(WORDS)
        if number == 4 or number % STEPS_IN_A_TURN == 0:
            yield {"role": "assistant", "content": f"The {word} part is done."}
            later = rng.choice([f"Now do part {number}.", f"Go on, and always check {word}_{number} first."])
            yield {"role": "user", "content": INSTRUCTION if number == 4 else later}
            continue
        function = {"name": "read", "arguments": json.dumps({"path": f"src/{word}_{number}.py"})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        yield {"role": "assistant", "content": f"Next I look at the {word}.", "tool_calls": [call]}
        lines = int(rng.uniform(0.1, 2.1) * tokens / requests / 10)
        source = ("    {}_{} = {}({}, {}.{})".format(*rng.choices(WORDS, k=6)) for _ in range(lines))
        yield {"role": "tool", "tool_call_id": call["id"], "content": "\n".join(source)}


def beginning(whole: History, length: int) -> History:
    body = copy.copy(whole.body)
    body.messages = whole.messages[:length]
    return History(body, whole.preamble, whole.info[:length], whole.count)


def with_log_note(history: History, view: View, note: str) -> View:
    """The hidden round that led to the newest answer."""
    function = {"name": self_manage.LOG.name, "arguments": json.dumps({"note": note})}
    call = {"id": f"log_{len(history)}", "type": "function", "function": function}
    asked = {"role": "assistant", "content": None, "tool_calls": [call]}
    answered = {"role": "tool", "tool_call_id": call["id"], "content": "Logged."}
    earlier, index = (json.dumps(asked).encode(), json.dumps(answered).encode()), len(history) - 2
    return rounds.spliced(history, view, index, rounds.Rounds(earlier, bytes(history.messages[index]), log=(note,)))


def forgetful_summary(history: History, view: View, budget: int) -> Summary:
    """Nearly as long as one may be, and with as many lines for the log."""
    cap = summarising.cap(budget)
    log = "".join(f"\nLOG: Finding {number} before m{view.whole_from}, of no great worth." for number in range(3))
    return summarising.parse_summary(history, "Work went on. " * (cap // 5) + log, False, view.whole_from, cap)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--tokens", type=int, default=5_000_000, help="roughly")
    parser.add_argument("--budget", type=int, default=96_000)
    options = parser.parse_args()

    reader, api, profile = Reader(token_counter()), APIS["chat"], Catalog({}).profile(MODEL)
    read = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
    request = {"model": MODEL, "tools": [read], "messages": list(messages(options.requests, options.tokens))}
    whole = reader.read(Body(api, json.dumps(request).encode()))
    ours = tools.rendered((*tools.RECALL, self_manage.SUMMARIZE, self_manage.LOG), api, reader.count)

    state, summary, sizes, reasons = State(), None, [], Counter()
    for number, length in enumerate(range(1, len(whole) + 1, 2)):
        history = beginning(whole, length)
        if note := LOGGED.get(number):
            state = structs.replace(state, view=with_log_note(history, state.view, note))
        situation = Situation(history, profile, options.budget, number * 10.0, tools=ours, tools_at_once=True)
        plan = planner.plan(replace(situation, summary=summary), state)
        state = plan.state
        sizes.append(sum(reader.info(api, piece.raw).tokens for piece in state.view.pieces(history)))
        if plan.reason:
            reasons[plan.reason] += 1
            summary = forgetful_summary(history, state.view, options.budget)

    prompt = outgoing.planned(history, plan, {}).decode()
    checks = {
        "never over the budget": max(sizes) <= options.budget,
        "the opening request is in the last prompt": OPENING in prompt,
        "the instruction from the tenth message is in it": INSTRUCTION in prompt,
        "the model's log is in it": all(note in prompt for at, note in LOGGED.items() if at < len(sizes)),
        "a summary is in it": "Work went on." in prompt,
    }
    print(f"{len(sizes):,} requests, {len(whole):,} messages, {whole.tokens():,} tokens; rewrites: {dict(reasons)}")
    print(f"History sent: mean {sum(sizes) // len(sizes):,} tokens, most {max(sizes):,}, budget {options.budget:,}")
    for claim, holds in checks.items():
        print(f"{'yes' if holds else 'NO '} {claim}")
    if not all(checks.values()):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
