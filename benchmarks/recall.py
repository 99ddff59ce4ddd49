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

from tierwise.archive.databases.sqlite import Sqlite
from tierwise.archive.store import Branch, Store
from tierwise.commands.replay.traces import load
from tierwise.common.catalog import token_counter
from tierwise.common.scope import Scope
from tierwise.recall.index import Indexes
from tierwise.recall.search import search
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.conversation.history import History
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.state import State
from tierwise_core.conversation.view import View
from tierwise_core.recall.passages import searchable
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
    paths = parser.parse_args().traces

    reader = Reader(token_counter())
    total = 0
    wrong = []
    texts = []
    for path in paths:
        trace = load(path)
        history = reader.read(trace.request(trace.entries))
        total += len(history)
        wrong += [f"{trace.name}:{name}" for name in misread(history)]
        texts += searchable_texts(history)
    exact = total - len(wrong)
    print(f"{exact:,} of {total:,} messages in {len(paths)} traces read back exactly", *wrong[:20])

    median = time_searches(reader, texts)
    if wrong or median >= MOST_MILLISECONDS:
        raise SystemExit(1)


def misread(history: History) -> Iterator[str]:
    """Yields the ids of the messages that don't read back whole.

    They are judged by the trace's own JSON, and not by the parts that the proxy cuts it into.
    """
    for number, raw in enumerate(history.messages, 1):
        name = f"m{number}"
        text = read_all_pages(history, name)
        items = json.loads(b"[%b]" % bytes(raw))
        if not all(is_in(value, text) for value in contents(items)):
            yield name


def read_all_pages(history: History, name: str) -> str:
    text = ""
    page = read(history, PAGE_TOKENS, name).text
    while more := MORE.search(page):
        text += page[: more.start()]
        page = read(history, PAGE_TOKENS, name, offset=more[1]).text
    return text + page


def contents(value: object) -> Iterator[str | dict]:
    """Yields each text, thought, result and set of arguments in a message."""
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
    """Tells whether a value was read back. An object comes back as JSON, as does a block of an unknown type."""
    if isinstance(value, str) and (value in text or not value.strip()):
        return True
    as_json = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return as_json in text


def searchable_texts(history: History) -> list[str]:
    texts = (searchable(history, index) for index in range(len(history)))
    return [text for text in texts if text]


def time_searches(reader: Reader, texts: list[str]) -> float:
    """Times searches of a long conversation, alone and among many others. Returns the median in milliseconds."""
    rng = random.Random(0)
    taken, tokens = long_sample(reader, texts, rng)
    branch = conversation(reader, taken)
    worded = [text for text in taken if text.split()]
    queries = [query(rng, text) for text in rng.choices(worded, k=QUERIES)]

    alone = Indexes()
    crowded = Indexes()
    times_alone = []
    times_crowded = []
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Sqlite(Path(folder)))
        for number in range(OTHERS):
            others_texts = rng.choices(texts, k=OTHER_MESSAGES - 1)
            other = conversation(reader, [f"Task {number}", *others_texts])
            store.commit(other, None, State(length=len(other.history)), "forwarded", None)
            crowded.search(other, "")
        first = milliseconds(alone, branch, queries[0])
        crowded.search(branch, "")
        # They take turns, so that other load on the machine weighs on both alike.
        for words in queries:
            times_alone.append(milliseconds(alone, branch, words))
            times_crowded.append(milliseconds(crowded, branch, words))
        store.database.close()

    median = statistics.median(times_alone)
    p95 = statistics.quantiles(times_alone, n=20)[-1]
    slowdown = statistics.median(times_crowded) / median
    print(f"A search of {tokens:,} tokens in {len(taken):,} messages: median {median:.1f} ms, p95 {p95:.1f} ms")
    print(f"The first, which builds the index: {first:.0f} ms")
    print(f"With {OTHERS:,} other conversations archived and indexed: {slowdown:.2f} times")
    return median


def long_sample(reader: Reader, texts: list[str], rng: random.Random) -> tuple[list[str], int]:
    """Returns shuffled texts that come to about TOKENS, and their exact size."""
    shuffled = cycle(rng.sample(texts, len(texts)))
    taken = []
    tokens = 0
    while tokens < TOKENS:
        text = next(shuffled)
        taken.append(text)
        tokens += reader.count(text)
    return taken, tokens


def conversation(reader: Reader, texts: list[str]) -> Branch:
    roles = cycle(["user", "assistant"])
    messages = [{"role": next(roles), "content": text} for text in texts]
    raw = json.dumps({"model": "gpt-5.4", "messages": messages}).encode()
    history = reader.read(Body(APIS["chat"], raw))
    return Branch(Scope("benchmark"), history)


def query(rng: random.Random, text: str) -> str:
    """Returns a few words in a row from a text."""
    words = text.split()
    start = rng.randrange(len(words))
    end = start + rng.randint(1, 6)
    return " ".join(words[start:end])


def milliseconds(indexes: Indexes, branch: Branch, words: str) -> float:
    started = time.perf_counter()
    search(indexes, branch, View(), PAGE_TOKENS, words)
    return (time.perf_counter() - started) * 1000


if __name__ == "__main__":
    main()
