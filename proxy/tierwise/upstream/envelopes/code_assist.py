"""Code Assist, which serves Gemini to those who sign in to Gemini CLI. It wraps each request and each response."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Self

from tierwise.upstream import vendors
from tierwise.upstream.envelopes.gemini import GEMINI, VERB, GeminiHost
from tierwise.upstream.envelopes.wrapping import OUTER, turned_in, turned_out
from tierwise.upstream.framings.framing import Framing, Reader
from tierwise.upstream.target import Answer
from tierwise_core.apis.api import Header
from tierwise_core.apis.body import Body, fields_of
from tierwise_core.apis.replies import object_at
from tierwise_core.common import sse
from tierwise_core.common.exact_json import Json, dumps, loads, object_in
from tierwise_core.common.sse import Event, EventReader

_HOST = "https://cloudcode-pa.googleapis.com"
_START = "/v1internal"
_ROUTE = re.compile(rf"(?P<prefix>.*){_START}:{VERB}")
_REQUEST = "request"
_RESPONSE = "response"


class CodeAssist(GeminiHost):
    """The body names the model, so `model` is set only for a side call to another one."""

    @classmethod
    def at(cls, path: str, query: str) -> Self | None:
        """Gemini CLI streams only with server-sent events, so an array is merely passed on."""
        found = _ROUTE.fullmatch(path)
        envelope = cls.to(path, query, "", found["verb"]) if found else None
        return envelope if envelope and (envelope.is_sse or not envelope.streams) else None

    @classmethod
    def near(cls, path: str, headers: Mapping[str, str]) -> Self | None:
        return cls(GEMINI, path) if path.startswith((f"{_START}:", f"{_START}/")) else None

    def opened(self, raw: bytes) -> Body | None:
        outer = fields_of(raw)
        if _REQUEST not in outer:
            return None
        inner = fields_of(dumps(outer[_REQUEST]))
        model = loads(dumps(outer.get("model") or inner.get("model") or ""))
        turned = dumps(turned_out(outer, _REQUEST, inner))
        return Body(GEMINI, turned, model=str(model).removeprefix("models/"), streams=self.streams)

    def sealed(self, body: bytes) -> bytes:
        wrapped = turned_in(fields_of(body), _REQUEST)
        return dumps(wrapped | {"model": self.model} if self.model else wrapped)

    def default_upstream(self, headers: Mapping[str, str]) -> str:
        if not self.path.startswith(_START):
            raise vendors.doubt(_HOST, "its path is a gateway's")
        vendors.check_key(_HOST, headers)
        return _HOST

    @property
    def own_path(self) -> str:
        return f"{_START}:{self.path.rpartition(':')[2]}"

    def key_header(self, key: str) -> Header:
        return "authorization", f"Bearer {key}"

    def framing(self) -> Framing:
        return _WrappedEvents()

    def framing_of(self, answer: Answer, streams: bool) -> Framing | None:
        return super().framing_of(answer, streams) and self.framing()

    def opened_reply(self, raw: bytes) -> Json:
        return _unwrapped(super().opened_reply(raw))

    def sealed_reply(self, reply: Json) -> Json:
        return _wrapped(reply)

    def for_side_calls(self, model: str) -> Self:
        path = f"{self.path.rpartition(':')[0]}:{self.answering_verb}"
        return replace(self, path=path, purpose="answer", model=model)

    def side_fields(self, body: Body) -> Json:
        project = body.option(OUTER, "project")
        return {OUTER: {"model": body.model} | ({"project": project} if project else {})}


class _WrappedEvents(Framing):
    def reader(self) -> Reader:
        return _Unwrapping()

    def framed(self, events: bytes, last: bool) -> bytes:
        reader = EventReader()
        written = [_changed(event, _wrapped).raw for event in reader.feed(events)]
        return b"".join([*written, reader.rest()])


class _Unwrapping(EventReader):
    def feed(self, chunk: bytes) -> list[Event]:
        return [_changed(event, _unwrapped) for event in super().feed(chunk)]

    def rest(self) -> bytes:
        return _changed(Event(super().rest()), _unwrapped).raw


def _changed(event: Event, change: Callable[[Json], Json]) -> Event:
    data = object_in(event.data)
    return Event(sse.event(change(data), named=False)) if _is_answer(data) else event


def _unwrapped(reply: Json) -> Json:
    return turned_out(reply, _RESPONSE, object_at(reply, _RESPONSE)) if _is_answer(reply) else reply


def _wrapped(reply: Json) -> Json:
    return turned_in(reply, _RESPONSE) if _is_answer(reply) else reply


def _is_answer(reply: Json) -> bool:
    """Errors are not wrapped."""
    return bool(reply) and "error" not in reply
