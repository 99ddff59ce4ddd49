"""What the server tells of a request: response headers, metrics of its way, and one line in the log."""

import logging
import time

from tierwise.common import unsaved
from tierwise.common.metrics import Metrics
from tierwise.engine.messages import Progress
from tierwise.engine.turn import Turn
from tierwise_core.common.lessons import Remedy
from tierwise_core.planner.accounting import Bill

log = logging.getLogger("tierwise")

_STOPS = {
    "dearer": "it would cost more than a direct call",
    "shared_cache": "several keys share this conversation, so list them as one tenant",
}


class Report:
    def __init__(self, metrics: Metrics, progress: Progress, arrived: float) -> None:
        self._metrics = metrics
        self._progress = progress
        self._arrived = arrived
        self._model = metrics.model(progress.policy.profile.name)
        self._has_left = False
        self._has_answer = False
        self._is_accepted = True
        self._outcome: list[str] = []

    def leaving(self, progress: Progress) -> None:
        """Notes that a body is about to go to the provider, for the first time or again."""
        if not self._has_left:
            self._has_left = True
            self._metrics.overhead.labels(self._model).observe(time.perf_counter() - self._arrived)
        for cause in progress.retried[len(self._progress.retried) :]:
            self._metrics.retries.labels(self._model, cause).inc()
        self._progress = progress

    def first_byte(self) -> None:
        if not self._has_answer:
            self._has_answer = True
            self._metrics.first_byte.labels(self._model).observe(time.perf_counter() - self._arrived)

    def upstream_error(self, status: int | str) -> None:
        self._is_accepted = False
        self.note(f"upstream error {status}")
        self._metrics.upstream_errors.labels(self._model, status).inc()

    def note(self, text: str) -> None:
        self._outcome.append(text)

    def settled(self, bill: Bill | None) -> None:
        """Adds what the request cost to its line in the log."""
        if bill is None:
            return
        self.note(f"{bill.cached / max(1, bill.sent):.0%} cached")
        if bill.hidden_rounds:
            plural = "s" if bill.hidden_rounds > 1 else ""
            self.note(f"{bill.hidden_rounds} hidden round{plural}")
        if self._progress.policy.profile.input_price:
            self.note(f"${bill.cost:.4f}, {_saving(bill)}")

    def headers(self) -> list[tuple[bytes, bytes]]:
        progress = self._progress
        fields: dict[str, object] = {"action": progress.action, "retry": ",".join(progress.retried)}
        fields["fallback"] = ",".join(self._fallbacks)
        decision = progress.decision
        if decision:
            fields["conversation"] = progress.conversation
            fields["tokens-received"] = decision.tokens_received
            fields["tokens-sent"] = decision.tokens_planned
            fields["reason"] = decision.reason
            fields["stopped"] = decision.stopped
            if progress.policy.mode != "on":
                fields["tokens-sent"] = decision.tokens_received
                fields["tokens-planned"] = decision.tokens_planned
        headers = [(f"x-tierwise-{name}".encode(), str(value).encode()) for name, value in fields.items() if value]
        return headers + unsaved.headers(progress.unsaved)

    def close(self) -> None:
        progress = self._progress
        self._metrics.requests.labels(self._model, progress.body.api.name, progress.action).inc()
        words = [progress.conversation or "-", self._model, progress.action]
        decision = progress.decision
        if progress.unsaved:
            words.append(f"({progress.unsaved})")
        if decision and decision.reason:
            words.append(f"({decision.reason})")
        if decision and decision.stopped:
            words.append(f"(rewriting stopped: {_STOPS[decision.stopped]})")
            self._metrics.stopped.labels(self._model, decision.stopped).inc()
        if decision:
            words.append(f"{decision.tokens_received:,} -> {decision.tokens_planned:,} tokens")
        if progress.turn and progress.policy.mode == "on":
            self._count_view(progress.turn)
        retries = [f"retried ({cause})" for cause in progress.retried]
        for step in self._fallbacks:
            self._metrics.fallbacks.labels(self._model, step).inc()
            retries.append(f"fall-back ({step})")
        log.info("%s", ", ".join([" ".join(words), *retries, *self._outcome]))

    @property
    def _fallbacks(self) -> list[Remedy]:
        """A step that ended in an error has not worked, so it is not reported."""
        return self._progress.fallbacks if self._is_accepted else []

    def _count_view(self, turn: Turn) -> None:
        decision = turn.decision
        if not decision.reply:
            for tier, tokens in decision.view.tokens_by_tier(turn.history).items():
                theirs = round(tokens * decision.state.token_ratio)
                self._metrics.tier_tokens.labels(self._model, tier).inc(max(0, theirs))
        if decision.reason:
            self._metrics.rewrites.labels(self._model, decision.reason).inc()
        if decision.was_reset:
            self._metrics.resets.labels(self._model, decision.reason).inc()
            self._outcome.insert(0, "reset")


def _saving(bill: Bill) -> str:
    verb = "saved"
    saved = bill.direct_cost - bill.cost
    if bill.planned_cost is not None:
        verb = "would save"
        saved = bill.cost - bill.planned_cost
    sign = "-" if saved < 0 else ""
    return f"{verb} {sign}${abs(saved):.4f}"
