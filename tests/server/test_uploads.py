"""Every lawful way to send a body is read, and a body past the limit is refused before it is sent."""

import codecs
import contextlib
import gzip
import json
import zlib
from http.client import HTTPConnection

import pytest

from tests.support import TIMEOUT
from tierwise.server import embedded

BODY = json.dumps({"model": "gpt-5.4", "messages": [{"role": "user", "content": "Tide? " * 50}]}).encode()
JAVA = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}


@pytest.fixture
def connection(provider, tmp_path):
    """To the server as `tierwise serve` sets it up."""
    with (
        embedded.serving(provider.url, data_dir=tmp_path) as origin,
        contextlib.closing(HTTPConnection(origin.removeprefix("http://"), timeout=TIMEOUT)) as opened,
    ):
        yield opened


def answer(connection):
    response = connection.getresponse()
    return response.status, response.read()


def test_an_offer_of_http_2_is_declined_however_the_body_comes(connection, provider):
    for body in (BODY, iter([BODY[:9], BODY[9:]])):
        connection.request("POST", "/v1/chat/completions", body, JAVA)
        assert answer(connection)[0] == 200
    head = [f"{name}: {value}" for name, value in (JAVA | {"Content-Length": len(BODY), "Host": "here"}).items()]
    connection.sock.sendall("\r\n".join(["POST /v1/chat/completions HTTP/1.1", *head, "", ""]).encode() + BODY)
    assert connection.sock.recv(12) == b"HTTP/1.1 200"

    assert [sent.raw for sent in provider.side_calls] == [BODY] * 3
    assert not any(name in sent.headers for sent in provider.side_calls for name in ("upgrade", "http2-settings"))


def test_a_websocket_is_still_refused(connection):
    connection.request("GET", "/v1/responses", headers={"Connection": "Upgrade", "Upgrade": "websocket"})
    assert answer(connection)[0] == 426


def test_a_body_that_is_declared_too_large_is_refused_unread(connection):
    connection.request("POST", "/v1/messages", headers={"content-length": str(256 * 2**20 + 1)})
    status, body = answer(connection)

    assert (status, json.loads(body)["error"]["type"]) == (413, "request_too_large")
    assert b"256 MB" in body


@pytest.mark.parametrize(
    ("encoding", "raw"),
    [("gzip", gzip.compress(BODY[:30]) + gzip.compress(BODY[30:])), ("deflate", zlib.compress(BODY))],
    ids=["members", "deflate"],
)
def test_a_compressed_body_is_read_whole(agent, encoding, raw):
    assert agent.post(raw, headers={"content-encoding": encoding}).action == "forwarded"


def test_a_byte_order_mark_does_not_stop_a_rewrite(proxy):
    agent = proxy.agent()
    agent.work(25, headers={"x-tierwise-rewrite": "off"})
    agent.add_results("ok")
    assert agent.post(codecs.BOM_UTF8 + json.dumps(agent.body()).encode()).action == "rewritten"
