"""One source, replayed under every policy."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tierwise.commands.replay import policies, sources
from tierwise.commands.replay.cache import Cache
from tierwise.commands.replay.evidence import Evidence, Used
from tierwise.commands.replay.planned import Planned
from tierwise.commands.replay.policies import Policy, Prompt
from tierwise.commands.replay.records import LogError, NoLog
from tierwise.commands.replay.requests import Request, Whole
from tierwise.commands.replay.traces import Recording
from tierwise.common.catalog import Catalog, token_counter
from tierwise.recall.index import Indexes
from tierwise_core.apis.requests import BadRequest
from tierwise_core.common.exact_json import BadJson, printable
from tierwise_core.common.profiles import Profile
from tierwise_core.common.usage import Usage, dollars
from tierwise_core.conversation.markers import marking
from tierwise_core.conversation.reader import Reader
from tierwise_core.conversation.view import View

POLICIES = ("direct", "window", "masking", "reset", "tierwise")
_USUAL_OUTPUT_PRICE = 5  # times the input price


class Options(NamedTuple):
    budget: int
    swept: tuple[int, ...]  # budgets to try Tierwise at
    model: str | None
    uses_times: bool
    summarises: bool
    side_model: str | None
    overrides: Mapping[str, Mapping[str, Any]]


class Outcome(NamedTuple):
    """Of one request under one policy."""

    tokens: int
    cached: int
    bill: float  # for the prompt and any side call, in input tokens at the full price
    dollars: float  # the answer and price cliffs included
    side_calls: int
    side_dollars: float
    lost_names: int
    lost_lines: int


class Row(NamedTuple):
    node: bytes  # the same in every log that holds this request
    names: int
    lines: int
    outcomes: dict[str | int, Outcome]  # by policy, and by swept budget


class Replayed(NamedTuple):
    name: str
    path: str
    model: str
    profile: Profile
    has_times: bool
    rows: list[Row]


def replayed(source: sources.Source, options: Options) -> list[Replayed] | str:
    """Its conversations, or why it was skipped."""
    try:
        recordings = [recording for recording in sources.read(source) if recording.traces]
        with contextlib.closing(Indexes()) as indexes:
            return [_Replay(recording, options, indexes).run(str(source.path)) for recording in recordings]
    except NoLog as error:
        if source.is_named:
            raise
        return f"Skipped {error}"
    except (BadRequest, BadJson) as error:
        raise LogError(f"{source.path}: it holds a request that no provider would take: {error}") from None


class _Replay:
    def __init__(self, recording: Recording, options: Options, indexes: Indexes) -> None:
        self._recording, self._options, self._reader = recording, options, Reader(token_counter())
        catalog, first = Catalog(options.overrides), recording.traces[0]
        self._model = printable(options.model or first.body.get("model") or "unknown")
        self._profile = profile = catalog.profile(self._model)
        self._side_profile = catalog.profile(options.side_model) if options.side_model else profile
        self._scale, self._unlogged = next(self._wholes()).calibration()

        def planned(budget: int) -> Planned:
            return Planned(profile, budget, self._scale, options.summarises, self._reader, indexes)

        limit = int(options.budget / self._scale)
        usual = policies.direct, policies.SlidingWindow(limit), policies.Masking(), policies.Reset(limit)
        self._policies: dict[str | int, Policy] = dict(zip(POLICIES, (*usual, planned(options.budget)), strict=True))
        self._policies |= {budget: planned(budget) for budget in options.swept if budget != options.budget}
        self._caches = {name: Cache(self._scale) for name in self._policies}

    def run(self, path: str) -> Replayed:
        rows: dict[bytes, Row] = {}
        for whole in self._wholes():
            evidence = Evidence(whole.system)
            for request in whole.requests(self._unlogged, self._options.uses_times):
                if request.node not in rows:  # branches share their start
                    rows[request.node] = self._row(request, evidence.used_after(request))
        has_times = any(any(trace.times or ()) for trace in self._recording.traces)
        return Replayed(self._recording.name, path, self._model, self._profile, has_times, list(rows.values()))

    def _wholes(self) -> Iterator[Whole]:
        for trace in self._recording.traces:
            yield Whole(trace, self._reader, self._model, self._profile, self._recording.scope)

    def _row(self, request: Request, used: Used) -> Row:
        client = marking(request.history, View(), self._profile)
        outcomes = {}
        for name, policy in self._policies.items():
            prompt = policy(request)
            marks = _marks(request, prompt) if client.field else None
            life = max(self._profile.cache_seconds, client.long_life)
            usage = self._caches[name].bill(prompt.blocks, marks, request.now, life)
            usage = usage._replace(output=round(request.output * self._scale))
            lost = (0, 0) if name == "direct" else used.missing_from(prompt.blocks)
            side_profile = self._profile if name == "reset" else self._side_profile
            outcomes[name] = self._outcome(usage, bool(client.long_life), prompt.side, side_profile, lost)
        outcomes[self._options.budget] = outcomes["tierwise"]
        return Row(request.node, len(used.names), len(used.lines), outcomes)

    def _outcome(
        self, usage: Usage, long_life: bool, side: Usage | None, side_profile: Profile, lost: tuple[int, int]
    ) -> Outcome:
        profile = self._profile
        bill, side_dollars = _prompt_bill(profile, usage, long_life), 0.0
        if side:
            side = Usage(round(side.prompt * self._scale), round(side.cached * self._scale), 0, side.output)
            side_dollars = dollars(side_profile, side)
            unpriced = _prompt_bill(profile, side, False) + _USUAL_OUTPUT_PRICE * side.output
            bill += side_dollars * 1e6 / profile.input_price if profile.input_price else unpriced
        total = dollars(profile, usage, long_life) + side_dollars
        return Outcome(usage.prompt, usage.cached, bill, total, int(side is not None), side_dollars, *lost)


def _marks(request: Request, prompt: Prompt) -> Sequence[int]:
    return [*([0] if request.history.preamble.markers else []), *prompt.marks, len(prompt.blocks) - 1]


def _prompt_bill(profile: Profile, usage: Usage, long_life: bool) -> float:
    write = profile.long_cache_write if long_life else profile.cache_write
    return usage.prompt + (profile.cache_read - 1) * usage.cached + (write - 1) * usage.written
