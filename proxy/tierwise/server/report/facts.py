"""All that a JSON line or a span may say of a request.

Of what a client wrote, only the model's name and the label are here. Nothing comes from a message, a query or a key.
"""

import re
import time

from tierwise.engine.progress import Progress
from tierwise.server.report.record import Record
from tierwise_core.common.exact_json import printable
from tierwise_core.planner.accounting import Bill

Fact = str | int | float | bool | list[str]
Facts = dict[str, Fact]

_LONGEST_NAME = 200
_LONGEST_PATH = 1000
_NAME_IN_PATH = re.compile(r"[^/:]+")
_ROUTE_WORD = re.compile(
    r"v\d(alpha|beta|internal)?\d?|api|backend-api|codex|openai|anthropic|google|deployments|projects|locations"
    r"|publishers|models?|chat|completions|messages|count_tokens|responses|compact|input_tokens|input_items|cancel"
    r"|conversations|items|embeddings|files|content|uploads?|batches|results|audio|images|moderations|realtime|threads"
    r"|runs|interactions|cachedContents|(stream)?(generateContent|rawPredict)|countTokens|count-tokens|embedContent"
    r"|converse(-stream)?|invoke(-with-response-stream)?",
    re.IGNORECASE,
)


def route(path: str) -> str:
    """Keeps the words that providers have in their paths. Any other may be a user's name, an id or a key."""
    return _NAME_IN_PATH.sub(_word_or_star, path[:_LONGEST_PATH])


def _word_or_star(name: re.Match[str]) -> str:
    return name[0] if _ROUTE_WORD.fullmatch(name[0]) else "*"


def short_name(text: str) -> str:
    """Bounds a name that another party chose. A lone surrogate goes too, since no span with one can be exported."""
    return printable(text[:_LONGEST_NAME])


def facts(record: Record) -> Facts:
    """Returns how a request ended, what was done to it and what it cost. What doesn't apply is left out."""
    found: dict[str, Fact | None] = {
        "outcome": record.outcome,
        "error": record.cause,
        "upstream_error": record.upstream_error and str(record.upstream_error),
        "duration_ms": _milliseconds(time.perf_counter() - record.began),
        "overhead_ms": _milliseconds(record.overhead),
        "first_byte_ms": _milliseconds(record.first_byte),
    }
    progress = record.progress
    if progress:
        found |= _plan(progress)
        found["fallbacks"] = list(record.fallbacks) or None
        found["rounds"] = len(record.rounds)
    if record.bill:
        found |= _bill(record.bill)
    return {name: value for name, value in found.items() if value is not None}


def _plan(progress: Progress) -> dict[str, Fact | None]:
    proxied = progress.request.proxied
    assert proxied
    plan: dict[str, Fact | None] = {
        "api": progress.body.api.name,
        "model": short_name(proxied.model),
        "purpose": proxied.purpose,
        "stream": progress.body.streams,
        "conversation": progress.conversation,
        "label": progress.label,
        "action": progress.action,
        "unsaved": progress.unsaved,
        "retries": list(progress.retried) or None,
    }
    decision = progress.decision
    if decision:
        plan["reason"] = decision.reason
        plan["stopped"] = decision.stopped
        plan["tokens_received"] = decision.tokens_received
        plan["tokens_planned"] = decision.tokens_planned
    return plan


def _bill(bill: Bill) -> dict[str, Fact | None]:
    figures: dict[str, Fact | None] = {
        "payment": bill.payment,
        "tokens_original": bill.original,
        "tokens_sent": bill.sent,
        "tokens_cached": bill.cached,
        "tokens_written": bill.written,
        "tokens_output": bill.output,
    }
    if bill.signs:
        figures |= bill.signs._asdict()
    if bill.payment == "metered":
        figures["cost"] = round(bill.cost, 8)
        figures["direct_cost"] = round(bill.direct_cost, 8)
        figures["planned_cost"] = bill.planned_cost and round(bill.planned_cost, 8)
    return figures


def _milliseconds(seconds: float | None) -> float | None:
    return None if seconds is None else round(1000 * seconds, 1)
