"""The hosts that take an API as its vendor does, with all that matters in the body."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Self
from urllib.parse import quote, unquote

from tierwise.common import chatgpt
from tierwise.common.errors import Rejected
from tierwise.common.identity import VERTEX_PREFIX
from tierwise.upstream import vendors
from tierwise.upstream.envelopes.envelope import Envelope
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api, Purpose
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import Json

_DEPLOYMENT = re.compile(r"(?<=/deployments/)[^/]+")  # how Azure names a model


def _routes() -> Iterator[tuple[re.Pattern[str], Api, Purpose]]:
    for api in APIS.values():
        purposes: dict[str, Purpose] = {"": "answer", **api.subroutes} if api.path else {}
        for subroute, purpose in purposes.items():
            path = re.escape(api.path + subroute)
            yield re.compile(f"{api.path_prefix}{path}/?"), api, purpose


_ROUTES = list(_routes())


class Plain(Envelope):
    @classmethod
    def at(cls, path: str, query: str) -> Self | None:
        for pattern, api, purpose in _ROUTES:
            if pattern.fullmatch(path):
                deployment = _DEPLOYMENT.search(path)
                return cls(api, path, purpose, unquote(deployment[0]) if deployment else "")
        return None

    @classmethod
    def near(cls, path: str, headers: Mapping[str, str]) -> Self | None:
        return next((cls(api, path) for api in APIS.values() if api.claims(path, headers)), None)

    @classmethod
    def usual(cls, api: Api, model: str) -> Self | None:
        return cls(api, f"/v1{api.path}") if api.path else None

    def opened(self, raw: bytes) -> Body:
        """A deployment's name is its owner's choice, so it says less than the body's `model`."""
        return Body(self.api, raw)

    def default_upstream(self, headers: Mapping[str, str]) -> str:
        if self.path == VERTEX_PREFIX:
            raise Rejected(400, "google-genai sent no path, since it knows no project. Set GOOGLE_CLOUD_PROJECT.")
        vendors.check_key(self.api.vendor, headers)
        vendors.check_manner(self.api.vendor, self.path, headers)
        if self._has_prefix:
            raise vendors.doubt(self.api.vendor, "its path is another vendor's")
        if self.api.vendor == APIS["responses"].vendor and chatgpt.is_signed_in(headers):
            return chatgpt.BACKEND
        return self.api.vendor

    @property
    def own_path(self) -> str:
        return f"/v1{self.api.path}{self._subroute}"

    def for_side_calls(self, model: str) -> Self:
        path = self.path.rpartition(self._subroute)[0] if self._subroute else self.path
        if model:
            path = _DEPLOYMENT.sub(quote(model, safe=""), path)
        return replace(self, path=path, purpose="answer")

    def side_fields(self, body: Body) -> Json:
        """Some backends take only streams, and the client's request shows what works."""
        return {"stream": True} | self.api.usage_option(None) if body.streams else {}

    def side_request(self, request: Json) -> Json:
        return request

    @property
    def _subroute(self) -> str:
        return next((each for each, purpose in self.api.subroutes.items() if purpose == self.purpose), "")

    @property
    def _has_prefix(self) -> bool:
        """Whether this is a model's route, with more than the version before it."""
        if self.at(self.path, "") is None:
            return False
        return self.path.removesuffix("/").removeprefix("/v1") != self.api.path + self._subroute
