"""How much of the evidence for LoCoMo's questions does memory_search return within 2,000 tokens?

Each dated sitting goes through the proxy as a conversation of its own, on a clock set to its date. The model is
scripted and dreaming is off, so this measures the search of earlier conversations, with no facts to help it.

    python -m benchmarks.memory TRACE... [--embeddings MODEL]
"""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path

import httpx

from tests.support import CLIENT_HEADER, Clock, Proxy
from tierwise.commands.replay import traces
from tierwise.common.catalog import token_counter
from tierwise.simulator import Answer, Call, Simulator

UNANSWERABLE = 5


def tell(proxy, trace):
    """A sitting may start or end with either speaker, and a request must start and end with the user."""
    dated = list(zip(trace.times, trace.entries, strict=True))[1:]
    for at, sitting in itertools.groupby(dated, key=lambda pair: pair[0]):
        proxy.clock.now, agent = at, proxy.agent(tools=(), user=trace.name)
        agent.history = [message for _, message in sitting]
        if agent.history[0]["role"] == "assistant":
            agent.history.insert(0, {"role": "user", "content": "…"})
        agent.send(Answer(agent.history.pop()["content"] if agent.history[-1]["role"] == "assistant" else "…"))


def ask(proxy, trace):
    """For each question: the share of its evidence that came back, and the tokens that it took."""
    messages = trace.entries
    for qa in trace.qa:
        evidence = [" ".join(messages[index]["content"].split()) for index in qa["evidence"] if index < len(messages)]
        if evidence and qa["category"] != UNANSWERABLE:
            search = Answer(calls=[Call("memory_search", {"query": qa["question"]})])
            exchange = proxy.agent(user=trace.name).say("…", search, Answer("…"))
            result = exchange.messages[-1]["content"]
            yield statistics.mean(text in result for text in evidence), token_counter()(result)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument("--embeddings", metavar="MODEL")
    arguments, clock, found = parser.parse_args(), Clock(), []
    with (
        tempfile.TemporaryDirectory() as data,
        Simulator(clock=clock, client_header=CLIENT_HEADER) as provider,
        httpx.Client(trust_env=False, timeout=120) as http,
    ):
        settings = {"upstream": provider.url, "data_dir": Path(data), "memory": True, "dream_tokens_per_day": 0}
        proxy = Proxy(http, provider, settings | {"embeddings": arguments.embeddings}, clock)
        proxy.start()
        for path in arguments.traces:
            trace = traces.load(path)
            tell(proxy, trace)
            found += (own := list(ask(proxy, trace)))
            print(f"{trace.name}: {statistics.mean(share for share, _ in own):.3f}")
        proxy.stop()
    shares, sizes = zip(*found, strict=True)
    print(
        f"evidence {statistics.mean(shares):.3f} on {len(found)} questions; the largest result has {max(sizes)} tokens"
    )


if __name__ == "__main__":
    main()
