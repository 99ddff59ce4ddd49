"""Replays one conversation under every policy."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tierwise.commands.replay import policies
from tierwise.commands.replay.billing import Billing, Price, Sent, price_of
from tierwise.commands.replay.calibration import Unlogged, calibrate, with_unlogged
from tierwise.commands.replay.evidence import Lost
from tierwise.commands.replay.in_view import Lacking, Sight, Wanted
from tierwise.commands.replay.policies import UsualPolicy
from tierwise.commands.replay.requests import RecordedHistory, RecordedRequest
from tierwise.commands.replay.through_engine import ThroughEngine, through_engine
from tierwise.commands.replay.traces import Recording, Trace
from tierwise.common.catalog import Catalog, token_counter
from tierwise.settings import Settings
from tierwise_core.common.exact_json import printable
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

    key: bytes | str  # the same in every log that holds this request
    names: int  # that its answer used
    lines: int
    outcomes: dict[str | int, Outcome]  # by policy, and by swept budget
    needs: Counter[str]  # by kind
    unmet: dict[str | int, Counter[str]]  # by the same keys as `outcomes`
    reported: Price | None  # of the usage that the log reports


class Replayed(NamedTuple):
    """One conversation, with a row for each of its requests."""

    name: str
    path: str
    model: str
    profile: Profile
    has_times: bool
    rows: list[Row]
    client: str
    is_subscription: bool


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
        self._is_own_model = options.model in (None, first.body.get("model"))
        self._catalog = Catalog(self._settings.model_overrides)
        self._profile = self._catalog.profile(self._model)
        self._side_profile = self._catalog.profile(self._settings.side_model or self._model)
        best_known = max(recording.traces, key=lambda trace: len(trace.sizes))
        calibration = calibrate(self._read(best_known), recording.token_ratio)
        self._token_ratio = calibration.token_ratio
        # What a verbatim log lacks was added by the provider: it is billed, but no policy sees it.
        self._overhead = calibration.unlogged if recording.is_verbatim else 0

    async def run(self, path: Path) -> Replayed:
        rows = []
        async with contextlib.AsyncExitStack() as engines:
            self._add_usual_policies()
            await self._add_engines(engines)
            for request, wanted in self._requests():
                rows.append(await self._row(request, wanted))
        recording = self._recording
        return Replayed(
            name=recording.name,
            path=str(path),
            model=self._model,
            profile=self._profile,
            has_times=any(trace.has_times for trace in recording.traces),
            rows=rows,
            client=recording.client,
            is_subscription=recording.is_subscription,
        )

    def _add_usual_policies(self) -> None:
        limit = int(self._settings.budget / self._token_ratio)
        usual: dict[str, UsualPolicy] = {
            "direct": policies.direct,
            "window": policies.SlidingWindow(limit),
            "masking": policies.Masking(),
            "reset": policies.Reset(limit),
        }
        for name, policy in usual.items():
            billing = Billing(self._profile, self._token_ratio, self._overhead)
            self._policies[name] = _Usual(policy, billing)

    async def _add_engines(self, engines: contextlib.AsyncExitStack) -> None:
        settings = self._settings
        may_make_side_calls = settings.subscription_side_calls or not self._recording.is_subscription
        for budget in {settings.budget, *self._options.swept}:
            engine = through_engine(
                Billing(self._side_profile, self._token_ratio, self._overhead),
                self._reader,
                budget,
                models=settings.models,
                tools=settings.tools,
                summaries=settings.summaries and may_make_side_calls,
                side_model=settings.side_model,
            )
            self._policies[budget] = await engines.enter_async_context(engine)

    def _requests(self) -> Iterator[tuple[RecordedRequest, Wanted]]:
        """Yields each request once, though branches share their start, with what its agent needed."""
        tools = self._settings.tools
        vocabulary = tuple(ToolMeaning(name, tool.role, tool.argument) for name, tool in tools.items())
        seen = set()
        uses_times = self._options.uses_times
        follows_cache = uses_times and self._is_own_model
        unlogged = Unlogged(self._token_ratio)
        for trace in self._recording.traces:
            lacking = 0 if self._recording.is_verbatim else unlogged.of(trace, self._read)
            recorded = self._read(with_unlogged(trace, lacking))
            sight = Sight(recorded, vocabulary)
            for request in recorded.requests(uses_times, follows_cache, self._profile_of):
                if request.node not in seen:
                    seen.add(request.node)
                    yield request, sight.wanted_by(request)

    def _profile_of(self, model: str) -> Profile:
        """Prices each request for the model that answered it, unless that or the conversation's own has no price."""
        if self._options.model or not model or not self._profile.input_price:
            return self._profile
        profile = self._catalog.profile(printable(model))
        return profile if profile.input_price else self._profile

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
        key = request.reported.request_id or request.node
        return Row(key, len(used.names), len(used.lines), outcomes, needs, unmet, self._reported_price(request))

    def _reported_price(self, request: RecordedRequest) -> Price | None:
        """Prices the usage that a client logged."""
        usage = request.reported.usage
        if not (self._recording.client and self._is_own_model and usage.prompt):
            return None
        return price_of(usage, request.profile, is_long_lived=bool(usage.long_share))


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
