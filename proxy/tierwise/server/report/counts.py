"""The metrics of a request's way. The engine counts its bill."""

from tierwise.common.metrics import Metrics
from tierwise.engine.turn import Turn
from tierwise.server.report.record import Record


def count(record: Record) -> None:
    metrics = record.metrics
    progress = record.progress
    if progress is None:
        return
    model = record.model_label
    if record.upstream_error:
        metrics.upstream_errors.labels(model, record.upstream_error).inc()
    for cause in progress.retried:
        metrics.retries.labels(model, cause).inc()
    if progress.request.purpose == "count":
        return

    metrics.requests.labels(model, progress.body.api.name, progress.action).inc()
    for step in record.fallbacks:
        metrics.fallbacks.labels(model, step).inc()
    if progress.decision and progress.decision.stopped:
        metrics.stopped.labels(model, progress.decision.stopped).inc()
    if progress.turn and progress.policy.mode == "on":
        _count_view(metrics, model, progress.turn)


def _count_view(metrics: Metrics, model: str, turn: Turn) -> None:
    decision = turn.decision
    if not decision.reply:
        for tier, tokens in decision.view.tokens_by_tier(turn.history).items():
            theirs = round(tokens * decision.state.token_ratio)
            metrics.tier_tokens.labels(model, tier).inc(max(0, theirs))
    if decision.reason:
        metrics.rewrites.labels(model, decision.reason).inc()
    if decision.was_reset:
        metrics.resets.labels(model, decision.reason).inc()
