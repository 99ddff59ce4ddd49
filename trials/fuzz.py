"""Fuzzes the body splitter or the event-stream reader with atheris. Other arguments are libFuzzer's.

nice python -m trials.fuzz body -max_total_time=180
nice python -m trials.fuzz stream crash-0123abcd  # again, on an input that failed
"""

import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tierwise_core"]):
    from tests.faults.fuzzing import TARGETS, mutated
    from tests.support.wires import WIRES

APIS = list(WIRES)  # an input's first byte picks one


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Changes to single bytes seldom leave valid JSON, so most are to its values."""
    rng = random.Random(seed)
    if rng.random() < 0.3:
        return atheris.Mutate(data, max_size)
    return (data[:1] + mutated(data[1:], rng))[:max_size]


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(__doc__)
    (sample, check), options = TARGETS[sys.argv[1]], sys.argv[2:]

    def run(data: bytes) -> None:
        if data:
            check(APIS[data[0] % len(APIS)], data[1:])

    if all(option.startswith("-") for option in options):
        corpus = Path(tempfile.mkdtemp(prefix="tierwise-fuzz-"))
        for number, api in enumerate(APIS):
            (corpus / api).write_bytes(bytes([number]) + sample(api))
        options.append(str(corpus))
    atheris.Setup([sys.argv[0], "-max_len=16000", *options], run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
