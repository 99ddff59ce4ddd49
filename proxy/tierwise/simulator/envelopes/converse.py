"""Converse on Bedrock."""

import re
from urllib.parse import unquote

from tierwise.simulator.apis.converse import Converse
from tierwise.simulator.envelopes.base import Envelope
from tierwise.simulator.envelopes.bedrock import Bedrock
from tierwise.simulator.prompt import Json

_PATH = re.compile(r"/model/([^/]+)/(converse|converse-stream|count-tokens)$")
_COUNTED = re.compile(rb'\s*\{\s*"input"\s*:\s*\{\s*"converse"')


def on_bedrock(path: str, query: str) -> Envelope | None:
    found = _PATH.search(path)
    if not found or found[2] == "count-tokens":
        return None
    return _OnBedrock(Converse(), model=unquote(found[1]), streams=found[2].endswith("stream"))


def counting(path: str, raw: bytes) -> Envelope | None:
    """InvokeModel counts on the same route, so the body decides."""
    found = _PATH.search(path)
    if not found or found[2] != "count-tokens" or not _COUNTED.match(raw):
        return None
    return _OnBedrock(Converse(), counts=True, model=unquote(found[1]))


class _OnBedrock(Bedrock):
    def opened(self, body: Json) -> Json:
        if self.counts:
            body = body["input"]["converse"]
        for name in body.keys() & {"model", "stream"}:
            raise ValueError(f"extraneous key [{name}] is not permitted")
        return super().opened(body)
