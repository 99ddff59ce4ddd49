"""What /metrics reports. Every label has a bounded set of values."""

import os
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from tierwise_core.common.policy import Mode
from tierwise_core.common.unsaved import Unsaved
from tierwise_core.planner.decision import Reason

MAX_MODELS = 50
MAX_LABELS = 20
_FAIL_OPEN_STAGES = ("read", "plan", "store", "answer", "tool")
_OVERHEAD_BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 5)
_FIRST_BYTE_BUCKETS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)


class Traffic(NamedTuple):
    """Whose a cost is."""

    group: Mode = "on"
    label: str | None = None
    is_subscription: bool = False

    def paid(self, cost: float) -> float:
        """Returns the dollars of a list price that are on someone's bill."""
        return 0.0 if self.is_subscription else cost


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        self._models: set[str] = set()
        self._labels: set[str] = set()

        # Requests and their cost
        self.requests = self._counter("requests", "Requests, by what was done to them", "model", "api", "action")
        self.prompt_tokens = self._counter(
            "prompt_tokens", "Prompt tokens: original, and sent, cached and written as reported", "model", "kind"
        )
        self.output_tokens = self._counter("output_tokens", "Output tokens, as reported", "model")
        self._dollars = self._counter(
            "cost_dollars", "What was spent (actual), and would be directly or outside shadow mode", "model", "kind"
        )

        self.unsaved = self._counter("unsaved", "Requests to a model that we could save nothing on", "reason")
        for reason in get_args(Unsaved):
            self.unsaved.labels(reason)

        # The same by group and label, which the released metrics can't take without breaking queries
        whose = ("model", "group", "label")
        self._group_dollars = self._counter("group_cost_dollars", "Dollars, by group and label", *whose, "kind")
        self._weight = self._counter("subscription_weight", "Tokens weighed by price, for ratios only", *whose, "kind")
        self.group_tokens = self._counter("group_tokens", "Tokens, by group and label", *whose, "payment", "kind")
        self.signs = self._counter("signs", "Requests that were read, and their signs of quality", *whose, "kind")

        # What a holdout has measured
        self.holdout_units = self._gauge("holdout_units", "Sessions or conversations on each side", "group")
        self.holdout_change = self._gauge("holdout_change", "Against the holdout; NaN if too few", "measure", "bound")

        # Rewrites, and trouble upstream
        self.tier_tokens = self._counter("tier_tokens", "History tokens sent, by fidelity tier", "model", "tier")
        self.rewrites = self._counter("rewrites", "Changes of a conversation's prefix", "model", "reason")
        self.stopped = self._counter("stopped", "Requests not rewritten, since we would lose on it", "model", "cause")
        self.cache_misses = self._counter("cache_misses", "Cache misses that we did not cause", "model", "cause")
        self.retries = self._counter("retries", "Requests sent again after a refusal", "model", "cause")
        self.fallbacks = self._counter("fallbacks", "Requests that needed a fall-back, new or known", "model", "step")
        self.upstream_errors = self._counter("upstream_errors", "Errors of the provider", "model", "status")

        # Our tools
        self.recalls = self._counter("recalls", "Calls to our tools", "model", "tool", "outcome")
        self.recall_tokens = self._counter("recall_tokens", "Tokens that our tools returned", "model", "tool")
        self.recall_dollars = self._counter("recall_cost_dollars", "What hidden rounds cost", "model")
        self.blocked_calls = self._counter("blocked_calls", "Calls that would have copied one of our marks", "model")

        # Our own requests, and what came of them
        self.side_calls = self._counter("side_calls", "Requests of our own", "model", "purpose", "outcome")
        self.side_tokens = self._counter("side_tokens", "Their prompt and output tokens", "model", "purpose")
        self.side_dollars = self._counter("side_cost_dollars", "What they cost", "model", "purpose")
        self.summaries = self._counter("summaries", "Summaries that a model was asked for", "outcome")
        self.resets = self._counter("resets", "Rewrites that kept only a summary", "model", "reason")
        self.memory_edits = self._counter("memory_edits", "Edits of memory that a model proposed", "by", "outcome")

        # The proxy's health
        self.fail_opens = self._counter("fail_open", "Failures of ours that a request went on without", "stage")
        for stage in _FAIL_OPEN_STAGES:
            self.fail_opens.labels(stage)  # a series that starts at zero shows its first rise

        self.expired = self._counter("expired", "Conversations erased for their age or the store's size", "cause")
        self.archive_bytes = self._gauge("archive_bytes", "The archive's size on disk")
        self.overhead = self._histogram("overhead", "From a request's arrival to its leaving", _OVERHEAD_BUCKETS)
        self.first_byte = self._histogram("first_byte", "From arrival to the answer's first byte", _FIRST_BYTE_BUCKETS)

    def model(self, name: str) -> str:
        """Returns a model's label. Clients choose model names, so only the first few get a label of their own."""
        if name in self._models:
            return name
        if len(self._models) >= MAX_MODELS:
            return "other"
        self._models.add(name)
        for reason in get_args(Reason):
            self.rewrites.labels(name, reason)
        return name

    def whose(self, model: str, traffic: Traffic) -> tuple[str, str, str]:
        """Returns the values of `model`, `group` and `label`. Clients choose labels too, so these are bounded alike."""
        label = traffic.label
        if not label:
            return model, traffic.group, "none"
        if len(self._labels) < MAX_LABELS:
            self._labels.add(label)
        return model, traffic.group, label if label in self._labels else "other"

    def count_cost(self, model: str, traffic: Traffic, kind: str, cost: float) -> None:
        """Counts a list price. For a subscription that is no money, and only gives its tokens their weight."""
        self._dollars.labels(model, kind).inc(traffic.paid(cost))
        by_group = self._weight if traffic.is_subscription else self._group_dollars
        by_group.labels(*self.whose(model, traffic), kind).inc(cost)

    def page(self) -> bytes:
        """Returns the text of /metrics, summed over all workers if there are several."""
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        merged = CollectorRegistry()
        MultiProcessCollector(merged)  # type: ignore[no-untyped-call]
        return generate_latest(merged)

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"tierwise_{name}", description, labels, registry=self._registry)

    def _gauge(self, name: str, description: str, *labels: str) -> Gauge:
        """Every worker sees the same archive, so the newest of their values counts, and not their sum."""
        return Gauge(f"tierwise_{name}", description, labels, registry=self._registry, multiprocess_mode="mostrecent")

    def _histogram(self, name: str, description: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(f"tierwise_{name}_seconds", description, ["model"], registry=self._registry, buckets=buckets)
