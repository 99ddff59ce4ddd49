"""What we tell of a request: response headers, metrics and one line in the log."""

import logging
import time
from collections.abc import Sequence

from tierwise.archive.store import Figures
from tierwise.common.metrics import Metrics
from tierwise.engine.turn import Turn
from tierwise_core.common.profiles import Profile
from tierwise_core.common.usage import Usage, dollars
from tierwise_core.planner import accounting

log = logging.getLogger("tierwise")


class Report:
    def __init__(self, metrics: Metrics, model: str, api: str, arrived: float) -> None:
        self._metrics, self._api, self._arrived = metrics, api, arrived
        self._model = metrics.model(model)
        self._retries: list[str] = []
        self._left = self._answered = False
        self._outcome: list[str] = []

    def leaving(self) -> None:
        if not self._left:
            self._left = True
            self._metrics.overhead.labels(self._model).observe(time.perf_counter() - self._arrived)

    def first_byte(self) -> None:
        if not self._answered:
            self._answered = True
            self._metrics.first_byte.labels(self._model).observe(time.perf_counter() - self._arrived)

    def retried(self, cause: str) -> None:
        self._retries.append(cause)
        self._metrics.retries.labels(self._model, cause).inc()

    def upstream_error(self, status: int | str) -> None:
        self._outcome.append(f"upstream error {status}")
        self._metrics.upstream_errors.labels(self._model, status).inc()

    def note(self, text: str) -> None:
        self._outcome.append(text)

    def headers(self, turn: Turn | None, action: str) -> list[tuple[bytes, bytes]]:
        fields: dict[str, object] = {"action": action, "retry": ",".join(self._retries)}
        if turn:
            state = turn.plan.state
            received, planned = round(state.received * state.token_ratio), round(state.planned * state.token_ratio)
            fields["conversation"] = turn.entry and turn.entry.conversation
            fields |= {"tokens-received": received, "tokens-sent": planned, "reason": turn.plan.reason}
            if turn.mode != "on":
                fields |= {"tokens-sent": received, "tokens-planned": planned}
        return [(f"x-tierwise-{name}".encode(), str(value).encode()) for name, value in fields.items() if value]

    def usage(self, turn: Turn | None, profile: Profile, rounds: Sequence[Usage]) -> Figures | None:
        """Counts what the provider reported for a request and its hidden rounds."""
        if not rounds:
            return None
        metrics, model, first, direct = self._metrics, self._model, rounds[0], rounds[0]
        marking = turn and turn.plan.marking
        long_life = bool(marking and marking.long_life)
        if turn and turn.applies and marking:
            direct = accounting.direct_usage(turn.plan, first._replace(output=rounds[-1].output), marking.client_caches)
        sent, cached, written, output = (sum(usage[field] for usage in rounds) for field in range(4))
        cost = sum(dollars(profile, usage, long_life) for usage in rounds)
        figures = Figures(direct.prompt, sent, cached, written, output, cost, dollars(profile, direct, long_life))

        for kind in ("original", "sent", "cached", "written"):
            metrics.prompt_tokens.labels(model, kind).inc(getattr(figures, kind))
        metrics.output_tokens.labels(model).inc(output)
        metrics.dollars.labels(model, "actual").inc(cost)
        metrics.dollars.labels(model, "direct").inc(figures.direct_cost)
        self._outcome.append(f"{cached / max(1, sent):.0%} cached")
        if len(rounds) > 1:
            metrics.recall_dollars.labels(model).inc(cost - dollars(profile, first, long_life))
            self._outcome.append(f"{len(rounds) - 1} hidden round{'s' if len(rounds) > 2 else ''}")
        saved = figures.direct_cost - cost
        if turn and turn.mode != "on":
            planned = dollars(profile, accounting.planned_usage(turn.plan, first), long_life)
            metrics.dollars.labels(model, "planned").inc(planned)
            saved = cost - planned
        elif turn and first.reports_cache and accounting.missed_cache(turn.plan, first):
            metrics.cache_misses.labels(model, turn.plan.cold or "provider").inc()
        if profile.input_price:
            verb = "would save" if turn and turn.mode != "on" else "saved"
            self._outcome.append(f"${cost:.4f}, {verb} {'-' if saved < 0 else ''}${abs(saved):.4f}")
        return figures

    def close(self, turn: Turn | None, action: str) -> None:
        self._metrics.requests.labels(self._model, self._api, action).inc()
        words = [turn.entry.conversation if turn and turn.entry else "-", self._model, action]
        if turn:
            state, reason = turn.plan.state, turn.plan.reason
            words += [f"({reason})"] if reason else []
            words.append(
                f"{state.received * state.token_ratio:,.0f} -> {state.planned * state.token_ratio:,.0f} tokens"
            )
            if turn.mode == "on":
                for tier, tokens in () if turn.reply else state.view.tokens_by_tier(turn.history).items():
                    self._metrics.tier_tokens.labels(self._model, tier).inc(max(0, round(tokens * state.token_ratio)))
                if reason:
                    self._metrics.rewrites.labels(self._model, reason).inc()
                if turn.plan.was_reset:
                    self._metrics.resets.labels(self._model, reason).inc()
                    self._outcome.insert(0, "reset")
        log.info("%s", ", ".join([" ".join(words), *(f"retried ({cause})" for cause in self._retries), *self._outcome]))
