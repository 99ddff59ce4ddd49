"""How much of the evidence for LoCoMo's questions does memory_search return within 2,000 tokens?

Each dated sitting goes through the proxy as a conversation of its own, on a clock set to its date. The model is
scripted and dreaming is off, so this measures the search of earlier conversations, with no facts to help it.

    python -m benchmarks.memory TRACE... [--embeddings MODEL]
"""

import argparse
import contextlib
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import httpx

from tests.support import CLIENT_HEADER, Clock, Proxy
from tierwise.commands.replay.traces import Trace, load
from tierwise.common.catalog import token_counter
from tierwise.simulator import Answer, Call, Simulator

UNANSWERABLE = 5  # a category of questions
FILLER = "…"


class Search(NamedTuple):
    found: float  # the share of a question's evidence that came back
    tokens: int


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--embeddings", metavar="MODEL")
    options = parser.parse_args()

    searches = []
    with running_proxy(options.embeddings) as proxy:
        for path in options.traces:
            trace = load(path)
            tell(proxy, trace)
            own = list(ask(proxy, trace))
            print(f"{trace.name}: {mean_found(own):.3f}")
            searches += own
    largest = max(search.tokens for search in searches)
    print(f"evidence {mean_found(searches):.3f} on {len(searches)} questions; the largest result has {largest} tokens")


@contextlib.contextmanager
def running_proxy(embeddings: str | None) -> Iterator[Proxy]:
    clock = Clock()
    with (
        tempfile.TemporaryDirectory() as data,
        Simulator(clock=clock, client_header=CLIENT_HEADER) as provider,
        httpx.Client(trust_env=False, timeout=120) as http,
    ):
        settings = {
            "upstream": provider.url,
            "data_dir": Path(data),
            "memory": True,
            "dream_tokens_per_day": 0,
            "embeddings": embeddings,
        }
        proxy = Proxy(http, provider, settings, clock)
        proxy.start()
        try:
            yield proxy
        finally:
            proxy.stop()


def tell(proxy: Proxy, trace: Trace) -> None:
    """Sends each sitting as one request, on its date."""
    for date, messages in sittings(trace).items():
        # A sitting may start or end with either speaker, but a request must start and end with the user.
        if messages[0]["role"] == "assistant":
            messages.insert(0, {"role": "user", "content": FILLER})
        last_words = FILLER
        if messages[-1]["role"] == "assistant":
            last_words = messages.pop()["content"]

        proxy.clock.now = date
        agent = proxy.agent(tools=(), user=trace.name)
        agent.history = messages
        agent.send(Answer(last_words))


def sittings(trace: Trace) -> dict[float, list[dict]]:
    """Groups the messages after the system text by their time."""
    by_date = defaultdict(list)
    for date, message in zip(trace.times[1:], trace.entries[1:], strict=True):
        by_date[date].append(message)
    return by_date


def ask(proxy: Proxy, trace: Trace) -> Iterator[Search]:
    """Has the model search for each question that has an answer."""
    count = token_counter()
    for question in trace.qa:
        evidence = evidence_for(question, trace.entries)
        if not evidence or question["category"] == UNANSWERABLE:
            continue
        call = Call("memory_search", {"query": question["question"]})
        agent = proxy.agent(user=trace.name)
        exchange = agent.say(FILLER, Answer(calls=[call]), Answer(FILLER))
        result = exchange.messages[-1]["content"]
        found = statistics.mean(text in result for text in evidence)
        yield Search(found, count(result))


def evidence_for(question: dict, messages: list[dict]) -> list[str]:
    """Returns the texts that a question's answer rests on, spaced as a search result would be."""
    texts = []
    for index in question["evidence"]:
        if index < len(messages):
            words = messages[index]["content"].split()
            texts.append(" ".join(words))
    return texts


def mean_found(searches: list[Search]) -> float:
    return statistics.mean(search.found for search in searches)


if __name__ == "__main__":
    main()
