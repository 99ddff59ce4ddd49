"""Replays one source under every policy."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tierwise.commands.replay import policies, sources
from tierwise.commands.replay.billing import Billing, Price, Sent
from tierwise.commands.replay.calibration import calibrate, with_unlogged
from tierwise.commands.replay.evidence import Lost
from tierwise.commands.replay.policies import UsualPolicy
from tierwise.commands.replay.records import LogError, NoLog
from tierwise.commands.replay.requests import RecordedHistory, RecordedRequest
from tierwise.commands.replay.sight import Lacking, Sight, Wanted
from tierwise.commands.replay.through_engine import ThroughEngine, through_engine
from tierwise.commands.replay.traces import Recording, Trace
from tierwise.common.catalog import Catalog, token_counter
from tierwise.settings import Settings
from tierwise_core.apis.requests import BadRequest
from tierwise_core.common.exact_json import BadJson, printable
from tierwise_core.common.profiles import Profile
from tierwise_core.common.tool_roles import ToolMeaning
from tierwise_core.conversation.reader import Reader

POLICIES = ("direct", "window", "masking", "reset", "tierwise")
# Needs count once a history is this share of the budget, since short prompts would flatter every policy.
_NEEDS_COUNT_FROM = 1 / 4


class Options(NamedTuple):
    settings: Settings  # of which only the budget, the models, `tools`, `summaries` and `side_model` apply
    swept: tuple[int, ...]  # budgets to try Tierwise at
    model: str | None
    uses_times: bool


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
    whole_tokens: float  # `bill` with the answer
    recalls: int  # 1 if the answer used something that had left view
    recall_dollars: float
    recall_tokens: float


class Row(NamedTuple):
    """One request, under all policies."""

    node: bytes  # the same in every log that holds this request
    names: int  # that its answer used
    lines: int
    outcomes: dict[str | int, Outcome]  # by policy, and by swept budget
    needs: Counter[str]  # by kind
    unmet: dict[str | int, Counter[str]]  # by the same keys as `outcomes`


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
        return [replay(recording, options, source.path) for recording in recordings]
    except NoLog as error:
        if source.is_named:
            raise
        return f"Skipped {error}"
    except RecursionError:  # orjson reads a little deeper than Python can follow
        raise LogError(f"{source.path}: it is nested too deeply") from None
    except (BadRequest, BadJson) as error:
        raise LogError(f"{source.path}: it holds a request that no provider would take: {error}") from None


def replay(recording: Recording, options: Options, path: Path) -> Replayed:
    """Sends one conversation under every policy. `path` is where it was read."""
    return asyncio.run(_Replay(recording, options).run(path))


class _Usual:
    """One of the usual policies, with its account."""

    def __init__(self, policy: UsualPolicy, billing: Billing) -> None:
        self._policy = policy
        self._billing = billing

    async def send(self, request: RecordedRequest) -> Sent:
        prompt = self._policy(request)
        usage = self._billing.usage(request, prompt)
        return self._billing.charge(request, prompt, usage)


class _Replay:
    """Sends each request of one conversation under every policy."""

    def __init__(self, recording: Recording, options: Options) -> None:
        self._recording = recording
        self._options = options
        self._settings = options.settings
        self._reader = Reader(token_counter())
        self._policies: dict[str | int, _Usual | ThroughEngine] = {}

        first = recording.traces[0]
        self._model = printable(options.model or first.body.get("model") or "unknown")
        catalog = Catalog(self._settings.model_overrides)
        self._profile = catalog.profile(self._model)
        self._side_profile = catalog.profile(self._settings.side_model or self._model)
        calibration = calibrate(self._read(first))
        self._token_ratio = recording.token_ratio or calibration.token_ratio
        # What a verbatim log lacks was added by the provider: it is billed, but no policy sees it.
        self._overhead = calibration.unlogged if recording.is_verbatim else 0
        self._unlogged = calibration.unlogged - self._overhead

    async def run(self, path: Path) -> Replayed:
        rows = []
        async with contextlib.AsyncExitStack() as engines:
            self._add_usual_policies()
            await self._add_engines(engines)
            for request, wanted in self._requests():
                rows.append(await self._row(request, wanted))
        has_times = any(trace.has_times for trace in self._recording.traces)
        return Replayed(self._recording.name, str(path), self._model, self._profile, has_times, rows)

    def _add_usual_policies(self) -> None:
        limit = int(self._settings.budget / self._token_ratio)
        usual: dict[str, UsualPolicy] = {
            "direct": policies.direct,
            "window": policies.SlidingWindow(limit),
            "masking": policies.Masking(),
            "reset": policies.Reset(limit),
        }
        for name, policy in usual.items():
            billing = Billing(self._profile, self._profile, self._token_ratio, self._overhead)
            self._policies[name] = _Usual(policy, billing)

    async def _add_engines(self, engines: contextlib.AsyncExitStack) -> None:
        settings = self._settings
        for budget in {settings.budget, *self._options.swept}:
            engine = through_engine(
                Billing(self._profile, self._side_profile, self._token_ratio, self._overhead),
                self._reader,
                budget,
                models=settings.models,
                tools=settings.tools,
                summaries=settings.summaries,
                side_model=settings.side_model,
            )
            self._policies[budget] = await engines.enter_async_context(engine)

    def _requests(self) -> Iterator[tuple[RecordedRequest, Wanted]]:
        """Yields each request once, though branches share their start, with what its agent needed."""
        tools = self._settings.tools
        vocabulary = tuple(ToolMeaning(name, tool.role, tool.argument) for name, tool in tools.items())
        seen = set()
        for trace in self._recording.traces:
            recorded = self._read(with_unlogged(trace, self._unlogged))
            sight = Sight(recorded, vocabulary)
            for request in recorded.requests(self._options.uses_times):
                if request.node not in seen:
                    seen.add(request.node)
                    yield request, sight.wanted_by(request)

    def _read(self, trace: Trace) -> RecordedHistory:
        body = trace.body | {"model": self._model}
        return RecordedHistory(replace(trace, body=body), self._reader, self._profile, self._recording.scope)

    async def _row(self, request: RecordedRequest, wanted: Wanted) -> Row:
        outcomes = {}
        unmet = {}
        for name, policy in self._policies.items():
            sent = await policy.send(request)
            lacking = Lacking(Lost(), Counter())
            if name != "direct":
                lacking = wanted.lacking_in(sent.prompt.blocks)
            outcomes[name] = _outcome(sent, lacking)
            unmet[name] = lacking.needs

        budget = self._settings.budget
        outcomes["tierwise"] = outcomes[budget]
        unmet["tierwise"] = unmet[budget]
        needs = wanted.by_kind()
        if request.history.tokens() * self._token_ratio < _NEEDS_COUNT_FROM * budget:
            needs = Counter()
            unmet = dict.fromkeys(unmet, needs)
        used = wanted.used
        return Row(request.node, len(used.names), len(used.lines), outcomes, needs, unmet)


def _outcome(sent: Sent, lacking: Lacking) -> Outcome:
    recall = sent.recall if lacking.calls_for_recall else Price()
    return Outcome(
        tokens=sent.usage.prompt,
        cached=sent.usage.cached,
        bill=sent.bill,
        dollars=sent.dollars,
        side_calls=len(sent.prompt.side_calls),
        side_dollars=sent.side_dollars,
        lost_names=lacking.lost.names,
        lost_lines=lacking.lost.lines,
        whole_tokens=sent.whole_tokens,
        recalls=int(lacking.calls_for_recall),
        recall_dollars=recall.dollars,
        recall_tokens=recall.tokens,
    )
