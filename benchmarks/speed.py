"""python -m benchmarks.speed TRACE: the time that Tierwise adds to a request, beside a bare proxy's and its peers'.

The proxies take turns, in an order that shifts each round. A ratio is taken within a round, and the median is shown.
"""

import argparse
import asyncio
import contextlib
import time
from pathlib import Path
from statistics import median

from rich.console import Console
from rich.table import Table

from benchmarks.rig import peers, servers, talks
from benchmarks.rig.figures import Figure, conclude
from benchmarks.rig.servers import Server, running
from benchmarks.rig.talks import Talk

SHORT, LONG, FIRST, RATE = "added ms at 100k", "added ms at 400k", "first sight of 400k, ms", "requests a second"
MEASURES = (SHORT, LONG, FIRST, RATE)
LIMITS = {SHORT: ("<=", 2.0), LONG: ("<=", 1.0), RATE: (">=", 0.25)}  # times the floor's
CONVERSATIONS = 16

Round = dict[str, dict[str, float]]  # by server, then by measure


async def added(direct: Server, proxy: Server, bodies: list[bytes]) -> tuple[float, float, float]:
    """Milliseconds: added to the first request, added to the median later one, and of the median direct call."""
    pairs = [((await direct.timed(body)).ms, (await proxy.timed(body)).ms) for body in bodies]
    await proxy.settle()
    first, *later = (through - alone for alone, through in pairs)
    return first, median(later), median(alone for alone, _ in pairs)


async def rate(server: Server, conversations: list[list[bytes]]) -> float:
    async def converse(bodies: list[bytes]) -> None:
        for body in bodies:
            await server.timed(body)

    await asyncio.gather(*(converse(bodies[:1]) for bodies in conversations))
    began = time.perf_counter()
    await asyncio.gather(*(converse(bodies[1:]) for bodies in conversations))
    seconds = time.perf_counter() - began
    await server.settle()
    return sum(len(bodies) - 1 for bodies in conversations) / seconds


async def one_round(talk: Talk, direct: Server, proxies: list[Server], requests: int) -> Round:
    found: Round = {server.name: {} for server in (direct, *proxies)}
    for measure, tokens in ((SHORT, 100_000), (LONG, 400_000)):
        bodies = talk.requests(tokens, 1 + requests)
        for proxy in proxies:
            first, found[proxy.name][measure], found[direct.name][measure] = await added(direct, proxy, bodies)
            if measure == LONG:
                found[proxy.name][FIRST] = first
    conversations = [talk.requests(50_000, 1 + requests // 2) for _ in range(CONVERSATIONS)]
    for server in (direct, *proxies):
        found[server.name][RATE] = await rate(server, conversations)
    return found


def ratios(rounds: list[Round], name: str, measure: str, base: str = "floor") -> list[float]:
    """To a floor, a first sight is a request like any other."""
    return sorted(found[name][measure] / found[base][LONG if measure == FIRST else measure] for found in rounds)


def table(rounds: list[Round]) -> Table:
    caption = "In brackets: times the floor's. The direct call's times are whole."
    result = Table("", *MEASURES, box=None, caption=caption)
    for name, measures in rounds[0].items():
        cells = dict.fromkeys(MEASURES, "")
        for measure in measures:
            cells[measure] = f"{median(found[name][measure] for found in rounds):.1f}"
            cells[measure] += f" ({median(ratios(rounds, name, measure)):.2f})" if name != "direct" else ""
        result.add_row(name, *cells.values())
    return result


def figures(rounds: list[Round], rivals: list[str]) -> list[Figure]:
    def figure(measure: str, base: str, relation: str, limit: float) -> Figure:
        found = ratios(rounds, "Tierwise", measure, base)
        return Figure(f"{measure} / {base}", median(found), relation, limit, f"{found[0]:.2f} to {found[-1]:.2f}")

    to_floor = [figure(measure, "floor", *limit) for measure, limit in LIMITS.items()]
    ahead = {SHORT: "<", LONG: "<", RATE: ">"}
    return to_floor + [figure(measure, rival, relation, 1) for rival in rivals for measure, relation in ahead.items()]


async def benchmark(options: argparse.Namespace) -> bool:
    talk, rivals, rounds = talks.load(options.trace), peers.installed(options.peers), []
    async with contextlib.AsyncExitStack() as stack:
        direct = await stack.enter_async_context(running(servers.provider, name="direct"))
        recipes = {"floor": servers.floor, "Tierwise": servers.tierwise, **rivals}
        proxies = [await stack.enter_async_context(running(recipe, direct, name)) for name, recipe in recipes.items()]
        for proxy in proxies:
            await added(direct, proxy, talk.requests(10_000, 10))  # warms it up
        for number in range(options.rounds):
            print(f"Round {number + 1} of {options.rounds}", flush=True)
            rounds.append(await one_round(talk, direct, proxies, options.requests))
            proxies.append(proxies.pop(0))
    Console(width=120).print(table(rounds))
    held = [figure.show() for figure in figures(rounds, list(rivals))]
    return all(held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="of any API; it is sent as Chat Completions")
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="where the peers' venvs are")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--requests", type=int, default=40, help="at each size, in each round")
    options = parser.parse_args()
    if options.rounds < 1 or options.requests < 2:
        parser.error("it takes at least one round and two requests")
    conclude(benchmark(options))


if __name__ == "__main__":
    main()
