"""Replays many sources, on all cores if there is enough to do."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed

from tierwise.commands.replay.simulation import Options, Replayed, replayed
from tierwise.commands.replay.sources import Source

_WORTH_A_POOL = 3_000_000  # bytes; a process takes a second to start
_MOST_WORKERS = 8  # each holds a vocabulary and a log

_Done = tuple[Source, list[Replayed] | str]  # a source, with its conversations or why it was skipped


def replay_all(
    sources: Sequence[Source], options: Options, on_done: Callable[[int], None]
) -> tuple[list[Replayed], list[str]]:
    """Returns the conversations, and notes on what was skipped. `on_done` is told the size of each finished source."""
    results = {}
    for source, result in _as_done(sources, options):
        results[source] = result
        on_done(source.size)

    conversations = []
    skipped = []
    for source in sources:
        result = results[source]
        if isinstance(result, str):
            skipped.append(result)
        else:
            conversations += result
    return conversations, skipped


def _as_done(sources: Sequence[Source], options: Options) -> Iterator[_Done]:
    cores = os.cpu_count() or 1
    workers = min(len(sources), cores, _MOST_WORKERS)
    size = sum(source.size for source in sources)
    if workers > 1 and size >= _WORTH_A_POOL:
        yield from _in_processes(sources, options, workers)
        return
    for source in sources:
        yield source, replayed(source, options)


def _in_processes(sources: Sequence[Source], options: Options, workers: int) -> Iterator[_Done]:
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        started = {}
        # The largest go first, so that no process is left with a long one at the end.
        for source in sorted(sources, key=lambda source: -source.size):
            future = pool.submit(replayed, source, options)
            started[future] = source
        for future in as_completed(started):
            yield started[future], future.result()
    finally:
        pool.shutdown(cancel_futures=True)
