"""OpenTelemetry spans, as a collector on loopback receives them."""

import math
import secrets
import socket
import subprocess
import sys
import threading

import pytest
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from tests.monitoring.collector import Collector
from tests.recall.scenes import BUDGET, bury, go_on
from tests.support import CLIENT_HEADER, eventually, tool
from tierwise.simulator import Answer, HangUp, Raw

CALLER = "00f067aa0ba902b7"
CONVENTIONS = {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI_")}
SECRET = "5ecre7-0f-0urs"


@pytest.fixture
def collector(monkeypatch):
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        yield collector


def begin_trace(agent, flags="01"):
    trace_id = secrets.token_hex(16)
    agent.headers["traceparent"] = f"00-{trace_id}-{CALLER}-{flags}"
    return trace_id


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "operation", "vendor"),
    [
        ("chat", "chat", "openai"),
        ("responses", "chat", "openai"),
        ("anthropic", "chat", "anthropic"),
        ("gemini", "generate_content", "gcp.gemini"),
        ("converse", "chat", "aws.bedrock"),
    ],
)
def test_a_request_joins_its_callers_trace(collector, start_proxy, provider, api, operation, vendor, stream):
    agent = start_proxy(upstream=provider.url).agent(f"/user/{SECRET}", api=api, stream=stream, key=f"sk-{SECRET}")
    trace_id = begin_trace(agent)
    exchange = agent.say(f"My word is {SECRET}.", Answer(f"So it is {SECRET}."))

    request, [call] = collector.trace(trace_id)
    assert (request.service, request.parent, call.parent) == ("tierwise", CALLER, request.id)
    assert request.start <= call.start <= call.end <= request.end
    assert request.attributes["tierwise.action"] == exchange.action
    assert call.name == f"{operation} {agent.fields['model']}"
    assert call.attributes["gen_ai.provider.name"] == vendor
    assert call.attributes["gen_ai.conversation.id"] == exchange.conversation
    assert call.attributes["gen_ai.usage.input_tokens"] == exchange.sent.usage.prompt
    assert {name for name in call.attributes if name.startswith("gen_ai.")} <= CONVENTIONS
    assert exchange.sent.headers["traceparent"] == agent.headers["traceparent"]
    assert SECRET.encode() not in collector.received


def test_each_round_and_side_call_is_a_child(collector, start_proxy, provider):
    agent = bury(start_proxy(budget=BUDGET, summaries=False).agent())
    provider.improvise = lambda request: Answer("OK." if CLIENT_HEADER in request.headers else "At dawn (m3).")
    trace_id = begin_trace(agent)
    earlier = len(provider.requests)
    go_on(agent, Answer(calls=[tool("context_ask", question="When?")]), Answer("At dawn."))

    request, calls = collector.trace(trace_id)
    assert [call.attributes.get("tierwise.purpose") for call in calls] == [None, "ask", None]
    assert {call.parent for call in calls} == {request.id}
    first, second = provider.requests[earlier:]
    reported = [each.usage.prompt for each in (first, *provider.side_calls, second)]
    assert [call.attributes["gen_ai.usage.input_tokens"] for call in calls] == reported


def test_trouble_marks_the_span_that_had_it(collector, proxy, provider):
    def failures(trace_id):
        request, calls = collector.trace(trace_id)
        assert all(span.failed == ("error.type" in span.attributes) for span in (request, *calls))
        return [span.attributes.get("error.type") for span in (request, *calls)]

    agent = proxy.agent(stream=True)
    trace_id = begin_trace(agent)
    agent.say("Hello.", Raw(429, b'{"error": {"message": "%b"}}' % SECRET.encode()), status=429)
    assert failures(trace_id) == [None, "429"]

    trace_id = begin_trace(agent)
    agent.send(HangUp(), HangUp(), status=502)
    assert failures(trace_id) == ["502", "502"]

    trace_id = begin_trace(agent)
    earlier = len(provider.requests)
    with agent.waiting(Answer("Late.", delay=math.inf)):
        eventually(lambda: len(provider.requests) > earlier)
    assert failures(trace_id) == [None, "client_left"]
    assert SECRET.encode() not in collector.received


def test_the_callers_sampling_holds_and_a_bad_traceparent_starts_a_trace(collector, monkeypatch, start_proxy):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "gateway")
    proxy = start_proxy()
    agent = proxy.agent()
    begin_trace(agent, flags="00")
    agent.say("Unsampled.")
    agent.say("Sampled.", headers={"traceparent": "nonsense"})
    proxy.stop()
    call, request = collector.spans
    assert (request.service, request.parent, call.parent) == ("gateway", "", request.id)


def test_a_silent_collector_harms_no_request_and_no_shutdown(monkeypatch, start_proxy):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
        proxy = start_proxy()
        agent = proxy.agent()
        agent.work(1)
        export, _ = silent.accept()
        with export:
            agent.work(3)
            proxy.stop()
            assert any("shutdown" in thread.name for thread in threading.enumerate())  # the SDK is still waiting


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("OTEL_SDK_DISABLED", "true", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_TRACES_EXPORTER", "zipkin", "doesn't name otlp"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "http/protobuf"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "can't be used"),
    ],
)
def test_variables_that_turn_spans_off(collector, monkeypatch, start_proxy, caplog, name, value, said):
    monkeypatch.setenv(name, value)
    proxy = start_proxy()
    proxy.agent().say("Hello.")
    proxy.stop()
    assert collector.spans == []
    assert said in caplog.text
    assert bool(said) == ("No spans" in caplog.text)


def test_without_the_extra_the_log_says_what_to_install(collector, monkeypatch, start_proxy, caplog):
    monkeypatch.delitem(sys.modules, "tierwise.server.report.spans", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    start_proxy().agent().say("Hello.")
    assert "pip install 'tierwise[otel]'" in caplog.text


def test_nothing_is_loaded_that_was_not_asked_for(tmp_path):
    program = (
        "import sys; from tierwise.server.app import create_app; from tierwise.settings import Settings;"
        "create_app(Settings(data_dir='.', upstream='http://127.0.0.1:1'));"
        "print({'opentelemetry', 'numpy', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "set()\n"
