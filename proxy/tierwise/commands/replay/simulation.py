"""Replays one source under every policy."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tierwise.commands.replay import policies, sources
from tierwise.commands.replay.billing import Billing
from tierwise.commands.replay.calibration import calibrate
from tierwise.commands.replay.evidence import Evidence, Lost, Used
from tierwise.commands.replay.planned import Planned
from tierwise.commands.replay.policies import UsualPolicy
from tierwise.commands.replay.records import LogError, NoLog
from tierwise.commands.replay.requests import RecordedHistory, RecordedRequest
from tierwise.commands.replay.traces import Recording
from tierwise.common.catalog import Catalog, token_counter
from tierwise.recall.index import Indexes
from tierwise_core.apis.requests import BadRequest
from tierwise_core.common.exact_json import BadJson, printable
from tierwise_core.common.profiles import Profile
from tierwise_core.conversation.reader import Reader

POLICIES = ("direct", "window", "masking", "reset", "tierwise")


class Options(NamedTuple):
    budget: int
    swept: tuple[int, ...]  # budgets to try Tierwise at
    model: str | None
    uses_times: bool
    summarises: bool
    side_model: str | None
    overrides: Mapping[str, Mapping[str, Any]]


class Outcome(NamedTuple):
    """What one request came to under one policy."""

    tokens: int
    cached: int
    bill: float  # for the prompt and any side call, in input tokens at the full price
    dollars: float  # the answer and price cliffs included
    side_calls: int
    side_dollars: float
    lost_names: int
    lost_lines: int


class Row(NamedTuple):
    """One request, under all policies."""

    node: bytes  # the same in every log that holds this request
    names: int  # that its answer used
    lines: int
    outcomes: dict[str | int, Outcome]  # by policy, and by swept budget


class Replayed(NamedTuple):
    """One conversation, with a row for each of its requests."""

    name: str
    path: str
    model: str
    profile: Profile
    has_times: bool
    rows: list[Row]


def replayed(source: sources.Source, options: Options) -> list[Replayed] | str:
    """Returns a source's conversations, or a note that says why it was skipped."""
    try:
        recordings = [recording for recording in sources.read(source) if recording.traces]
        with contextlib.closing(Indexes()) as indexes:
            return [_Replay(recording, options, indexes).run(str(source.path)) for recording in recordings]
    except NoLog as error:
        if source.is_named:
            raise
        return f"Skipped {error}"
    except RecursionError:  # orjson reads a little deeper than Python can follow
        raise LogError(f"{source.path}: it is nested too deeply") from None
    except (BadRequest, BadJson) as error:
        raise LogError(f"{source.path}: it holds a request that no provider would take: {error}") from None


class _Replay:
    def __init__(self, recording: Recording, options: Options, indexes: Indexes) -> None:
        self._recording = recording
        self._options = options
        self._reader = Reader(token_counter())
        catalog = Catalog(options.overrides)
        recorded_model = recording.traces[0].body.get("model")
        self._model = printable(options.model or recorded_model or "unknown")
        self._profile = profile = catalog.profile(self._model)
        side_profile = catalog.profile(options.side_model or self._model)
        token_ratio, self._unlogged = calibrate(next(self._histories()))

        def planned(budget: int) -> Planned:
            return Planned(profile, budget, token_ratio, options.summarises, self._reader, indexes)

        limit = int(options.budget / token_ratio)
        usual = policies.direct, policies.SlidingWindow(limit), policies.Masking(), policies.Reset(limit)
        self._policies: dict[str | int, UsualPolicy] = dict(
            zip(POLICIES, (*usual, planned(options.budget)), strict=True)
        )
        self._policies |= {budget: planned(budget) for budget in options.swept if budget != options.budget}
        self._billings = {name: Billing(profile, side_profile, token_ratio) for name in self._policies}
        self._billings["reset"] = Billing(profile, profile, token_ratio)

    def run(self, path: str) -> Replayed:
        rows: dict[bytes, Row] = {}
        for recorded in self._histories():
            evidence = Evidence(recorded.system)
            for request in recorded.requests(self._unlogged, self._options.uses_times):
                if request.node not in rows:  # branches share their start
                    rows[request.node] = self._row(request, evidence.used_after(request))
        has_times = any(any(trace.times or ()) for trace in self._recording.traces)
        return Replayed(self._recording.name, path, self._model, self._profile, has_times, list(rows.values()))

    def _histories(self) -> Iterator[RecordedHistory]:
        for trace in self._recording.traces:
            yield RecordedHistory(trace, self._reader, self._model, self._profile, self._recording.scope)

    def _row(self, request: RecordedRequest, used: Used) -> Row:
        outcomes = {}
        for name, policy in self._policies.items():
            prompt = policy(request)
            billing = self._billings[name]
            usage = billing.send(request, prompt)
            lost = Lost() if name == "direct" else used.missing_from(prompt.blocks)
            charge = billing.charge(request, usage)
            side_charges = [billing.charge_side_call(call) for call in prompt.side_calls]
            side_dollars = sum((side.dollars for side in side_charges), 0.0)
            outcomes[name] = Outcome(
                tokens=usage.prompt,
                cached=usage.cached,
                bill=charge.bill + sum(side.bill for side in side_charges),
                dollars=charge.dollars + side_dollars,
                side_calls=len(side_charges),
                side_dollars=side_dollars,
                lost_names=lost.names,
                lost_lines=lost.lines,
            )
        outcomes[self._options.budget] = outcomes["tierwise"]
        return Row(request.node, len(used.names), len(used.lines), outcomes)
