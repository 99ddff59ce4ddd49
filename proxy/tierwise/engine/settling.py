"""Closes a request's account: its figures go to the metrics, and its answer to the archive."""

import asyncio
from dataclasses import replace

from msgspec import structs

from tierwise.common.metrics import Metrics, Traffic
from tierwise.engine import hidden_rounds, response_ids
from tierwise.engine.chains import Chains
from tierwise.engine.failures import report_failure
from tierwise.engine.posts import course_of
from tierwise.engine.progress import Progress
from tierwise.engine.storing import Storing
from tierwise.engine.turn import Turn
from tierwise_core.agents.signs import Signs, signs_of
from tierwise_core.common.exact_json import Json
from tierwise_core.conversation.account import Account
from tierwise_core.planner import accounting
from tierwise_core.planner.accounting import Bill, Payment
from tierwise_core.planner.misses import Miss


async def settle(storing: Storing, chains: Chains, metrics: Metrics, progress: Progress, reply: Json) -> Bill | None:
    """Bills and archives a request. It runs before the client's last byte, so an answer implies its archiving."""
    turn = progress.turn
    bill = None
    if turn and progress.usages:
        bill, account = accounting.settled(turn.history, turn.decision, progress.policy, progress.usages)
        bill = bill._replace(signs=_signs(metrics, turn))
        if turn.entry and turn.entry.slid_over and not bill.miss:  # the planner takes it for a first request
            bill = bill._replace(miss=Miss("client_change", idle=0, lifetime=0, is_counted=False))
        turn = _with_account(turn, account)
    elif progress.usages:
        bill = accounting.plain_bill(progress.policy, progress.usages)
    if progress.wasted:
        bill = _with_waste(bill, accounting.plain_bill(progress.policy, progress.wasted))
    if bill:
        bill = bill._replace(payment=_payment(progress, bill))
        _count(metrics, progress, bill)

    if turn:
        answers = progress.body.api.answers(reply) if progress.request.purpose == "answer" else []
        hidden = hidden_rounds.attachment(turn, progress.hidden, answers)
        first = progress.usages[0] if progress.usages else None
        record = response_ids.record_of(progress, reply)
        course = course_of(progress.posts, bill)
        is_stored = await asyncio.shield(storing.finish(turn, answers, hidden, first, bill, record, course))
        if record:
            response_ids.remember(chains, progress, record, answers, is_stored)
    return bill


async def leave_unanswered(storing: Storing, progress: Progress) -> None:
    """Notes how a request has failed that has nothing to settle."""
    if progress.turn:
        await asyncio.shield(storing.leave_unanswered(progress.turn, course_of(progress.posts)))


def _signs(metrics: Metrics, turn: Turn) -> Signs | None:
    """Counts the signs of quality in the messages that no billed request has had before."""
    previous = turn.decision.previous
    known = min(previous.length, previous.account.answered)
    if turn.entry:
        known = max(known, turn.entry.slid_over)
    try:
        return signs_of(turn.history, known, turn.policy.features.vocabulary)
    except Exception as error:
        report_failure(metrics, "answer", error)
        return None


def _payment(progress: Progress, bill: Bill) -> Payment:
    proxied = progress.request.proxied
    if proxied and proxied.is_subscription:
        return "subscription"
    return "metered" if bill.cost or progress.policy.profile.input_price else "unpriced"


def _with_waste(bill: Bill | None, waste: Bill) -> Bill:
    """Adds what failed tries have cost. A direct call is taken to make only one try."""
    if bill is None:
        return waste._replace(hidden_rounds=0, hidden_cost=0.0, round_costs=(), retry_costs=waste.round_costs)
    bill = bill._replace(retry_costs=waste.round_costs)
    paid = ("sent", "cached", "written", "output", "cost")
    return bill._replace(**{name: getattr(bill, name) + getattr(waste, name) for name in paid})


def _with_account(turn: Turn, account: Account) -> Turn:
    if turn.entry is None:
        return turn
    state = structs.replace(turn.entry.state, account=account)
    return replace(turn, entry=replace(turn.entry, state=state))


def _count(metrics: Metrics, progress: Progress, bill: Bill) -> None:
    policy = progress.policy
    model = metrics.model(policy.profile.name)
    traffic = Traffic(policy.mode, policy.label, bill.payment == "subscription")
    whose = metrics.whose(model, traffic)
    for kind in ("original", "sent", "cached", "written"):
        metrics.prompt_tokens.labels(model, kind).inc(getattr(bill, kind))
        metrics.group_tokens.labels(*whose, bill.payment, kind).inc(getattr(bill, kind))
    metrics.output_tokens.labels(model).inc(bill.output)
    metrics.group_tokens.labels(*whose, bill.payment, "output").inc(bill.output)
    if bill.signs:
        for kind, count in {"requests": 1, **bill.signs._asdict()}.items():
            metrics.signs.labels(*whose, kind).inc(count)

    metrics.count_cost(model, traffic, "actual", bill.cost)
    metrics.count_cost(model, traffic, "direct", bill.direct_cost)
    if bill.hidden_rounds:
        metrics.recall_dollars.labels(model).inc(traffic.paid(bill.hidden_cost))
    if bill.planned_cost is not None:
        metrics.count_cost(model, traffic, "planned", bill.planned_cost)
    elif policy.only_plans:  # it had no plan, so it would have cost the same
        metrics.count_cost(model, traffic, "planned", bill.cost)
    if bill.miss and bill.miss.is_counted:
        metrics.cache_misses.labels(model, bill.miss.cause).inc()
