"""A case of `growth.py`: how long a request waits for a PostgreSQL that is 20 ms away.

It starts a server of its own, so it needs `initdb`. Two replicas reach that through a relay which counts round trips.
"""

import contextlib
import secrets
from collections.abc import AsyncIterator
from statistics import median
from typing import NamedTuple

from benchmarks.rig import servers
from benchmarks.rig.figures import Figure
from benchmarks.rig.servers import Failed, Launch, Place, Server, running
from benchmarks.rig.talks import MODEL
from tests.support import postgresql
from tests.support.relay import Relay
from tierwise_core.common.exact_json import dumps

DELAY = 0.02  # seconds for a round trip
LENGTHS = (200, 2000)  # messages
REQUESTS = 20
_TOOLS = [{"type": "function", "function": {"name": "fetch"}}]  # without any, each request would also search
_FILLER = "The crate left the depot on time, and the driver signed for it at the gate. " * 8


class Cost(NamedTuple):
    trips: int
    ms: float


async def distance(provider: Server) -> AsyncIterator[Figure]:
    """The most round trips that a request takes, and beside them its median time with and without the delay."""
    if not postgresql.programs():
        raise Failed(postgresql.MISSING)
    async with contextlib.AsyncExitStack() as stack:
        store = stack.enter_context(postgresql.Server())
        relay = stack.enter_context(Relay(store.port))

        def tierwise(place: Place) -> Launch:
            launch = servers.tierwise(place)
            settings = {"TIERWISE_STORE": relay.url(store.url()), "TIERWISE_SUMMARIES": "false"}
            return launch._replace(environment=launch.environment | settings)

        one, other = [await stack.enter_async_context(running(tierwise, provider)) for _ in range(2)]
        await _conversation(relay, [one, other], length=10)  # which opens their connections
        for length in LENGTHS:
            for name, replicas in (("one replica", [one]), ("two in turn", [one, other])):
                relay.delay = 0
                near = await _conversation(relay, replicas, length)
                relay.delay = DELAY
                far = await _conversation(relay, replicas, length)
                detail = f"{_median_ms(far):.0f} ms, and {_median_ms(near):.0f} ms with no delay"
                most = max(cost.trips for cost in near + far)
                yield Figure(f"round trips: {length:,} messages, {name}", most, "<=", 3, detail)


async def _conversation(relay: Relay, replicas: list[Server], length: int) -> list[Cost]:
    """Its first request brings all but a few messages, and is rewritten. The replicas take turns."""
    name = secrets.token_hex(4)
    roles = ("user", "assistant")
    numbers = range(length + 2 * REQUESTS)
    messages = [{"role": roles[number % 2], "content": f"{name}, {number}: {_FILLER}"} for number in numbers]
    costs = []
    for number in range(REQUESTS):
        body = dumps({"model": MODEL, "tools": _TOOLS, "messages": messages[: length + 1 + 2 * number]})
        before = relay.trips
        timing = await replicas[number % len(replicas)].timed(body)
        costs.append(Cost(relay.trips - before, timing.ms))
    return costs


def _median_ms(costs: list[Cost]) -> float:
    return median(cost.ms for cost in costs)
