"""Sends a client's requests directly and through an engine, and keeps the simulator's bill beside our own figures.

There is no socket between them, so that many clients can be tried.
"""

import json
from dataclasses import dataclass, field

from prometheus_client.parser import text_string_to_metric_families

from tests.bills.habits import PROVIDERS, calls_of
from tests.support import Clock, prose
from tests.support.wires import WIRES
from tierwise import Request, Scope, Send
from tierwise.commands.offline import offline_engine
from tierwise.simulator import Answer
from tierwise.simulator.apis import Turn, api_for
from tierwise.simulator.cache import PromptCache
from tierwise.simulator.prompt import Usage, count_tokens

BUDGET = 12_000
MOST_COST = 1.03  # of the direct bill
PAYBACK_REQUESTS = 6
MOST_ERROR = 0.05  # in the saving
PRICES = {"input_price": 2.0, "output_price": 10.0, "cache_read": 0.1, "cache_write": 1.25}
LONG_WRITE = 2.0


class Till:
    """The simulator's rules and cache, with a bill."""

    def __init__(self, habits):
        self.api_name, _, self.flavour = PROVIDERS[habits.provider]
        self.api = api_for(WIRES[self.api_name].path)
        self.clock = Clock()
        self.cache = PromptCache(self.clock)
        self.dollars = 0

    def respond(self, body, answer, number=0):
        prompt = self.api.read(body)
        assert not [complaint for rule in self.flavour.rules(self.api_name) for complaint in rule(prompt)]
        used = self.cache.use(prompt, self.flavour.caching, self.flavour.min_cached)
        usage = Usage(used.prompt, used.cached, used.written, count_tokens(answer.text))
        is_long = any(marker.ttl == "1h" for marker in prompt.markers())
        written = usage.written * (LONG_WRITE if is_long else PRICES["cache_write"])
        tokens = usage.prompt - usage.cached - usage.written + usage.cached * PRICES["cache_read"] + written
        self.dollars += (tokens * PRICES["input_price"] + usage.output * PRICES["output_price"]) / 1e6
        return self.api.whole(Turn(number, body, answer, usage, signs_calls=False))

    def answer(self, call):
        self.clock.advance(seconds=call.wait)
        return self.respond(call.body, call.answer, call.number)

    async def summarise(self, body):
        return self.respond(json.loads(body), Answer(prose("summary", 350)))


@dataclass
class Run:
    billed: float = 0  # by the simulator
    reported: dict = field(default_factory=dict)  # our dollars, by kind
    replies: list = field(default_factory=list)
    billed_before: list = field(default_factory=list)  # each request


@dataclass
class Bills:
    direct: Run
    served: Run
    shadowed: Run

    @property
    def cost(self):
        return self.served.billed / self.direct.billed

    @property
    def settled_cost(self):
        """The cost without a last bet: a rewrite that the budget demanded, and that had no time to earn its price."""
        reasons = [reply.decision.reason for reply in self.served.replies]
        bets = [number for number in range(len(reasons))[-PAYBACK_REQUESTS:] if reasons[number] == "budget"]
        if not bets:
            return self.cost
        return min(self.cost, self.served.billed_before[bets[-1]] / self.direct.billed_before[bets[-1]])

    @property
    def reported_cost(self):
        return self.served.reported["actual"] / self.served.reported["direct"]

    @property
    def planned_cost(self):
        return self.shadowed.reported["planned"] / self.shadowed.reported["actual"]


async def bills(habits):
    till = Till(habits)
    billed_before = []

    def ask(call):
        billed_before.append(till.dollars)
        return till.answer(call)

    calls = calls_of(habits, ask)
    direct = Run(till.dollars, billed_before=billed_before)
    return Bills(direct, await run(Till(habits), calls), await run(Till(habits), calls, shadow=True))


async def run(till, calls, **settings):
    replies = []
    billed_before = []
    async with offline_engine(till.clock, budget=BUDGET, models={"*": PRICES}, **settings) as engine:
        for call in calls:
            billed_before.append(till.dollars)
            till.clock.advance(seconds=call.wait)
            step = await engine.prepare(Request(till.api_name, call.body, Scope(call.key), till.summarise))
            while isinstance(step, Send):
                assert step.action != "fail-open"
                step = await engine.answered(step, till.respond(json.loads(step.body), call.answer, call.number))
            replies.append(step)
            await engine.finish_jobs()
        return Run(till.dollars, _dollars(engine.parts.metrics), replies, billed_before)


def _dollars(metrics):
    by_kind = {}
    for family in text_string_to_metric_families(metrics.page().decode()):
        if family.name == "tierwise_cost_dollars":
            for sample in family.samples:
                by_kind[sample.labels["kind"]] = by_kind.get(sample.labels["kind"], 0) + sample.value
    return by_kind
