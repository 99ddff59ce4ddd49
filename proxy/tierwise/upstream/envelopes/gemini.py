"""Gemini's API at Google and on Vertex AI. The path names the model, and says whether to stream."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import parse_qs, unquote

from tierwise.upstream import vendors
from tierwise.upstream.envelopes import vertex
from tierwise.upstream.envelopes.envelope import SEGMENT, Envelope, quoted
from tierwise.upstream.envelopes.vertex import Vertex
from tierwise.upstream.envelopes.wrapping import OUTER, turned_in, turned_out
from tierwise.upstream.framings.framing import Framing
from tierwise.upstream.framings.json_array import JsonArray
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body, fields_of
from tierwise_core.apis.gemini.spelling import spellings
from tierwise_core.common.exact_json import Json, dumps, object_in
from tierwise_core.common.model_names import Tariff

GEMINI = APIS["gemini"]
_WHOLE = "generateContent"
_STREAM = "streamGenerateContent"
_COUNT = "countTokens"
VERB = rf"(?P<verb>{_WHOLE}|{_STREAM}|{_COUNT})"

_ROUTE = re.compile(
    rf"(?P<prefix>.*?)(?P<version>/v\d\w*)?/(?P<kind>models|tunedModels)/(?P<model>{SEGMENT})(?::|%3[Aa]){VERB}"
)
_VERSION = r"(?:/upload|/download)?/v1(?:alpha|beta)?/"
_AT_GOOGLE = re.compile(_VERSION)
_ONLY_AT_GOOGLE = re.compile(
    rf"{_VERSION}(?:cachedContents|tunedModels|fileSearchStores|interactions|models/[^/]+:\w*(?:Content|Contents)$)"
    r"|/v1(?:alpha|beta)/(?:models|files|batches)"
    r"|/(?:upload|download)/v1(?:alpha|beta)?/"  # the pieces of an upload need no key
)
_COUNTED = spellings("generateContentRequest")  # the only way to have tools and system text counted at Google


@dataclass(frozen=True)
class GeminiHost(Envelope):
    """What Gemini's hosts share."""

    is_sse: bool = False  # the query asks for server-sent events

    @classmethod
    def to(cls, path: str, query: str, model: str, verb: str) -> Self:
        is_sse = "sse" in parse_qs(query).get("alt", ())
        return cls(GEMINI, path, "count" if verb == _COUNT else "answer", model, verb == _STREAM, is_sse)

    @property
    def answering_verb(self) -> str:
        """Side calls have the client's query, which suits the client's verb."""
        return _STREAM if self.streams else _WHOLE

    def framing(self) -> Framing:
        return Framing() if self.is_sse else JsonArray()

    def opened_reply(self, raw: bytes) -> Json:
        """The error that comes in place of an array is in an array too."""
        return object_in(raw) or object_in(raw.strip().removeprefix(b"[").removesuffix(b"]"))


class GeminiAtGoogle(GeminiHost):
    @classmethod
    def at(cls, path: str, query: str) -> Self | None:
        found = _ROUTE.fullmatch(path)
        return cls.to(path, query, unquote(found["model"]), found["verb"]) if found else None

    @classmethod
    def near(cls, path: str, headers: Mapping[str, str]) -> Self | None:
        has_googles_key = "x-goog-api-key" in headers and _AT_GOOGLE.match(path)
        return cls(GEMINI, path) if has_googles_key or _ONLY_AT_GOOGLE.match(path) else None

    @classmethod
    def usual(cls, api: Api, model: str) -> Self | None:
        return cls.to(f"/v1beta/models/{quoted(model)}:{_WHOLE}", "", model, _WHOLE) if api is GEMINI else None

    def opened(self, raw: bytes) -> Body | None:
        outer = fields_of(raw) if self.purpose == "count" else {}
        for key in outer.keys() & _COUNTED:
            raw = dumps(turned_out(outer, key, fields_of(dumps(outer[key]))))
        return super().opened(raw)

    def sealed(self, body: bytes) -> bytes:
        fields = fields_of(body) if self.purpose == "count" else {}
        return dumps(turned_in(fields, _COUNTED[0])) if OUTER in fields else body

    def default_upstream(self, headers: Mapping[str, str]) -> str:
        found = _ROUTE.fullmatch(self.path)
        if found and found["prefix"]:
            raise vendors.doubt(GEMINI.vendor, "its path is a gateway's")
        vendors.check_key(GEMINI.vendor, headers)
        return GEMINI.vendor

    @property
    def own_path(self) -> str:
        route = self._route
        return f"{route['version'] or '/v1beta'}/{route['kind']}/{quoted(self.model)}:{route['verb']}"

    @property
    def tariff(self) -> Tariff:
        return Tariff("gemini/", "")

    def for_side_calls(self, model: str) -> Self:
        route = self._route
        kind = "models" if model else route["kind"]
        model = model or self.model
        path = f"{self.path[: route.start('kind')]}{kind}/{quoted(model)}:{self.answering_verb}"
        return replace(self, path=path, purpose="answer", model=model)

    @property
    def _route(self) -> re.Match[str]:
        found = _ROUTE.fullmatch(self.path)
        assert found
        return found


class GeminiOnVertex(GeminiHost, Vertex):
    @classmethod
    def at(cls, path: str, query: str) -> Self | None:
        route = vertex.route(path)
        if route is None or not re.fullmatch(VERB, route.verb):
            return None
        return cls.to(path, query, route.model_name, route.verb)

    def for_side_calls(self, model: str) -> Self:
        return self.answering(model, self.answering_verb)
