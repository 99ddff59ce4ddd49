"""The Converse API, which only Bedrock serves."""

from typing import Self

from msgspec import Raw

from tierwise.upstream.envelopes.bedrock import Bedrock
from tierwise.upstream.envelopes.claude import InvokeModel
from tierwise.upstream.envelopes.envelope import quoted
from tierwise_core.apis import APIS
from tierwise_core.apis.api import Api
from tierwise_core.apis.body import Body
from tierwise_core.apis.replies import object_at
from tierwise_core.common.exact_json import BadJson, dumps, split


class Converse(Bedrock):
    dialect = APIS["converse"]
    whole_verb = "converse"
    stream_verb = "converse-stream"

    @classmethod
    def usual(cls, api: Api, model: str) -> Self | None:
        return cls.at(f"/model/{quoted(model)}/{cls.whole_verb}", "") if api is cls.dialect else None


class CountTokens(InvokeModel):
    """One route counts for both of Bedrock's APIs, and only its body shows for which."""

    @classmethod
    def at(cls, path: str, query: str) -> Self | None:
        found = super().at(path, query)
        return found if found and found.purpose == "count" else None

    def opened(self, raw: bytes) -> Body | None:
        try:
            counted = object_at(split(raw), "input").get("converse")
        except BadJson:
            counted = None
        if counted is None:
            return super().opened(raw)
        return Body(Converse.dialect, dumps(counted), model=self.model, streams=False)

    def sealed(self, body: bytes) -> bytes:
        if "anthropic_version" in split(body):
            return super().sealed(body)
        return dumps({"input": {"converse": Raw(body)}})
