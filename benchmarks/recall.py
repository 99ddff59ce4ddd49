"""python -m benchmarks.recall TRACE...: does every message read back exactly, and how long does a search take?"""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

from tierwise.archive.sqlite import Sqlite
from tierwise.archive.store import Branch, Store
from tierwise.commands.replay.traces import Trace, load
from tierwise.common.catalog import token_counter
from tierwise.common.scope import Scope
from tierwise.recall.index import Indexes, searchable
from tierwise.recall.search import search
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.conversation.history import History
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.recall.reading import read

PAGE_TOKENS = 4000
TOKENS = 1_000_000
OTHERS = 1000
OTHER_MESSAGES = 30
QUERIES = 200
MOST_MILLISECONDS = 20
MORE = re.compile(r"\n\[tierwise: more follows at offset (\d+)[^\]]*\]\Z")
CONTENT_FIELDS = ("content", "text", "thinking", "summary", "reasoning_content", "output", "arguments", "input")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="+", type=Path, metavar="TRACE")
    reader, traces = Reader(token_counter()), list(map(load, parser.parse_args().traces))
    histories = [reader.read(trace.request(trace.entries)) for trace in traces]
    wrong = [name for pair in zip(traces, histories, strict=True) for name in misread(*pair)]
    total = sum(map(len, histories))
    print(f"{total - len(wrong):,} of {total:,} messages in {len(traces)} traces read back exactly", *wrong[:20])
    texts = [text for history in histories for index in range(len(history)) if (text := searchable(history, index))]
    if time_searches(reader, texts) >= MOST_MILLISECONDS or wrong:
        raise SystemExit(1)


def misread(trace: Trace, history: History) -> Iterator[str]:
    """Judged by the trace's own JSON, and not by the parts that the proxy cuts it into."""
    for index, raw in enumerate(history.messages):
        text = whole(history, f"m{index + 1}")
        if not all(is_in(value, text) for value in contents(json.loads(b"[%b]" % bytes(raw)))):
            yield f"{trace.name}:m{index + 1}"


def whole(history: History, id: str) -> str:
    pages = [read(history, PAGE_TOKENS, id).text]
    while more := MORE.search(pages[-1]):
        pages[-1] = pages[-1][: more.start()]
        pages.append(read(history, PAGE_TOKENS, id, offset=more[1]).text)
    return "".join(pages)


def contents(value: object) -> Iterator[str | dict]:
    """Each text, thought, result and set of arguments."""
    if isinstance(value, list):
        for inner in value:
            yield from contents(inner)
    elif isinstance(value, dict):
        for name, inner in value.items():
            if name in CONTENT_FIELDS and isinstance(inner, str | dict):
                yield inner
            else:
                yield from contents(inner)


def is_in(value: str | dict, text: str) -> bool:
    """What the request holds as an object comes back as JSON, as does a block of an unknown type."""
    if isinstance(value, str) and (value in text or not value.strip()):
        return True
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) in text


def time_searches(reader: Reader, texts: list[str]) -> float:
    """Prints the figures, and returns the median in milliseconds."""
    rng, taken, tokens = random.Random(0), [], 0
    for text in cycle(rng.sample(texts, len(texts))):
        taken.append(text)
        if (tokens := tokens + reader.count(text)) >= TOKENS:
            break
    branch, alone, crowded = conversation(reader, taken), Indexes(), Indexes()
    queries = [query(rng, text) for text in rng.choices([text for text in taken if text.split()], k=QUERIES)]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Sqlite(Path(folder)))
        for number in range(OTHERS):
            other = conversation(reader, [f"Task {number}", *rng.choices(texts, k=OTHER_MESSAGES - 1)])
            store.commit(other, None, State(length=len(other.history)), "forwarded", None)
            crowded.search(other, "")
        first = milliseconds(alone, branch, queries[0])
        crowded.search(branch, "")
        # In turns, so that other load on the machine weighs on both alike.
        pairs = [(milliseconds(alone, branch, words), milliseconds(crowded, branch, words)) for words in queries]
        store.database.close()
    times, among = zip(*pairs, strict=True)
    median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
    print(f"A search of {tokens:,} tokens in {len(taken):,} messages: median {median:.1f} ms, p95 {slow:.1f} ms")
    print(f"The first, which builds the index: {first:.0f} ms")
    print(f"With {OTHERS:,} other conversations archived and indexed: {statistics.median(among) / median:.2f} times")
    return median


def conversation(reader: Reader, texts: list[str]) -> Branch:
    messages = [{"role": role, "content": text} for role, text in zip(cycle(["user", "assistant"]), texts)]
    body = Body(APIS["chat"], json.dumps({"model": "gpt-5.4", "messages": messages}).encode())
    return Branch(Scope("benchmark"), reader.read(body))


def query(rng: random.Random, text: str) -> str:
    words = text.split()
    start = rng.randrange(len(words))
    return " ".join(words[start : start + rng.randint(1, 6)])


def milliseconds(indexes: Indexes, branch: Branch, words: str) -> float:
    started = time.perf_counter()
    search(indexes, branch, View(), PAGE_TOKENS, words)
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    main()
