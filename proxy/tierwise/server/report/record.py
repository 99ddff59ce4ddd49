"""What became of one HTTP request. The server fills it in as it goes, and the rest of this folder only reads it."""

import time
from dataclasses import dataclass, field
from typing import Literal

from tierwise.common.errors import Rejected
from tierwise.common.metrics import Metrics
from tierwise.engine.progress import Progress
from tierwise.server.client import Client
from tierwise.upstream.http import UpstreamError
from tierwise_core.common.exact_json import Json
from tierwise_core.common.lessons import Remedy
from tierwise_core.planner.accounting import Bill

Outcome = Literal["answered", "refused", "upstream_error", "client_left", "failed"]


@dataclass
class Round:
    """One post to the provider. Its times are in nanoseconds since 1970."""

    began: int = field(default_factory=time.time_ns)
    ended: int | None = None
    status: int | None = None
    error: str | None = None  # a status, or a word for what went wrong
    reply: Json = field(default_factory=dict, repr=False)

    def end(self, reply: Json, error: int | str | None = None) -> None:
        if self.ended is None:
            self.ended = time.time_ns()
            self.reply = reply
            self.error = str(error) if error else None


@dataclass
class Record:
    client: Client
    metrics: Metrics  # its two latencies go there at once, since a stream may stay open for minutes
    began: float = field(default_factory=time.perf_counter)
    progress: Progress | None = None  # None if the request never reached the engine
    rounds: list[Round] = field(default_factory=list)
    bill: Bill | None = None
    overhead: float | None = None  # seconds from its arrival to its first leaving
    first_byte: float | None = None  # seconds from its arrival to the answer's first byte
    upstream_error: int | str | None = None  # a status, or "stream"
    error: Rejected | UpstreamError | None = None  # that we answered with ourselves
    fault: str | None = None  # the type of an exception that nothing caught
    client_left: bool = False

    def leaving(self, progress: Progress) -> None:
        """Notes that a body is about to go to the provider, for the first time or again."""
        if self.overhead is None:
            self.overhead = time.perf_counter() - self.client.arrived
            self.metrics.overhead.labels(self.model_label).observe(self.overhead)
        self.progress = progress
        self.rounds.append(Round())

    def answering(self) -> None:
        if self.first_byte is None:
            self.first_byte = time.perf_counter() - self.client.arrived
            self.metrics.first_byte.labels(self.model_label).observe(self.first_byte)

    @property
    def model_label(self) -> str:
        assert self.progress
        return self.metrics.model(self.progress.policy.profile.name)

    @property
    def outcome(self) -> Outcome:
        if self.fault:
            return "failed"
        if self.client_left:
            return "client_left"
        if self.upstream_error or isinstance(self.error, UpstreamError):
            return "upstream_error"
        if self.error or self.client.status == 426:
            return "refused"
        if (self.client.status or 0) >= 400:
            return "upstream_error"
        return "answered"

    @property
    def cause(self) -> str | None:
        """Why we refused the request or could not finish it, in words that quote nothing of it."""
        if isinstance(self.error, Rejected):
            return self.error.unquoted
        return str(self.error) if self.error else self.fault

    @property
    def fallbacks(self) -> list[Remedy]:
        """The fall-backs that worked. After an error of the upstream, none did."""
        if self.progress is None or self.upstream_error:
            return []
        return self.progress.fallbacks
