"""python -m benchmarks.sessions FILE...: what share of the whole bill of real sessions would each policy have cost?

It turns each file into a recording, and prints the report of `tierwise replay`. A file is one gzipped `Session`.
"""

import argparse
import gzip
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from tierwise.commands.replay import findings, simulation, tables
from tierwise.commands.replay.calibration import with_unlogged
from tierwise.commands.replay.page import page
from tierwise.commands.replay.traces import ApiName, Recording, Reported, Trace
from tierwise.server.embedded import OwnSettings
from tierwise_core.apis import APIS
from tierwise_core.common.exact_json import Json, dumps
from tierwise_core.common.usage import Usage


class Stretch(Struct):
    """The history between two of the client's own compactions."""

    items: list[Json]
    times: list[float]  # Unix seconds, for each item
    first: int  # items in its first request


class Totals(Struct):
    requests: int
    output: int  # tokens, as the provider reported them


class Session(Struct):
    name: str
    dialect: ApiName
    recorded_model: str
    histories: list[Stretch]
    prefix: int  # o200k tokens of system text and tools, which logs leave out
    tools: list[str]  # that were called
    ttl: str  # of Anthropic's cache, as the client mostly paid for it
    scale: float  # the provider's tokens for each of o200k's
    recorded: Totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--model", help="plan and price for this model, and not for each session's own")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--html", type=Path, help="also write a report with plots")
    arguments = parser.parse_args()

    options = simulation.Options(OwnSettings(), swept=(), model=arguments.model, uses_times=True)
    with ProcessPoolExecutor() as pool:
        replayed = list(pool.map(partial(replay, options=options), arguments.files))
    found = findings.findings(replayed, options, skipped=[])
    if arguments.html:
        arguments.html.write_text(page(found), "utf-8")
    if arguments.json:
        print(msgspec.json.encode(found.report).decode())
    else:
        tables.show(found.report)


def replay(path: Path, options: simulation.Options) -> simulation.Replayed:
    try:
        session = msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Session)
    except (OSError, EOFError, msgspec.DecodeError) as error:
        raise SystemExit(f"{path}: {error}") from None
    return simulation.replay(recording_of(session), options, path)


def recording_of(session: Session) -> Recording:
    traces = [trace_of(session, stretch) for stretch in session.histories]
    traces = with_output(traces, session.recorded)
    traces = [with_unlogged(trace, session.prefix) for trace in traces]
    return Recording(session.name, traces, scope=session.name, token_ratio=session.scale)


def trace_of(session: Session, stretch: Stretch) -> Trace:
    api = APIS[session.dialect]
    body = {"model": session.recorded_model, api.history_field: stretch.items}
    if session.dialect == "anthropic":
        marker = {"type": "ephemeral", "ttl": session.ttl}
        body["system"] = [{"type": "text", "text": ".", "cache_control": marker}]
        tool = {"input_schema": {"type": "object"}}
    else:
        tool = {"type": "function"}
    # These clients have tools even in a session that calls none.
    body["tools"] = [tool | {"name": name} for name in session.tools or ["shell"]]
    return Trace(session.name, api, body, stretch.times, inherited=stretch.first)


def with_output(traces: list[Trace], reported: Totals) -> list[Trace]:
    """Shares out the reported output, hidden reasoning included, among the answers by their length."""
    lengths = [answer_lengths(trace) for trace in traces]
    answers = sum(map(len, lengths))
    total_length = sum(sum(each.values()) for each in lengths)
    output = reported.output * min(1, answers / reported.requests)  # a file may lack some of the requests

    with_outputs = []
    for trace, own_lengths in zip(traces, lengths, strict=True):
        outputs = {end: round(output * length / total_length) for end, length in own_lengths.items()}
        with_outputs.append(replace(trace, reported={end: Reported(Usage(output=n)) for end, n in outputs.items()}))
    return with_outputs


def answer_lengths(trace: Trace) -> dict[int, int]:
    """Returns the bytes of each answer, by the number of entries in its request."""
    lengths = {}
    for end in trace.ends():
        lengths[end] = 0
        for entry in trace.entries[end:]:
            if trace.api.role([entry]) != "assistant":
                break
            lengths[end] += len(dumps(entry))
    return lengths


if __name__ == "__main__":
    main()
