"""Runs cases through the real proxy.

Turns are always loaded against the simulator, one request at a time, so that the history ages as a live one does and
loading costs nothing. For a real endpoint, a second proxy then takes over the archive and sends only the probes.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from tierwise.commands.caller import Caller, CallError, Conversation, Reply, calling
from tierwise.commands.evaluation.cases import Case
from tierwise.commands.evaluation.reader import Reader
from tierwise.common.catalog import Catalog
from tierwise.server.embedded import serving
from tierwise.simulator import Answer, Simulator
from tierwise_core.apis import APIS

Verdict = Literal["pass", "FAIL", "inconclusive"]
_MOST_TOOL_ROUNDS = 3
_NO_TOOLS_NOW = "This tool is unavailable now. Answer from the conversation so far."


@dataclass(frozen=True)
class Setup:
    api: str
    model: str
    budget: int
    upstream: str | None = None
    key: str = field(default="", repr=False)


class Result(NamedTuple):
    case: Case
    verdict: Verdict
    finding: str
    received: int  # tokens of the probe's request, by the proxy's count
    sent: int
    answers: tuple[str, str] | None = None  # direct, and proxied


def run(cases: Sequence[Case], setup: Setup) -> Iterator[Result]:
    with tempfile.TemporaryDirectory(prefix="tierwise-eval-") as data_dir:
        # A summary by the simulator would be no test of a model's.
        settings: dict[str, Any] = {"data_dir": data_dir, "budget": setup.budget, "summaries": False}
        loaded = []
        with Simulator() as provider, serving(provider.url, **settings) as origin, calling(origin) as proxy:
            for number, case in enumerate(cases):
                provider.improvise = lambda _: Answer("OK.")
                provider.requests.clear()
                loaded.append(_load(case, number, setup, proxy))
                if not setup.upstream:
                    provider.improvise = reader = Reader(case)
                    reply = proxy.ask(loaded[-1])
                    is_reachable = reader.finding in ("in view", "one recall away")
                    yield _result(case, "pass" if is_reachable else "FAIL", reader.finding, reply)
        if setup.upstream:
            with (
                serving(setup.upstream, **settings) as origin,
                calling(origin, setup.key) as proxy,
                calling(setup.upstream, setup.key) as direct,
            ):
                for case, conversation in zip(cases, loaded, strict=True):
                    yield _compare(case, conversation, direct, proxy)


def _load(case: Case, number: int, setup: Setup, proxy: Caller) -> Conversation:
    """Returns the conversation with the probe at its end, not yet sent."""
    profile = Catalog({}).profile(setup.model)
    conversation = Conversation(APIS[setup.api], setup.model, case.system, case.tools, profile)
    conversation.project = f"case-{number}"  # cases that start alike must not share views
    for turn in case.turn:
        conversation.say("user", turn.user)
        proxy.ask(conversation)
        if turn.tool and turn.result:
            conversation.report(conversation.call(turn.tool, dict(turn.arguments)), turn.result)
            proxy.ask(conversation)
        conversation.say("assistant", turn.assistant)
    conversation.say("user", case.probe)
    return conversation


def _compare(case: Case, conversation: Conversation, direct: Caller, proxy: Caller) -> Result:
    side = "directly"
    try:
        _, plain = _answer(direct, replace(conversation, project=None))
        side = "through the proxy"
        reply, proxied = _answer(proxy, conversation)
    except CallError as error:
        raise CallError(f"Asking {case.name!r} {side}: {error}") from None
    outcomes: dict[tuple[bool, bool], tuple[Verdict, str]] = {
        (True, True): ("pass", "both right"),
        (False, True): ("pass", "right only through the proxy"),
        (True, False): ("FAIL", "right only directly"),
        (False, False): ("inconclusive", "both wrong"),
    }
    result = _result(case, *outcomes[case.accepts(plain), case.accepts(proxied)], reply)
    return result._replace(answers=(plain, proxied))


def _answer(caller: Caller, loaded: Conversation) -> tuple[Reply, str]:
    """The first reply, and the last one's text. The app's tools give nothing again, since memory is under test."""
    conversation = replace(loaded, history=list(loaded.history))
    first = reply = caller.ask(conversation)
    for _ in range(_MOST_TOOL_ROUNDS):
        if not conversation.api.calls(reply.answer):
            break
        conversation.history += reply.answer
        conversation.report(reply.answer, _NO_TOOLS_NOW)
        reply = caller.ask(conversation)
    return first, re.sub(r"(?s)^\s*<think>.*?</think>", "", reply.text).strip()  # local models think in the open


def _result(case: Case, verdict: Verdict, finding: str, reply: Reply) -> Result:
    action = reply.headers.get("action")
    if action == "forwarded":
        verdict, finding = "inconclusive", "too short to be rewritten"
    elif action not in ("appended", "rewritten"):
        raise CallError(f"The proxy did not send the probe of {case.name!r} as planned: its action was {action!r}.")
    return Result(case, verdict, finding, int(reply.headers["tokens-received"]), int(reply.headers["tokens-sent"]))
