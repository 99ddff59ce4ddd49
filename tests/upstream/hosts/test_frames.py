"""Bedrock's binary streams stay readable, whatever happens in them."""

import json
import math
import struct
import zlib

import pytest

from tests.recall.scenes import SEARCH, bury
from tests.support.converse import frames
from tierwise.server import relay
from tierwise.simulator import Answer, Raw
from tierwise.simulator.envelopes.bedrock import EVENT_STREAM, frame
from tierwise.upstream.framings.aws_chunks import AwsChunks


@pytest.fixture
def agent(proxy):
    return proxy.agent(api="invoke", stream=True)


def stream_of(*parts):
    return Raw(200, b"".join(parts), {"content-type": EVENT_STREAM})


def asked(agent, *replies):
    """Sends the history, and returns the exchange without reading its answer."""
    if agent.open_calls:
        agent.add_results("ok")
    agent.history = agent.history or [{"role": "user", "content": "Hello."}]
    return agent.post(json.dumps(agent.body()).encode(), *replies)


def by_hand(headers, payload=b""):
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    start = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return start + struct.pack(">I", zlib.crc32(start))


def test_frames_come_out_as_they_went_in_however_the_bytes_are_cut(agent):
    every_type = b"\x01a\x00\x01b\x04\x00\x00\x00\x07\x01c\x06\x00\x02\xff\xfe\x01d\x09" + bytes(16)
    unknown = frame("news", {"text": "a\n\nb"}) + by_hand(every_type, b"\xff") + frame("chunk", {"bytes": "*"})
    given = unknown + asked(agent, Answer("Yes.", thinking="Hm.")).sent.response
    for size in (1, 7, len(given)):
        framing = AwsChunks()
        reader = framing.reader()
        events = [event for start in range(0, len(given), size) for event in reader.feed(given[start : start + size])]
        assert framing.framed(b"".join(event.raw for event in events) + reader.rest(), last=True) == given


@pytest.mark.parametrize(
    "last",
    [
        frame("throttlingException", {"message": "Slow down."}, "exception"),
        by_hand(b"\x0d:message-type\x07\x00\x05error\x0b:error-code\x07\x00\x08Internal"),
    ],
    ids=["exception", "error"],
)
def test_an_exception_reaches_the_client_as_it_came(proxy, agent, last):
    exchange = asked(agent, stream_of(last))
    assert (len(exchange.attempts), exchange.response.content) == (1, last)
    assert proxy.metric("tierwise_upstream_errors_total", status="stream") == 1


def test_an_overflow_inside_a_stream_is_mended(agent):
    agent.work(4)
    too_long = frame("validationException", {"message": "Input is too long for requested model."}, "exception")
    exchange = asked(agent, stream_of(too_long), Answer("It fits."))

    assert len(exchange.sent.raw) < len(exchange.raw)
    assert agent.wire.streamed(agent.wire.events(exchange.response.content))[0]["content"][0]["text"] == "It fits."


@pytest.mark.parametrize("damage", [lambda raw: raw[:-9], lambda raw: raw[:-9] + bytes(9), lambda raw: b"\xff" * 40])
def test_a_damaged_frame_becomes_an_exception(agent, damage):
    good = frame("chunk", {"bytes": "e30="})
    content = asked(agent, stream_of(good, damage(good))).response.content
    assert [name for name, _ in frames(content)] == ["chunk", "internalServerException"]


@pytest.mark.parametrize(
    ("trouble", "name", "words"),
    [
        (Raw(429, b'{"message": "Too many requests."}'), "throttlingException", "Too many requests."),
        (Answer("Cut.", cut_after=2), "internalServerException", "broke off"),
    ],
)
def test_trouble_in_a_hidden_round_ends_the_stream_with_an_exception(agent, trouble, name, words):
    content = asked(bury(agent), Answer(calls=[SEARCH]), trouble).response.content
    last, data = frames(content)[-1]
    assert last == name
    assert words in data["message"]


def test_silence_is_filled_with_pings(monkeypatch, provider, agent):
    monkeypatch.setattr(relay, "KEEP_ALIVE_SECONDS", 0.02)
    bury(agent).add_results("ok")
    response = agent.open(Answer(calls=[SEARCH]), Answer("Late.", delay=math.inf))
    content = b""
    for chunk in response.iter_bytes():
        content += chunk
        if {"type": "ping"} in agent.wire.events(content):
            provider.resume()

    assert agent.wire.streamed(agent.wire.events(content))[0]["content"] == [{"type": "text", "text": "Late."}]


def test_a_gateway_may_answer_with_server_sent_events(agent):
    events = b'event: message_stop\ndata: {"type": "message_stop"}\n\n'
    assert asked(agent, Raw(200, events, {"content-type": "text/event-stream"})).response.content == events
