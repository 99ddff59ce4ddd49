"""Gemini at Google, on Vertex AI, and behind Code Assist, which serves those who sign in to Gemini CLI."""

import json
import re
from collections.abc import Iterator
from typing import ClassVar
from urllib.parse import parse_qs, unquote

from tierwise.simulator.apis.base import Turn
from tierwise.simulator.apis.gemini import Gemini, camel
from tierwise.simulator.envelopes.base import Envelope
from tierwise.simulator.prompt import Json
from tierwise.simulator.script import Raw

_VERB = r":(?P<verb>generateContent|streamGenerateContent|countTokens)$"
_OF_A_MODEL = re.compile(rf"/models/(?P<model>[^/]+){_VERB}")
_CODE_ASSIST = re.compile(rf"/v1internal{_VERB}")


def at_google(path: str, query: str) -> Envelope | None:
    found = _OF_A_MODEL.search(path)
    if not found:
        return None
    streams = found["verb"].startswith("stream")
    kind = _InAnArray if streams and parse_qs(query).get("alt") != ["sse"] else _AtGoogle
    return kind(Gemini(), found["verb"] == "countTokens", unquote(found["model"]), streams)


def behind_code_assist(path: str, query: str) -> Envelope | None:
    found = _CODE_ASSIST.search(path)
    if not found:
        return None
    return _BehindCodeAssist(_Wrapped(), found["verb"] == "countTokens", streams=found["verb"].startswith("stream"))


class _AtGoogle(Envelope):
    def opened(self, body: Json) -> Json:
        if self.counts:
            body = camel(body).get("generateContentRequest", body)
        if "stream" in body:
            raise ValueError('Unknown name "stream": Cannot find field.')
        return body | {"model": self.model, "stream": self.streams}

    def count(self, tokens: int) -> Json:
        return {"totalTokens": tokens}


class _InAnArray(_AtGoogle):
    """Without `alt=sse`, a stream is one array, and so is the error that comes in its place."""

    stream_type: ClassVar[str] = "application/json"

    def refusal(self, status: int, error: Json) -> Raw:
        return Raw(status, json.dumps([error], indent=2).encode())

    def framed(self, events: Iterator[bytes]) -> Iterator[bytes]:
        for number, event in enumerate(events):
            chunk = json.loads(event.removeprefix(b"data:"))
            yield (b"\n,\r\n" if number else b"[") + json.dumps(chunk, indent=2).encode()
        yield b"\n]"


class _BehindCodeAssist(_AtGoogle):
    def opened(self, body: Json) -> Json:
        request = {name: value for name, value in body["request"].items() if name != "session_id"}
        model = request["model"].removeprefix("models/") if self.counts else body["model"]
        return request | {"model": model, "stream": self.streams}


class _Wrapped(Gemini):
    def whole(self, turn: Turn) -> Json:
        return _wrapped(super().whole(turn), turn)

    def chunks(self, turn: Turn) -> Iterator[Json]:
        return (_wrapped(chunk, turn) for chunk in super().chunks(turn))


def _wrapped(response: Json, turn: Turn) -> Json:
    return {"response": response, "traceId": f"trace-{turn.number}"}
