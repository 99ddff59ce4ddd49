"""python -m benchmarks.load [TRACE ...] [--only CHECK ...]: does Tierwise keep within its limits under load?

Each check has a provider and a proxy of its own. All but `archive` send the first trace, or a generated conversation.
"""

import argparse
import asyncio
import re
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.rig import servers, talks
from benchmarks.rig.figures import Figure, conclude
from benchmarks.rig.servers import Failed, Server, running
from benchmarks.rig.talks import Talk

STREAMS = 500
USUAL_TOKENS = 100_000
REPEATS = 3
_LEFT_AT = re.compile(rb'"@([\d.]+)"')
_END = b"data: [DONE]\n\n"


class Scene(NamedTuple):
    provider: Server
    proxy: Server
    talk: Talk
    traces: list[Talk]
    soak_seconds: float


async def ready(scene: Scene) -> AsyncIterator[Figure]:
    seconds = [scene.proxy.seconds_to_ready]
    for _ in range(4):
        async with running(servers.tierwise, scene.provider) as proxy:
            seconds.append(proxy.seconds_to_ready)
    yield Figure("seconds until ready", median(seconds), "<", 2, f"{min(seconds):.2f} to {max(seconds):.2f}")


async def rest(scene: Scene) -> AsyncIterator[Figure]:
    await _converse(scene.proxy, scene.talk.requests(USUAL_TOKENS, 10))
    yield Figure("MB resident at rest", scene.proxy.megabytes(), "<", 200)


async def stall(scene: Scene) -> AsyncIterator[Figure]:
    await _converse(scene.proxy, scene.talk.requests(USUAL_TOKENS, 2))
    for name, tokens, count in (("rewrites", 1000, 250), ("a first sight of 400k", 400_000, 1)):
        runs = [await _longest_delays(scene, scene.talk.requests(tokens, count)) for _ in range(REPEATS)]
        through, direct, rewrites = zip(*runs, strict=True)
        if not all(rewrites):
            raise Failed(f"the history for {name} was never rewritten")
        detail = f"runs: {_listed(through)}; direct: {_listed(direct)}; {sum(rewrites)} rewrites"
        yield Figure(f"longest stall in ms, by {name}", max(through), "<=", 50, detail)


async def _longest_delays(scene: Scene, bodies: list[bytes]) -> tuple[float, float, int]:
    """Returns the longest delay of an event in another stream while these are sent, and how many were rewritten.

    Between the two is the longest delay in a direct stream, which shows the machine's own noise.
    """
    [other] = scene.talk.requests(1000, 1, stream=True)
    longest = {scene.proxy: 0.0, scene.provider: 0.0}

    async def listen(server: Server) -> None:
        async with server.ask(other, events=10**9) as response:
            async for line in response.content:
                if left := _LEFT_AT.search(line):
                    delay = (time.monotonic() - float(left[1])) * 1000
                    longest[server] = max(longest[server], delay)
        raise Failed(f"{server.name} ended a stream early")

    listeners = [asyncio.create_task(listen(server)) for server in longest]
    await asyncio.sleep(0.2)
    if not all(longest.values()):
        raise Failed("a stream had not begun")
    longest.update(dict.fromkeys(longest, 0.0))  # a stream's own start is no stall
    actions = [(await scene.proxy.timed(body)).action for body in bodies]
    await asyncio.sleep(1.5)  # the indexing and the summary that follow count too
    for listener in listeners:
        if not listener.cancel():
            listener.result()
    await asyncio.wait(listeners)
    await scene.proxy.settle()
    if not all(longest.values()):
        raise Failed("a stream delivered no event")
    return longest[scene.proxy], longest[scene.provider], actions.count("rewritten")


async def streams(scene: Scene) -> AsyncIterator[Figure]:
    """The provider holds every stream after its first event, until all have had theirs."""
    bodies = [scene.talk.requests(10_000, 1, stream=True)[0] for _ in range(STREAMS)]
    opened, events = asyncio.Semaphore(0), 50

    async def arrives_whole(body: bytes) -> bool:
        async with scene.proxy.ask(body, events=events, hold=1) as response:
            await response.content.readline()
            opened.release()
            received = await response.content.read()
        return len(_LEFT_AT.findall(received)) == events and received.endswith(_END)

    async def release() -> str:
        began = time.perf_counter()
        for _ in bodies:
            await opened.acquire()
        detail = f"all open after {time.perf_counter() - began:.1f} s, in {scene.proxy.megabytes():.0f} MB"
        (await scene.provider.session.post(f"{scene.provider.url}/release")).release()
        return detail

    try:
        detail, *whole = await asyncio.wait_for(asyncio.gather(release(), *map(arrives_whole, bodies)), 60)
    except TimeoutError:
        raise Failed(f"{STREAMS} streams were not served within a minute") from None
    yield Figure("streams open at once, and whole", sum(whole), ">=", STREAMS, detail)


async def soak(scene: Scene) -> AsyncIterator[Figure]:
    """Eight clients start one conversation after another, and leave every third stream half way."""
    proxy, deadline, sent = scene.proxy, time.monotonic() + scene.soak_seconds, 0

    async def client() -> None:
        nonlocal sent
        while time.monotonic() < deadline:
            for number, body in enumerate(scene.talk.requests(USUAL_TOKENS, 12, stream=True)):
                sent += 1
                is_left = number % 3 == 1
                async with proxy.ask(body, events=10**9 if is_left else 10) as response:
                    await (response.content.readexactly(1000) if is_left else response.read())

    clients, samples = asyncio.gather(*(client() for _ in range(8))), []
    while time.monotonic() < deadline and not clients.done():
        samples.append(proxy.megabytes())
        await asyncio.sleep(scene.soak_seconds / 300)
    await clients
    await proxy.settle()
    sixths = [median(samples[len(samples) * n // 6 :][: max(1, len(samples) // 6)]) for n in range(6)]
    detail = f"MB by sixths: {_listed(sixths)}; {proxy.megabytes():.0f} afterwards; {sent} requests"
    yield Figure("soak: memory at the end / after warm-up", sixths[5] / sixths[3], "<=", 1.05, detail)
    async with scene.provider.session.get(f"{scene.provider.url}/streams") as response:
        yield Figure("soak: streams left running upstream", int(await response.text()), "<=", 0)


async def linear(scene: Scene) -> AsyncIterator[Figure]:
    runs = [[await _costs(scene, USUAL_TOKENS * times) for times in (1, 10)] for _ in range(REPEATS)]
    for index, name in enumerate(("first sight, ms", "later request, ms", "peak growth, MB")):
        usual, tenfold = (median(run[size][index] for run in runs) for size in (0, 1))
        yield Figure(f"1M tokens / 100k: {name}", tenfold / usual, "<=", 10, f"{usual:.1f} and {tenfold:.1f}")


async def _costs(scene: Scene, tokens: int) -> tuple[float, float, float]:
    """In a new process, since one that has grown doesn't show what a request needs."""
    async with running(servers.tierwise, scene.provider) as proxy:
        await _converse(proxy, scene.talk.requests(1000, 3))
        samples, work = [proxy.megabytes()], asyncio.create_task(_converse(proxy, scene.talk.requests(tokens, 16)))
        while not work.done():
            samples.append(proxy.megabytes())
            await asyncio.sleep(0.005)
    first, *later = work.result()
    return first, median(later), max(samples) - samples[0]


async def archive(scene: Scene) -> AsyncIterator[Figure]:
    """Every request of every trace, with its recorded answer, into one archive."""
    unique, requests = set(), 0
    for talk in scene.traces:
        await scene.provider.script([turn.answer for turn in talk.turns])
        for number, body in enumerate(talk.recorded()):
            await scene.proxy.timed(body, answer=number)
            requests += 1
        unique |= {text for added, answer in talk.turns for m in (*added, answer) for text in talks.texts(m)}
    await scene.proxy.settle()
    scene.proxy.stop()  # which empties the write-ahead log
    stored = sum(path.stat().st_size for path in (scene.proxy.directory / "data").rglob("*") if path.is_file())
    text = sum(len(text.encode(errors="replace")) for text in unique)
    detail = f"{stored / 1e6:.1f} MB for {text / 1e6:.1f} MB, in {requests} requests"
    yield Figure("archive / unique text", stored / text, "<=", 2, detail)


async def _converse(proxy: Server, bodies: list[bytes]) -> list[float]:
    times = [(await proxy.timed(body)).ms for body in bodies]
    await proxy.settle()
    return times


def _listed(values: list[float]) -> str:
    return ", ".join(f"{value:.0f}" for value in values)


CHECKS = {check.__name__: check for check in (ready, rest, stall, streams, soak, linear, archive)}


async def benchmark(options: argparse.Namespace) -> bool:
    traces, held = [talks.load(path) for path in options.traces], []
    talk = traces[0] if traces else talks.generated()
    for name in options.only or CHECKS:
        if name == "archive" and not traces:
            print("Skipping archive: it needs recorded traces.")
            continue
        async with running(servers.provider) as provider, running(servers.tierwise, provider) as proxy:
            scene = Scene(provider, proxy, talk, traces, options.soak_seconds)
            held += [figure.show() async for figure in CHECKS[name](scene)]
    return all(held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="*", type=Path, metavar="TRACE")
    parser.add_argument("--only", nargs="+", choices=CHECKS, metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--soak-seconds", type=float, default=180)
    options = parser.parse_args()
    if options.soak_seconds < 1:
        parser.error("a soak takes at least a second")
    if "archive" in (options.only or ()) and not options.traces:
        parser.error("archive needs recorded traces")
    conclude(benchmark(options))


if __name__ == "__main__":
    main()
