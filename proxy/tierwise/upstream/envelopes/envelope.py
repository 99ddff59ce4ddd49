"""The interface that every host implements."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import quote

from tierwise.upstream.framings.framing import Framing
from tierwise.upstream.target import Answer
from tierwise_core.apis.api import Api, Header, Purpose
from tierwise_core.apis.body import Body
from tierwise_core.common.exact_json import Json, object_in
from tierwise_core.common.model_names import USUAL_TARIFF, Tariff

SEGMENT = r"(?!(?:\.|%2[eE])+[/:;])[^/]+"  # a pattern for a name in a path, which dots alone would lead out of


class OwnError(NamedTuple):
    """An error of our own, as a host would send it."""

    body: Json
    headers: tuple[tuple[bytes, bytes], ...] = ()


@dataclass(frozen=True)
class Envelope(ABC):
    """What a host puts around one request of an API: what its path says, and how its streams and errors look."""

    api: Api
    path: str  # as the client spelled it
    purpose: Purpose = "answer"
    model: str = ""  # if the path names it
    streams: bool | None = None  # if the path says so

    # Finding a request's envelope

    @classmethod
    @abstractmethod
    def at(cls, path: str, query: str) -> Self | None:
        """Returns the envelope of a POST, if the path is one of this host's that take a history."""

    @classmethod
    def near(cls, path: str, headers: Mapping[str, str]) -> Self | None:
        """Returns the envelope of a request that we only pass on, if it bears the signs of this host."""
        return None

    @classmethod
    def usual(cls, api: Api, model: str) -> Self | None:
        """Returns the envelope in which to call a model when no client has shown one, if this is the API's own."""
        return None

    # The request

    def opened(self, raw: bytes) -> Body | None:
        """Reads a body, or returns None for one that is not in our API and must pass as it is."""
        return Body(self.api, raw, model=self.model, streams=self.streams)

    def sealed(self, body: bytes) -> bytes:
        """Returns what to post for a body of the API."""
        return body

    @abstractmethod
    def default_upstream(self, headers: Mapping[str, str]) -> str:
        """Returns the base URL to use when the settings name none, and raises Rejected if there is doubt."""

    @property
    @abstractmethod
    def own_path(self) -> str:
        """The path as we would write it. It goes with a key that we hold, which must open nothing else."""

    def key_header(self, key: str) -> Header:
        return self.api.key_header(key)

    @property
    def tariff(self) -> Tariff:
        """The prices that hold, as far as the path shows."""
        return USUAL_TARIFF

    # The response

    def framing(self) -> Framing:
        """Returns the framing for a new stream."""
        return Framing()

    def framing_of(self, answer: Answer, streams: bool) -> Framing | None:
        """Returns the framing of an answer, or None for a whole one. `streams` says which the request asked for."""
        if answer.status != 200:
            return None
        if answer.is_stream:  # a gateway may send server-sent events where its host would not
            return Framing()
        framing = self.framing()
        is_whole = answer.is_json and framing.content_type != "application/json"
        return framing if streams and not is_whole else None

    def opened_reply(self, raw: bytes) -> Json:
        """Reads a whole response as one of the API's. It is empty if it is none."""
        return object_in(raw)

    def sealed_reply(self, reply: Json) -> Json:
        """Returns what the client is to get for a whole response of the API."""
        return reply

    def error(self, status: int, message: str) -> OwnError:
        return OwnError(self.api.error(status, message))

    # Side calls

    @abstractmethod
    def for_side_calls(self, model: str) -> Self:
        """Returns the envelope in which a model answers at the same place. With no name, it is the request's own."""

    def side_fields(self, body: Body) -> Json:
        """Returns the fields that a side call must have, as the client's request shows them."""
        return {}

    def side_request(self, request: Json) -> Json:
        """Returns a request of our own without what the path says."""
        return {name: value for name, value in request.items() if name != self.api.model_field}


def quoted(model: str) -> str:
    """Writes a model's name as one segment of a path."""
    return quote(model, safe=":@")
