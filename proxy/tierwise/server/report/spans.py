"""OpenTelemetry spans: one for each request, with a child for each round and each side call.

Only the children, which are the calls to a model, have `gen_ai.usage`, so that a backend's sum is what was paid for.
This module needs the extra [otel], and is imported only if spans are asked for.
"""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import Iterator

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, format_trace_id
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tierwise.engine.progress import Progress
from tierwise.jobs.side_calls import TracedCall
from tierwise.server.report import gen_ai
from tierwise.server.report.facts import Facts, facts, route
from tierwise.server.report.record import Record, Round

_LAST_EXPORT_SECONDS = 2


class Spans:
    def __init__(self) -> None:
        resource = Resource.create()
        if not _is_service_named():
            resource = resource.merge(Resource({"service.name": "tierwise"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("tierwise")

    @contextlib.contextmanager
    def around(self, record: Record) -> Iterator[str]:
        """Spans a request, and yields its trace's id. A job that the request starts inherits the span as its parent."""
        client = record.client
        path = route(client.path)
        with self._tracer.start_as_current_span(
            f"{client.method} {path}",
            context=TraceContextTextMapPropagator().extract(client.headers),
            kind=SpanKind.SERVER,
            attributes={"http.request.method": client.method, "http.route": path},
            record_exception=False,  # its text may quote a body
            set_status_on_exception=False,
        ) as span:
            try:
                yield format_trace_id(span.get_span_context().trace_id)
            finally:
                if span.is_recording():
                    self._describe(span, record)

    def side_call(self, call: TracedCall) -> None:
        model = call.model
        attributes = gen_ai.request(model.api, model.name, model.upstream) | gen_ai.response(model.api, call.reply)
        attributes["tierwise.purpose"] = call.purpose
        self._call(attributes, call.began, time.time_ns(), call.error)

    async def close(self) -> None:
        """Sends what is left. The SDK would wait half a minute for a collector that is away, and we don't."""
        last_export = threading.Thread(target=self._provider.shutdown, daemon=True)
        last_export.start()
        await asyncio.to_thread(last_export.join, _LAST_EXPORT_SECONDS)

    def _describe(self, span: Span, record: Record) -> None:
        status = record.client.status
        span.set_attributes({f"tierwise.{name}": value for name, value in facts(record).items()})
        if status:
            span.set_attribute("http.response.status_code", status)
        if record.fault or record.upstream_error == "stream" or (status or 0) >= 500:
            _mark_failed(span, str(record.fault or record.upstream_error or status))
        if record.progress:
            for each in record.rounds:
                self._round(record, record.progress, each)

    def _round(self, record: Record, progress: Progress, each: Round) -> None:
        api = progress.body.api
        proxied = progress.request.proxied
        assert proxied
        attributes = gen_ai.request(api, proxied.model, proxied.upstream, proxied.purpose)
        attributes |= gen_ai.response(api, each.reply)
        attributes["gen_ai.request.stream"] = progress.body.streams
        if progress.conversation:
            attributes["gen_ai.conversation.id"] = progress.conversation
        if each.status:
            attributes["http.response.status_code"] = each.status
        error = each.error if each.ended else record.outcome
        self._call(attributes, each.began, each.ended, error)

    def _call(self, attributes: Facts, began: int, ended: int | None, error: str | None) -> None:
        name = gen_ai.span_name(attributes)
        span = self._tracer.start_span(name, kind=SpanKind.CLIENT, attributes=attributes, start_time=began)
        if error:
            _mark_failed(span, error)
        span.end(ended)


def _is_service_named() -> bool:
    return bool(os.environ.get("OTEL_SERVICE_NAME")) or "service.name" in os.environ.get("OTEL_RESOURCE_ATTRIBUTES", "")


def _mark_failed(span: Span, error: str) -> None:
    span.set_attribute("error.type", error)
    span.set_status(StatusCode.ERROR)
