"""A request's line in a log that people read. What was only passed through has none."""

import logging

from tierwise.engine.progress import Progress
from tierwise.server.report.record import Record
from tierwise_core.planner.accounting import Bill

log = logging.getLogger("tierwise")

_STOPS = {
    "dearer": "it would cost more than a direct call",
    "shared_cache": "several keys share this conversation, so list them as one tenant",
}


def write(record: Record) -> None:
    progress = record.progress
    if record.error and not record.upstream_error:
        log.warning("%d: %r", record.error.status, record.cause)
    if progress and progress.request.purpose != "count":
        log.info("%s", ", ".join([_plan(record.model_label, progress), *_events(record, progress)]))


def _plan(model: str, progress: Progress) -> str:
    words = [progress.conversation or "-", model, progress.action]
    decision = progress.decision
    if progress.unsaved:
        words.append(f"({progress.unsaved})")
    if decision and decision.reason:
        words.append(f"({decision.reason})")
    if decision and decision.stopped:
        words.append(f"(rewriting stopped: {_STOPS[decision.stopped]})")
    if decision:
        words.append(f"{decision.tokens_received:,} -> {decision.tokens_planned:,} tokens")
    return " ".join(words)


def _events(record: Record, progress: Progress) -> list[str]:
    events = [f"retried ({cause})" for cause in progress.retried]
    events += [f"fall-back ({step})" for step in record.fallbacks]
    if progress.decision and progress.decision.was_reset and progress.policy.mode == "on":
        events.append("reset")
    if record.upstream_error:
        events.append(f"upstream error {record.upstream_error}")
    if record.client_left:
        events.append("client left")
    if record.bill:
        events += _costs(record.bill)
    return events


def _costs(bill: Bill) -> list[str]:
    costs = [f"{bill.cached / max(1, bill.sent):.0%} cached"]
    if bill.hidden_rounds:
        plural = "s" if bill.hidden_rounds > 1 else ""
        costs.append(f"{bill.hidden_rounds} hidden round{plural}")
    if bill.payment == "metered":
        costs.append(f"${bill.cost:.4f}, {_saving(bill)}")
    elif bill.payment == "subscription" and bill.original:
        costs.append(f"{bill.sent / bill.original:.0%} of the prompt sent")
    return costs


def _saving(bill: Bill) -> str:
    verb = "saved"
    saved = bill.direct_cost - bill.cost
    if bill.planned_cost is not None:
        verb = "would save"
        saved = bill.cost - bill.planned_cost
    sign = "-" if saved < 0 else ""
    return f"{verb} {sign}${abs(saved):.4f}"
