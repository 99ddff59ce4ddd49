"""python -m benchmarks.growth [--only CASE ...]: does work follow the request, and not the archive?

Each case is measured at a usual size and at ten times it, in one run, and its figure is their ratio.
"""

import argparse
import asyncio
import contextlib
import random
import secrets
import sys
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from statistics import median

from benchmarks.distance import distance
from benchmarks.rig import servers
from benchmarks.rig.figures import Figure, conclude
from benchmarks.rig.servers import Failed, Launch, Place, Server, running
from benchmarks.rig.talks import MODEL
from tierwise_core.common.exact_json import dumps

LIVE_MESSAGES = 600
_WORDS = ("parcel", "invoice", "depot", "refund", "driver", "route", "label", "weight", "customs", "delay", "crate")
_TOOLS = [{"type": "function", "function": {"name": "fetch", "parameters": {"type": "object"}}}]
_LEAST_MB = 10  # less growth than this is the allocator's noise


async def erase(provider: Server) -> AsyncIterator[Figure]:
    """The longest that another request waits while a short conversation of the same user is erased."""
    async with _proxy(provider) as usual, _proxy(provider) as tenfold:
        for proxy, conversations in ((usual, 10), (tenfold, 100)):
            await _send(proxy, (_body(_messages(f"Talk {number}", 1001)) for number in range(conversations)))
        waits = [[await _longest_wait_for_erase(proxy) for proxy in (usual, tenfold)] for _ in range(3)]
    yield _ratio("erase stall: 100,000 messages / 10,000", *map(min, zip(*waits, strict=True)), "ms", limit=2)


async def _longest_wait_for_erase(proxy: Server) -> float:
    async with proxy.ask(_body(_messages(secrets.token_hex(), 5))) as response:
        conversation = response.headers["x-tierwise-conversation"]
        await response.read()
    words = ["archive", "erase", conversation, "--yes", "--data-dir", proxy.directory / "data"]
    eraser = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "tierwise", *words, env=proxy.process.environ(), stdout=asyncio.subprocess.DEVNULL
    )
    waits = []
    while eraser.returncode is None:
        waits.append((await proxy.timed(_body(_messages(secrets.token_hex(), 1)))).ms)
        await asyncio.sleep(0.005)
    if eraser.returncode:
        raise Failed("the erase has failed")
    return max(waits)


async def fixed(provider: Server) -> AsyncIterator[Figure]:
    """A request's time where the system text is new each time, and the user's message is always the same."""

    def ticket() -> bytes:
        system = {"role": "system", "content": f"Complaint {secrets.token_hex()}: a crate is missing."}
        return _body([system, {"role": "user", "content": "Which desk should have this?"}])

    async with _proxy(provider) as usual, _proxy(provider) as tenfold:
        for proxy, requests in ((usual, 300), (tenfold, 3000)):
            await _send(proxy, (ticket() for _ in range(requests)))
        times = await _in_turns([usual, tenfold], ([ticket(), ticket()] for _ in range(60)))
    yield _ratio("fixed message: after 3,000 / after 300", *times, "ms", limit=1.3)


async def window(provider: Server) -> AsyncIterator[Figure]:
    """The bytes stored for a request that brings two new messages, and leaves out the oldest two."""
    requests = 300
    messages = _messages("Chat", 101 + 2 * requests, words=60)
    answers = messages[101::2]
    await provider.script(answers)
    sizes = []
    for width in (11, 101):
        async with _proxy(provider) as proxy:
            for number in range(requests):
                end = 101 + 2 * number
                await proxy.timed(_body(messages[end - width : end]), answer=number)
            proxy.stop()  # which empties the log
            files = [path for path in (proxy.directory / "data").rglob("*") if path.is_file()]
            sizes.append(sum(path.stat().st_size for path in files) / requests)
    yield _ratio("sliding window: 101 messages / 11", *sizes, "bytes", limit=2)


async def live(provider: Server) -> AsyncIterator[Figure]:
    """A request's time where long conversations take turns, from the third round on."""
    counts = (10, 100, 1000)
    messages = dumps(_messages("<talk>", LIVE_MESSAGES + 41))[1:-1].split(b"},")

    def request(count: int, number: int) -> bytes:
        turn, talk = divmod(number, count)
        history = b"},".join(messages[: LIVE_MESSAGES + 1 + 2 * turn]).replace(b"<talk>", b"Talk %d" % talk)
        return b'{"model":"%b","messages":[%b}]}' % (MODEL.encode(), history)

    async with contextlib.AsyncExitStack() as stack:
        proxies = [await stack.enter_async_context(_proxy(provider)) for _ in counts]
        for proxy, count in zip(proxies, counts, strict=True):
            await _send(proxy, (request(count, number) for number in range(2 * count)))
        turns = ([request(count, 2 * count + number) for count in counts] for number in range(100))
        ten, hundred, thousand = await _in_turns(proxies, turns)
        megabytes = proxies[-1].megabytes()
    yield _ratio("live conversations: 100 / 10", ten, hundred, "ms", limit=1.3)
    yield _ratio("live conversations: 1,000 / 10", ten, thousand, "ms", limit=2.5)
    yield Figure("live conversations: MB resident with 1,000", megabytes, "<", 500)


async def json_path(provider: Server) -> AsyncIterator[Figure]:
    """How far memory rises while the model reads one page of a path that matches most of a result many times over."""
    usual, tenfold = [await _growth_from_path(provider, size) for size in (400_000, 4_000_000)]
    yield Figure("json_path: MB for a result of 400 KB", usual, "<", 40)
    yield _ratio("json_path: 4 MB / 400 KB", max(usual, _LEAST_MB), max(tenfold, _LEAST_MB), "MB", limit=10)


async def _growth_from_path(provider: Server, size: int) -> float:
    tree: dict = {"notes": _text(size // 7)}
    for _ in range(25):
        tree = {"folders": [tree]}
    result = {"role": "tool", "tool_call_id": "call_fetch", "content": dumps(tree).decode()}
    history = [*_messages("Folders", 1), _calling("fetch"), result, *_messages("Later", 8)[1:]]
    await provider.script([_calling("context_read", id="m3", json_path="$..folders..folders")])

    async with running(servers.tierwise, provider) as proxy:
        await _send(proxy, [_body(history, tools=_TOOLS)])
        before = peak = proxy.megabytes()
        reading = asyncio.create_task(proxy.timed(_body([*history, *_messages("Last", 3)[1:]], tools=_TOOLS), answer=0))
        while not reading.done():
            peak = max(peak, proxy.megabytes())
            await asyncio.sleep(0.002)
        await reading
        async with proxy.session.get(f"{proxy.url}/metrics") as response:
            if 'tool="context_read"' not in await response.text():
                raise Failed("the model's call was not carried out")
    return peak - before


async def search(provider: Server) -> AsyncIterator[Figure]:
    """The inspector's search for a word that only the oldest conversation has, and for one that none has."""
    async with _proxy(provider) as usual, _proxy(provider) as tenfold:
        for proxy, conversations in ((usual, 10), (tenfold, 100)):
            await _send(proxy, [_body(_messages("A zeppelin", 1))])
            await _send(proxy, (_body(_messages(f"Talk {number}", 1001)) for number in range(conversations)))
            for _ in range(30):  # each adds to the index, which spares us the wait for the proxy to do so
                await _searched(proxy, "lighthouse", is_there=False)
        for name, word, is_there in (("hit", "zeppelin", True), ("miss", "lighthouse", False)):
            times = [[await _searched(proxy, word, is_there) for proxy in (usual, tenfold)] for _ in range(9)]
            medians = map(median, zip(*times, strict=True))
            yield _ratio(f"search, a {name}: 100,000 messages / 10,000", *medians, "ms", limit=10)


async def _searched(proxy: Server, word: str, is_there: bool) -> float:
    began = time.perf_counter()
    async with proxy.session.get(f"{proxy.url}/_tierwise/search", params={"q": word}) as response:
        page = await response.text()
    if response.status != 200 or (f"<mark>{word}</mark>" in page) != is_there:
        raise Failed(f"the search for {word} went wrong")
    return 1000 * (time.perf_counter() - began)


def _proxy(provider: Server) -> contextlib.AbstractAsyncContextManager[Server]:
    """Runs a proxy that never rewrites, so that only reading and archiving are measured."""

    def tierwise(place: Place) -> Launch:
        launch = servers.tierwise(place)
        return launch._replace(command=[*launch.command, "--budget", 1_000_000])

    return running(tierwise, provider)


async def _send(proxy: Server, bodies: Iterable[bytes]) -> None:
    """Sends two at a time, so that one is archived while the next is read."""
    unsent = iter(bodies)

    async def lane() -> None:
        for body in unsent:
            await proxy.timed(body)

    await asyncio.gather(lane(), lane())
    await proxy.settle()


async def _in_turns(proxies: Sequence[Server], turns: Iterable[Sequence[bytes]]) -> list[float]:
    """Returns each proxy's median time. They take turns request by request, so that noise hits all alike."""
    times = [[(await proxy.timed(body)).ms for proxy, body in zip(proxies, turn, strict=True)] for turn in turns]
    return [median(own) for own in zip(*times, strict=True)]


def _ratio(name: str, usual: float, larger: float, unit: str, limit: float) -> Figure:
    return Figure(name, larger / usual, "<=", limit, f"{usual:,.1f} and {larger:,.1f} {unit}")


def _messages(name: str, count: int, words: int = 12) -> list[dict]:
    roles = ("user", "assistant")
    return [{"role": roles[number % 2], "content": f"{name}, {number}: {_text(words)}"} for number in range(count)]


def _text(words: int) -> str:
    return " ".join(random.choices(_WORDS, k=words))


def _calling(tool: str, **arguments: str) -> dict:
    call = {
        "id": f"call_{tool}",
        "type": "function",
        "function": {"name": tool, "arguments": dumps(arguments).decode()},
    }
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def _body(messages: list[dict], **fields: object) -> bytes:
    return dumps({"model": MODEL, **fields, "messages": messages})


CASES = {case.__name__: case for case in (erase, fixed, window, live, json_path, search, distance)}


async def benchmark(names: Iterable[str]) -> bool:
    held = []
    async with running(servers.provider) as provider:
        for name in names:
            held += [figure.show() async for figure in CASES[name](provider)]
    return all(held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, metavar="CASE", help=", ".join(CASES))
    conclude(benchmark(parser.parse_args().only or CASES))


if __name__ == "__main__":
    main()
