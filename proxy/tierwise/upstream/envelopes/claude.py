"""The Messages API on Vertex AI and on Bedrock. Both take the model in the path, and the API's version in the body."""

import base64
from collections.abc import Mapping
from typing import Self

from tierwise.upstream.envelopes import vertex
from tierwise.upstream.envelopes.bedrock import Bedrock
from tierwise.upstream.envelopes.vertex import Vertex
from tierwise.upstream.framings.aws_chunks import AwsChunks
from tierwise.upstream.framings.framing import Framing
from tierwise_core.apis import APIS
from tierwise_core.apis.body import Body
from tierwise_core.apis.messages import BadRequest
from tierwise_core.apis.replies import object_at
from tierwise_core.common.exact_json import BadJson, Json, dumps, object_in

_MESSAGES = APIS["anthropic"]
_VERSION = "anthropic_version"
_SIDE_FIELDS = (_VERSION, "anthropic_beta", "user_profile_id")  # at the vendor these are headers, which side calls keep
_COUNTER = "count-tokens"  # stands in the place of a model, which the body then names


class ClaudeOnVertex(Vertex):
    @classmethod
    def at(cls, path: str, query: str) -> Self | None:
        route = vertex.route(path)
        if not route or route.publisher != "anthropic" or route.verb not in ("rawPredict", "streamRawPredict"):
            return None
        if route.model == _COUNTER:
            return cls(_MESSAGES, path, "count")
        return cls(_MESSAGES, path, model=route.model_name)  # it is the body that asks for a stream

    @classmethod
    def near(cls, path: str, headers: Mapping[str, str]) -> Self | None:
        return cls(_MESSAGES, path) if vertex.is_on_vertex(path) else None

    def for_side_calls(self, model: str) -> Self:
        return self.answering(model, self.route.verb)

    def side_fields(self, body: Body) -> Json:
        return _fields_of(body, *_SIDE_FIELDS, "stream")


class InvokeModel(Bedrock):
    """The models of every vendor are called on these routes, each with a body of its own kind."""

    dialect = _MESSAGES
    whole_verb = "invoke"
    stream_verb = "invoke-with-response-stream"
    count_verb = "count-tokens"

    def opened(self, raw: bytes) -> Body | None:
        """Reads a body only if it is Claude's, which an ARN needn't show. Bedrock refuses a faulty one."""
        try:
            body = super().opened(_counted(raw) if self.purpose == "count" else raw)
        except (BadJson, BadRequest):
            return None
        return body if body and _VERSION in body.fields else None

    def sealed(self, body: bytes) -> bytes:
        if self.purpose != "count":
            return body
        return dumps({"input": {"invokeModel": {"body": base64.b64encode(body).decode()}}})

    def framing(self) -> Framing:
        return AwsChunks()

    def side_fields(self, body: Body) -> Json:
        return _fields_of(body, *_SIDE_FIELDS)


def _fields_of(body: Body, *names: str) -> Json:
    return {name: body.value(name) for name in names if name in body.fields}


def _counted(raw: bytes) -> bytes:
    """Returns the body whose tokens a request asks for, or nothing if it is not one for InvokeModel."""
    wrapper = object_at(object_at(object_in(raw), "input"), "invokeModel")
    try:
        return base64.b64decode(wrapper.get("body", ""), validate=True)
    except (TypeError, ValueError):
        return b""
