"""Claude on Vertex AI and on Bedrock."""

import base64
import json
import re
from collections.abc import Iterator
from urllib.parse import unquote

from tierwise.simulator.apis.anthropic import Anthropic
from tierwise.simulator.envelopes.base import Envelope
from tierwise.simulator.envelopes.bedrock import Bedrock, frame, name_and_data
from tierwise.simulator.prompt import Json

_VERTEX = re.compile(r"/projects/[^/]+/locations/[^/]+/publishers/anthropic/models/([^/]+):(raw|streamRaw)Predict$")
_BEDROCK = re.compile(r"/model/([^/]*(?:claude|profile)[^/]*)/(invoke|invoke-with-response-stream|count-tokens)$")
_CLAUDE = re.compile(r"claude-[a-z]+(-\d)+")
_BEHIND_AN_ARN = "claude-sonnet-4-6"


def on_vertex(path: str, query: str) -> Envelope | None:
    found = _VERTEX.search(path)
    if not found:
        return None
    return _OnVertex(Anthropic(), counts=found[1] == "count-tokens", model=unquote(found[1]))


def on_bedrock(path: str, query: str) -> Envelope | None:
    found = _BEDROCK.search(path)
    if not found:
        return None
    model, verb = found.groups()
    return _OnBedrock(Anthropic(), verb == "count-tokens", _plain_name(unquote(model)), verb.endswith("stream"))


class _OnVertex(Envelope):
    def opened(self, body: Json) -> Json:
        if self.counts:
            return body
        _check(body, forbidden=("model",))
        return body | {"model": _plain_name(self.model)}


class _OnBedrock(Bedrock):
    def opened(self, body: Json) -> Json:
        if self.counts:
            body = json.loads(base64.b64decode(body["input"]["invokeModel"]["body"]))
        _check(body, forbidden=("model", "stream"))
        return super().opened(body)

    def framed(self, events: Iterator[bytes]) -> Iterator[bytes]:
        """Bedrock sends no pings, and repeats the usage at the end in words of its own."""
        usage: Json = {}
        for event in events:
            name, data = name_and_data(event)
            usage |= data.get("message", data).get("usage", {})
            if name == "message_stop":
                data["amazon-bedrock-invocationMetrics"] = {
                    "inputTokenCount": usage["input_tokens"],
                    "outputTokenCount": usage["output_tokens"],
                    "cacheReadInputTokenCount": usage["cache_read_input_tokens"],
                    "cacheWriteInputTokenCount": usage["cache_creation_input_tokens"],
                }
            if name != "ping":
                yield frame("chunk", {"bytes": base64.b64encode(json.dumps(data).encode()).decode()})


def _check(body: Json, forbidden: tuple[str, ...]) -> None:
    if "anthropic_version" not in body:
        raise ValueError("anthropic_version: Field required")
    for name in forbidden:
        if name in body:
            raise ValueError(f"{name}: Extra inputs are not permitted")


def _plain_name(model: str) -> str:
    """Returns the name that a reply gives. An application profile's ARN doesn't show it."""
    found = _CLAUDE.search(model)
    return found[0] if found else _BEHIND_AN_ARN
