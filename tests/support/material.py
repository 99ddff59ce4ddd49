"""Filler for conversations. The same seed gives the same text, of roughly the tokens asked for."""

import random

from tierwise.simulator import Call

WORDS = (
    "account", "batch", "cursor", "driver", "engine", "filter", "gateway", "handler", "invoice", "journal", "kernel",
    "ledger", "margin", "number", "order", "packet", "queue", "record", "socket", "ticket", "update", "vector",
)  # fmt: skip


def prose(seed, tokens=50):
    rng = random.Random(f"prose {seed}")
    sentences = (f"The {' '.join(rng.choices(WORDS, k=4))} is in the {rng.choice(WORDS)}." for _ in range(tokens // 10))
    return " ".join([f"Note {seed}.", *sentences])


def source_file(seed, tokens=500):
    rng = random.Random(f"source {seed}")
    lines = ("    {}_{} = {}({}, {}.{})".format(*rng.choices(WORDS, k=6)) for _ in range(tokens // 11))
    return "\n".join([f"# start of file {seed}", *lines, f"# end of file {seed}"])


def tool(name, **arguments):
    return Call(name, arguments)
