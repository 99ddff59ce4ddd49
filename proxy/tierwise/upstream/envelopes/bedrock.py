"""Amazon Bedrock, whose paths name the model and say whether it streams."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self
from urllib.parse import unquote

from tierwise.common.errors import Rejected
from tierwise.upstream.envelopes.envelope import SEGMENT, Envelope, OwnError, quoted
from tierwise.upstream.framings.aws_events import AwsEvents
from tierwise.upstream.framings.framing import Framing
from tierwise.upstream.sigv4 import claims
from tierwise_core.apis.api import Api, Header, Purpose

# Some clients leave the slash in an ARN as it is.
_ROUTE = re.compile(rf"(?P<prefix>.*?)/model/(?P<model>(?:arn(?::|%3[aA])[^/]+/)?{SEGMENT})/(?P<verb>[a-z-]+)")
_OTHER_ROUTES = re.compile(
    r"/(model|guardrail|async-invoke|inference-profiles|foundation-models|prompt-routers|provisioned-model[\w-]*)(/|$)"
)
_ERROR_TYPES = {
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
    504: "ModelTimeoutException",
}
_NO_REGION = (
    "A request for Bedrock doesn't say which region it is for. Start Tierwise with"
    " --upstream https://bedrock-runtime.REGION.amazonaws.com, or give the model a route."
)


class Bedrock(Envelope):
    """What Bedrock's APIs share. Each names its own verbs, which end the path."""

    dialect: ClassVar[Api]
    whole_verb: ClassVar[str]
    stream_verb: ClassVar[str]
    count_verb: ClassVar[str | None] = None

    @classmethod
    def at(cls, path: str, query: str) -> Self | None:
        found = _ROUTE.fullmatch(path)
        if not found or found["verb"] not in (cls.whole_verb, cls.stream_verb, cls.count_verb):
            return None
        purpose: Purpose = "count" if found["verb"] == cls.count_verb else "answer"
        return cls(cls.dialect, path, purpose, unquote(found["model"]), found["verb"] == cls.stream_verb)

    @classmethod
    def near(cls, path: str, headers: Mapping[str, str]) -> Self | None:
        return cls(cls.dialect, path) if _OTHER_ROUTES.match(path) or claims.is_signed(headers) else None

    def default_upstream(self, headers: Mapping[str, str]) -> str:
        raise Rejected(400, _NO_REGION)

    @property
    def own_path(self) -> str:
        return f"/model/{quoted(self.model)}/{self._verb}"

    def key_header(self, key: str) -> Header:
        return "authorization", f"Bearer {key}"

    def framing(self) -> Framing:
        return AwsEvents()

    def error(self, status: int, message: str) -> OwnError:
        kind = _ERROR_TYPES.get(status, "ValidationException" if status < 500 else "InternalServerException")
        return OwnError({"message": message}, ((b"x-amzn-errortype", kind.encode()),))

    def for_side_calls(self, model: str) -> Self:
        """A side call streams if its client does, since the two ways need different permissions."""
        found = _ROUTE.fullmatch(self.path)
        assert found
        side = replace(self, purpose="answer", model=model or self.model)
        name = quoted(model) if model else found["model"]
        return replace(side, path=f"{found['prefix']}/model/{name}/{side._verb}")

    @property
    def _verb(self) -> str | None:
        if self.purpose == "count":
            return self.count_verb
        return self.stream_verb if self.streams else self.whole_verb
