"""Replays many sources, on all cores if there is enough to do."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed

from tierwise.commands.replay.simulation import Options, Replayed, replayed
from tierwise.commands.replay.sources import Source

_WORTH_A_POOL = 3_000_000  # bytes; a process takes a second to start
_MOST_WORKERS = 8  # each holds a vocabulary and a log


def replay_all(
    sources: Sequence[Source], options: Options, advance: Callable[[int], None]
) -> tuple[list[Replayed], list[str]]:
    """The conversations, and notes on what was skipped. `advance` is told the size of each source that is done."""
    results = {}
    for source, result in _as_done(sources, options):
        results[source] = result
        advance(source.size)
    in_order = [results[source] for source in sources]
    conversations = [each for result in in_order if not isinstance(result, str) for each in result]
    return conversations, [result for result in in_order if isinstance(result, str)]


def _as_done(sources: Sequence[Source], options: Options) -> Iterator[tuple[Source, list[Replayed] | str]]:
    workers = min(len(sources), os.cpu_count() or 1, _MOST_WORKERS)
    if workers < 2 or sum(source.size for source in sources) < _WORTH_A_POOL:
        yield from ((source, replayed(source, options)) for source in sources)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        largest_first = sorted(sources, key=lambda source: -source.size)
        started = {pool.submit(replayed, source, options): source for source in largest_first}
        yield from ((started[future], future.result()) for future in as_completed(started))
    finally:
        pool.shutdown(cancel_futures=True)
