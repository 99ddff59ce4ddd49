"""python -m benchmarks.apis: the time that Tierwise adds to a request of each API, as a ratio to Chat's.

One proxy holds the same conversation in every API. They take turns request by request, so that noise hits all alike.
"""

import argparse
from collections import defaultdict
from statistics import median

from msgspec import json

from benchmarks.rig import servers, talks
from benchmarks.rig.figures import Figure, conclude
from benchmarks.rig.servers import Failed, Launch, Place, Server, running
from benchmarks.rig.talks import Talk
from benchmarks.rig.wires import WIRES, Wire

TOKENS = 100_000
LIMIT = 1.5

Round = dict[str, float]  # added milliseconds, by API


def without_summaries(place: Place) -> Launch:
    """One API's summary would be made while another API is being timed."""
    launch = servers.tierwise(place)
    return launch._replace(environment={**launch.environment, "TIERWISE_SUMMARIES": "false"})


def conversation(talk: Talk, wire: type[Wire], requests: int) -> Wire:
    """A new conversation, whose last requests are beyond the size."""
    body = json.decode(talk.requests(TOKENS, requests + 1)[-1])
    return wire(Talk(body["messages"]).turns)


async def one_round(talk: Talk, direct: Server, proxy: Server, requests: int) -> Round:
    """Each conversation is held from its start, since a chain and a reference name what the proxy has seen."""
    clients = [conversation(talk, wire, requests) for wire in WIRES]
    sizes = [len(body) for body, _ in Wire(clients[0].turns).exchanges()]
    added = defaultdict(list)
    for number, exchanges in enumerate(zip(*(client.exchanges() for client in clients), strict=True)):
        await direct.script([reply for _, reply in exchanges])
        for place in range(number, number + len(clients)):  # so that none is always first
            index = place % len(clients)
            client, body = clients[index], exchanges[index].body
            orders = {"path": client.path, "reply": index, "chain-bytes": sizes[number]}
            alone = await direct.timed(body, **orders)
            through = await proxy.timed(body, **orders)
            if number >= len(sizes) - requests:
                if through.action not in ("appended", "rewritten"):
                    raise Failed(f"{client.name} was not shortened, but {through.action}: {proxy.log()!r}")
                added[client.name].append(through.ms - alone.ms)
    return {name: median(times) for name, times in added.items()}


def figure(rounds: list[Round], name: str) -> Figure:
    ratios = sorted(found[name] / found[Wire.name] for found in rounds)
    detail = f"{ratios[0]:.2f} to {ratios[-1]:.2f}; {median(found[name] for found in rounds):.1f} ms"
    return Figure(f"{name} / {Wire.name}", median(ratios), "<=", LIMIT, detail)


async def benchmark(options: argparse.Namespace) -> bool:
    talk = talks.generated()
    async with running(servers.provider) as direct, running(without_summaries, direct, "Tierwise") as proxy:
        rounds = [await one_round(talk, direct, proxy, options.requests) for _ in range(options.rounds)]
    print(f"{Wire.name} at {TOKENS:,} tokens: {median(found[Wire.name] for found in rounds):.1f} ms added")
    held = [figure(rounds, wire.name).show() for wire in WIRES if wire is not Wire]
    return all(held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=40, help="that are timed, in each round")
    options = parser.parse_args()
    if options.rounds < 1 or options.requests < 1:
        parser.error("it takes at least one round and one request")
    conclude(benchmark(options))


if __name__ == "__main__":
    main()
