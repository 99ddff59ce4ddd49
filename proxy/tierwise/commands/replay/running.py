"""Replays many sources, on all cores if there is enough to do. One that fails is skipped."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed

from tierwise.commands.replay.simulation import Options, Replayed, replay
from tierwise.commands.replay.skips import Reason, Skip, failure, skip_of
from tierwise.commands.replay.sources import Source, read

_WORTH_A_POOL = 3_000_000  # bytes; a process takes a second to start
_MOST_WORKERS = 8  # each holds a vocabulary and a log

Result = tuple[list[Replayed], list[Skip]]


def replay_all(sources: Sequence[Source], options: Options, on_done: Callable[[int], None]) -> Result:
    """Returns the conversations, and what was skipped. `on_done` is told the size of each finished source."""
    results = {}
    for source, result in _as_done(sources, options):
        results[source] = result
        on_done(source.size)

    conversations = []
    skips = []
    for source in sources:
        own_conversations, own_skips = results[source]
        conversations += own_conversations
        skips += own_skips
    return conversations, skips


def _replayed(source: Source, options: Options) -> Result:
    """Logs hold whatever their clients wrote, so any error is put down to the one that raised it."""
    try:
        recordings, skips = read(source)
    except Exception as error:
        return [], [failure(source.path, error)]
    conversations = []
    for recording in recordings:
        name = recording.name if source.conversation or len(recordings) > 1 else ""
        try:
            conversation = replay(recording, options, source.path)
        except Exception as error:
            skips.append(failure(source.path, error, name))
            continue
        if conversation.rows:
            conversations.append(conversation)
        else:
            skips.append(skip_of(source.path, Reason.NO_REQUEST, name))
    return conversations, skips


def _as_done(sources: Sequence[Source], options: Options) -> Iterator[tuple[Source, Result]]:
    cores = os.cpu_count() or 1
    workers = min(len(sources), cores, _MOST_WORKERS)
    size = sum(source.size for source in sources)
    if workers > 1 and size >= _WORTH_A_POOL:
        yield from _in_processes(sources, options, workers)
        return
    for source in sources:
        yield source, _replayed(source, options)


def _in_processes(sources: Sequence[Source], options: Options, workers: int) -> Iterator[tuple[Source, Result]]:
    """A process that dies, as for want of memory, ends its pool. Then those that were under way are tried alone."""
    # The largest go first, so that no process is left with a long one at the end.
    left = sorted(sources, key=lambda source: -source.size)
    while left:
        done = set()
        for source, result in _until_one_dies(left, options, workers):
            done.add(source)
            yield source, result
        left = [source for source in left if source not in done]
        for suspect in left[:workers]:
            died: Result = [], [skip_of(suspect.path, Reason.FAILED, "its process died, perhaps out of memory")]
            yield suspect, dict(_until_one_dies([suspect], options, 1)).get(suspect, died)
        left = left[workers:]


def _until_one_dies(sources: Sequence[Source], options: Options, workers: int) -> Iterator[tuple[Source, Result]]:
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        started = {pool.submit(_replayed, source, options): source for source in sources}
        for future in as_completed(started):
            yield started[future], future.result()
    except BrokenExecutor:
        return
    finally:
        pool.shutdown(cancel_futures=True)
