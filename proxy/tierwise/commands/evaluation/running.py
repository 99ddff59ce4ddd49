"""Runs each case on an engine of its own, and judges it. Only the probes go to a model."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tierwise.commands.caller import CallError
from tierwise.commands.evaluation.app import App
from tierwise.commands.evaluation.cases import Case
from tierwise.commands.evaluation.endpoint import connected
from tierwise.commands.evaluation.reader import Reader
from tierwise.commands.offline import offline_engine
from tierwise.engine.engine import Engine
from tierwise.engine.progress import Reply
from tierwise.upstream import envelopes
from tierwise_core.apis import APIS

Verdict = Literal["pass", "FAIL", "inconclusive"]

# By whether the model was right directly, and whether it was right through the proxy.
_COMPARISONS: dict[tuple[bool, bool], tuple[Verdict, str]] = {
    (True, True): ("pass", "both right"),
    (False, True): ("pass", "right only through the proxy"),
    (True, False): ("FAIL", "right only directly"),
    (False, False): ("inconclusive", "both wrong"),
}


@dataclass(frozen=True)
class Setup:
    api: str
    model: str
    budget: int
    upstream: str | None = None  # without one, no model is asked
    key: str = field(default="", repr=False)


class Result(NamedTuple):
    case: Case
    verdict: Verdict
    finding: str
    received: int  # tokens of the probe's request, by the engine's count
    sent: int
    answers: tuple[str, str] | None = None  # direct, and proxied


def run(cases: Sequence[Case], setup: Setup) -> Iterator[Result]:
    """Yields each case's result as soon as it is known."""
    for case in cases:
        yield asyncio.run(_run(case, setup))


async def _run(case: Case, setup: Setup) -> Result:
    # Summaries are off, since loading must cost nothing, and a stand-in's would be no test of a model's.
    async with offline_engine(budget=setup.budget, summaries=False) as engine:
        if setup.upstream:
            return await _compare(case, setup, engine, setup.upstream)
        return await _look_for_evidence(case, setup, engine)


async def _look_for_evidence(case: Case, setup: Setup, engine: Engine) -> Result:
    api = APIS[setup.api]
    reader = Reader(case, envelopes.usual(api, setup.model).path)
    app = App(case, api, setup.model, engine, reader.post)
    await app.load()
    await app.ask_through_engine()
    verdict: Verdict = "pass" if reader.has_found_it else "FAIL"
    return _result(case, verdict, reader.finding, app.replies[0])


async def _compare(case: Case, setup: Setup, engine: Engine, upstream: str) -> Result:
    """Puts the probe to a model twice: with the whole history, and with what the engine sends."""
    api = APIS[setup.api]
    async with connected(envelopes.usual(api, setup.model), upstream, setup.key) as endpoint:
        app = App(case, api, setup.model, engine, endpoint.post)
        await app.load()
        way = "directly"
        try:
            direct = await app.ask_directly()
            way = "through the proxy"
            proxied = await app.ask_through_engine()
        except CallError as error:
            raise CallError(f"Asking {case.name!r} {way}: {error}") from None

    verdict, finding = _COMPARISONS[case.accepts(direct), case.accepts(proxied)]
    result = _result(case, verdict, finding, app.replies[0])
    return result._replace(answers=(direct, proxied))


def _result(case: Case, verdict: Verdict, finding: str, reply: Reply) -> Result:
    """Returns the verdict on a probe, unless its history was never shortened, which proves nothing."""
    action = reply.action
    decision = reply.decision
    if decision is None or action not in ("forwarded", "appended", "rewritten"):
        raise CallError(f"The proxy did not send the probe of {case.name!r} as planned: its action was {action!r}.")
    if action == "forwarded":
        verdict = "inconclusive"
        finding = "too short to be rewritten"
    return Result(case, verdict, finding, decision.tokens_received, decision.tokens_planned)
