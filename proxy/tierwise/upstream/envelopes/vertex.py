"""Google's Vertex AI, whose paths name a project, a location, a publisher and a model."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, Self
from urllib.parse import unquote

from tierwise.upstream import vendors
from tierwise.upstream.envelopes.envelope import SEGMENT, Envelope, OwnError, quoted
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Header
from tierwise_core.common.model_names import Tariff

# With an API key, a path may leave out the project and the location.
_ROUTE = re.compile(
    rf"(?P<prefix>.*?)(?:/(?P<version>v\d\w*))?(?P<place>/projects/{SEGMENT}/locations/{SEGMENT})?"
    rf"/publishers/(?P<publisher>[\w-]+)/models/(?P<model>{SEGMENT}):(?P<verb>\w+)"
)
_START = re.compile(r"(?:/v\d\w*)?/(?:projects/[^/]+/locations/(?P<location>[^/]+)|publishers)(?:/|$)|/v1beta1/")
_REGION = re.compile(r"[a-z]{2,20}-[a-z]{2,20}[0-9]{1,2}")
_WIDER_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class Route(NamedTuple):
    """The path of a publisher's model, in its parts, which are still percent-encoded."""

    prefix: str  # a gateway's
    version: str
    place: str
    publisher: str
    model: str
    verb: str

    @property
    def model_name(self) -> str:
        return unquote(self.model)

    @property
    def path(self) -> str:
        version = self.version and f"/{self.version}"
        return f"{self.prefix}{version}{self.place}/publishers/{self.publisher}/models/{self.model}:{self.verb}"


def route(path: str) -> Route | None:
    found = _ROUTE.fullmatch(path)
    return Route(**found.groupdict("")) if found else None


def is_on_vertex(path: str) -> bool:
    return _START.match(path) is not None


class Vertex(Envelope):
    """What the models of every publisher share."""

    def default_upstream(self, headers: Mapping[str, str]) -> str:
        """The location becomes part of a host's name, which gets the client's token. So it must look like one."""
        start = _START.match(self.path)
        if start is None:
            raise vendors.doubt("Vertex AI", "its path is a gateway's")
        location = start["location"] or "global"
        if location not in _WIDER_HOSTS and not _REGION.fullmatch(location):
            raise vendors.doubt("Vertex AI", "the location in its path doesn't look like one")
        host = _WIDER_HOSTS.get(location, f"{location}-aiplatform.googleapis.com")
        base = f"https://{host}/v1"
        vendors.check_key(base, headers)
        return base

    @property
    def own_path(self) -> str:
        asked = self.route
        return asked._replace(prefix="", version=asked.version or "v1", model=quoted(asked.model_name)).path

    @property
    def route(self) -> Route:
        found = route(self.path)
        assert found
        return found

    def key_header(self, key: str) -> Header:
        is_api_key = key.startswith(("AIza", "AQ."))
        return ("x-goog-api-key", key) if is_api_key else ("authorization", f"Bearer {key}")

    @property
    def tariff(self) -> Tariff:
        is_global = self.route.place.rpartition("/")[2] in ("", "global")
        return Tariff("vertex_ai/", "" if is_global else "regional")

    def error(self, status: int, message: str) -> OwnError:
        return OwnError(APIS["gemini"].error(status, message))

    def answering(self, model: str, verb: str) -> Self:
        """Returns the envelope in which a model answers to a verb, at the same place. No name keeps this one's."""
        path = self.route._replace(model=quoted(model) or self.route.model, verb=verb).path
        return replace(self, path=path, purpose="answer", model=model or self.model)
