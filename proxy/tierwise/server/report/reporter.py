"""Opens a record for each request, and hands it on to the metrics, the log and the trace however the request ends."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tierwise.engine.parts import Parts
from tierwise.server.client import Client
from tierwise.server.report import counts, json_line, text_line, tracing
from tierwise.server.report.record import Record
from tierwise.server.report.served import Served

if TYPE_CHECKING:
    from tierwise.server.report.spans import Spans


class Reporter:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self.served = Served(began=parts.clock())
        self._spans: Spans | None = None

    def start_tracing(self) -> None:
        self._spans = tracing.spans_if_asked()
        if self._spans:
            self._parts.side_calls.observer = self._spans.side_call

    async def close(self) -> None:
        if self._spans:
            await self._spans.close()

    @contextlib.contextmanager
    def recording(self, client: Client) -> Iterator[Record]:
        record = Record(client, self._parts.metrics)
        span = self._spans.around(record) if self._spans else contextlib.nullcontext()
        with span as trace_id:
            try:
                yield record
            except BaseException as fault:
                record.fault = type(fault).__name__
                raise
            finally:
                self._tell(record, trace_id)

    def _tell(self, record: Record, trace_id: str | None) -> None:
        counts.count(record)
        if record.progress and record.progress.conversation:
            self.served.note(record.progress.conversation, self._parts.clock())
        if self._parts.settings.log_format == "json":
            json_line.write(record, trace_id)
        else:
            text_line.write(record)
