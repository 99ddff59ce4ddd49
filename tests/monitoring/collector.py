"""An OTLP collector on loopback, which keeps the spans that it is sent."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support import eventually


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans = []
        self.received = b""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def trace(self, trace_id):
        """Waits for a request's span, and returns it with its children in the order of their start."""

        def of_kind(kind):
            return [span for span in self.spans if span.trace_id == trace_id and span.kind == kind]

        [request] = eventually(lambda: of_kind(Span.SPAN_KIND_SERVER))
        return request, sorted(of_kind(Span.SPAN_KIND_CLIENT), key=lambda span: span.start)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        raw = self.rfile.read(int(self.headers["content-length"]))
        self.server.received += raw
        for source in ExportTraceServiceRequest.FromString(raw).resource_spans:
            service = _plain(source.resource.attributes)["service.name"]
            self.server.spans += [_span(span, service) for scope in source.scope_spans for span in scope.spans]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


def _span(span, service):
    return SimpleNamespace(
        service=service,
        name=span.name,
        kind=span.kind,
        id=span.span_id.hex(),
        parent=span.parent_span_id.hex(),
        trace_id=span.trace_id.hex(),
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        failed=span.status.code == Status.STATUS_CODE_ERROR,
        attributes=_plain(span.attributes),
    )


def _plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}
